"""Tries a key or a token on its service. Each check says what it found, or raises why not."""

import io
import wave
from functools import partial

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.settings import Settings
from selfwright_bot.model.connect import connect, connected
from selfwright_bot.model.limiter import Limiter
from selfwright_bot.model.prices import is_listed
from selfwright_bot.model.protocol import ModelError, Request
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack.adapter import Slack
from selfwright_bot.platforms.slack.manifest import OPTIONAL_SCOPES
from selfwright_bot.platforms.telegram.adapter import Telegram
from selfwright_bot.voice.transcriber import transcriber_of
from selfwright_bot.web_search.engines import engine_of


async def model_key(name: str, settings: Settings) -> str:
    """With a real request, which costs a few tokens: nothing less shows that there is credit."""
    request = Request([{"role": "user", "content": "Say OK."}])
    model = connect(name, settings)
    try:
        await Limiter().call("", partial(model.step, request, lambda text: None))
    except ModelError as error:
        raise CannotStart(f"{name}: {error}") from None
    finally:
        await model.close()
    if is_listed(name):
        return f"{name} answers."
    return f"{name} answers. Its price is not known, so the budget counts it at Claude's prices."


async def search(settings: Settings) -> str:
    async with connected(settings) as models:
        if not (engine := engine_of(settings, models)):
            return "It is off."
        found = await engine.search("weather", "", lambda model, usage: None)
    return f"A search finds {len(found.sources)} pages."


async def transcription(settings: Settings) -> str:
    silence = io.BytesIO()
    with wave.open(silence, "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(32000))
    await transcriber_of(settings)(silence.getvalue())
    return "A recording is transcribed."


async def telegram_token(settings: Settings) -> str:
    assert settings.telegram_bot_token
    telegram = Telegram(settings.telegram_bot_token.get_secret_value(), settings.telegram_api_url)
    try:
        await telegram.check()
    except (TryLater, Undeliverable) as error:
        raise CannotStart(str(error)) from None
    finally:
        await telegram.close()
    return f"The bot is {telegram.name}."


async def slack_bot_token(settings: Settings) -> str:
    slack = _slack(settings)
    if missing := await slack.check_bot_token():
        raise CannotStart(
            f"The app lacks {', '.join(missing)}. Add that under OAuth & Permissions, "
            "and install the app again."
        )
    if not slack.lacking:
        return f"The app is {slack.name}, with every scope."
    gains = "; ".join(f"{scope} adds {OPTIONAL_SCOPES[scope]}" for scope in slack.lacking)
    return (
        f"The app is {slack.name}, and works as it is. {gains}. To get those and the Home tab, "
        "update the app's manifest: see docs/slack.md."
    )


async def slack_app_token(settings: Settings) -> str:
    await _slack(settings).check_app_token()
    return "Socket Mode works."


def _slack(settings: Settings) -> Slack:
    tokens = (settings.slack_bot_token, settings.slack_app_token)
    bot, app = (token.get_secret_value() if token else "" for token in tokens)
    return Slack(bot, app, settings.slack_api_url)
