"""From the settings to the models. An SDK is slow to import, so only those in use are."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from pydantic import AnyHttpUrl, TypeAdapter, ValidationError

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.imports import importing_without
from selfwright_bot.base.settings import FIXES, Settings
from selfwright_bot.model.models import Models
from selfwright_bot.model.provider import Provider

_OPENAI_URL = "https://api.openai.com/v1"
_PREFIXES = ("openai", "bedrock", "vertex", "foundry")
_INIT = "Run `selfwright init`."
_URL = TypeAdapter(AnyHttpUrl)


def provider_of(name: str) -> tuple[str, str]:
    """And the model's id there."""
    prefix, colon, id = name.partition(":")
    return (prefix, id) if colon and prefix in _PREFIXES else ("anthropic", name)


def model_names(settings: Settings) -> list[str]:
    names = [settings.model, *settings.models, settings.fallback_model]
    return list(dict.fromkeys(filter(None, names)))


def lacks_key(settings: Settings) -> bool:
    """As on a first run, when commands work all the same."""
    return provider_of(settings.model)[0] == "anthropic" and not settings.anthropic_api_key


@asynccontextmanager
async def connected(settings: Settings) -> AsyncIterator[Models | None]:
    if lacks_key(settings):
        yield None
        return
    async with AsyncExitStack() as stack:
        models: dict[str, Provider] = {}
        for name in model_names(settings):
            models[name] = connect(name, settings)
            stack.push_async_callback(models[name].close)
        offered = [models[name] for name in (settings.model, *settings.models)]
        yield Models(offered, models.get(settings.fallback_model or ""))


def connect(name: str, settings: Settings) -> Provider:
    provider, id = provider_of(name)
    if not id:
        raise CannotStart(f"Add the model's id after {name}, and try again.")
    if provider == "openai":
        return _openai(name, id, settings)
    with importing_without("aiohttp"):  # Only a transport that we don't use needs it.
        from selfwright_bot.model import claude, clouds

    if provider != "anthropic":
        kinds = {"bedrock": clouds.Bedrock, "vertex": clouds.Vertex, "foundry": clouds.Foundry}
        return kinds[provider](name, id, settings.context_tokens)
    if not (key := settings.anthropic_api_key):
        raise CannotStart(f"ANTHROPIC_API_KEY is not set, and {name} needs it. {_INIT}")
    workspace = settings.anthropic_workspace_id or ""
    url, context = settings.anthropic_base_url, settings.context_tokens
    return claude.Anthropic(key.get_secret_value(), url, name, context, workspace)


def openai_access(needed_by: str, settings: Settings) -> tuple[str, str]:
    """The key and the URL. They are checked only here, since they may be for another program."""
    key, url = settings.openai_api_key, settings.openai_base_url
    if not (key or url):
        raise CannotStart(f"OPENAI_API_KEY is not set, and {needed_by} needs it. {_INIT}")
    try:
        url = url and str(_URL.validate_python(url, strict=True))
    except ValidationError:
        fix = FIXES["openai_base_url"]
        raise CannotStart(f"OPENAI_BASE_URL is not valid. Set it to {fix}.") from None
    return key.get_secret_value() if key else "unused", url or _OPENAI_URL


def _openai(name: str, id: str, settings: Settings) -> Provider:
    key, url = openai_access(name, settings)
    with importing_without("aiohttp"):
        from selfwright_bot.model.openai_chat import OpenAIChat

    return OpenAIChat(key, url, name, id)
