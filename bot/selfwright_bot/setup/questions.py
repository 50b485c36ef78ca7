"""The first half of `selfwright init`: keys and tokens, each saved as soon as it is checked."""

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from selfwright_bot.base.envfile import write_env_file
from selfwright_bot.base.errors import CannotStart, Refused
from selfwright_bot.base.settings import FIXES, Settings, variable
from selfwright_bot.model.connect import model_names, provider_of
from selfwright_bot.platforms.slack.manifest import creation_link
from selfwright_bot.setup import credentials
from selfwright_bot.store.store import FILE_NAME

# What else is carried from the environment into .env. The rest may hold for this shell only.
_CARRIED = (
    *("anthropic_base_url", "anthropic_workspace_id", "model", "models", "fallback_model"),
    *("search", "transcribe"),
    *("telegram_api_url", "slack_api_url"),
    *("admins", "users", "admin_channel"),
)


@dataclass(frozen=True)
class _Question:
    field: str
    label: str
    hint: str
    check: Callable[[Settings], Coroutine[Any, Any, str]]


_MODEL_KEYS = {  # By provider: the field, its label and a hint.
    "anthropic": (
        "anthropic_api_key",
        "Model key",
        "Make a key at https://platform.claude.com/settings/keys\n"
        "For another provider, set SELFWRIGHT_MODEL first: see docs/models.md.",
    ),
    "openai": (
        "openai_api_key",
        "OpenAI key",
        "The key for OpenAI, or for the server at OPENAI_BASE_URL if that wants one.",
    ),
}
_BRAVE = _Question(
    "brave_api_key", "Brave key", "Web search needs your key for Brave's API.", credentials.search
)
_TRANSCRIPTION = _Question(*_MODEL_KEYS["openai"], credentials.transcription)
_TELEGRAM = _Question(
    "telegram_bot_token",
    "Telegram token",
    "For Telegram, send /newbot to https://t.me/BotFather",
    credentials.telegram_token,
)
_SLACK_BOT = _Question(
    "slack_bot_token",
    "Slack bot token",
    "Under Install App, install it, and copy the Bot User OAuth Token (xoxb-).",
    credentials.slack_bot_token,
)
_SLACK_APP = _Question(
    "slack_app_token",
    "Slack app token",
    "Under Basic Information, make an app-level token (xapp-) with connections:write.",
    credentials.slack_app_token,
)


def save(values: dict[str, str]) -> None:
    """By field."""
    write_env_file(Path(".env").absolute(), {variable(f): value for f, value in values.items()})
    for name in (variable(field) for field, value in values.items() if _overrides(field, value)):
        click.echo(f"  {name} is also in your environment, which wins over .env. Unset it there.")


def _overrides(field: str, value: str) -> bool:
    return os.environ.get(variable(field), "").strip() not in ("", value)


@dataclass
class Questions:
    settings: Settings
    asks: bool

    def go_through(self) -> None:
        save({f: value for f in _CARRIED if (value := os.environ.get(variable(f), "").strip())})
        self._choose_mode()
        self._settle_models()
        self._settle_search_and_voice()
        self._settle(_TELEGRAM)
        has_slack = self.settings.slack_bot_token or self.settings.slack_app_token
        if not has_slack and self.agrees("\nSet up Slack?"):
            click.echo(f"This link creates the app, with all that it needs:\n{creation_link()}")
        elif not has_slack:
            return
        self._settle(_SLACK_BOT)
        self._settle(_SLACK_APP)

    def agrees(self, question: str) -> bool:
        return self.asks and click.confirm(question)

    def _choose_mode(self) -> None:
        """A data folder that is in use keeps the mode that it has."""
        is_new = not (self.settings.folders.home / FILE_NAME).exists()
        if "mode" in self.settings.model_fields_set:
            save({"mode": self.settings.mode})
        elif is_new:
            save({"mode": "team"})
            self.settings = self.settings.model_copy(update={"mode": "team"})
            click.echo("Each person gets a private space (SELFWRIGHT_MODE=team).")

    def _settle_models(self) -> None:
        """One model of each provider. A cloud has no key to ask for, so it is only tried."""
        names = {provider_of(name)[0]: name for name in model_names(self.settings)[::-1]}
        if "openai" in names:
            self._save_openai_url()
        for provider, name in reversed(names.items()):
            check = partial(credentials.model_key, name)
            if provider in _MODEL_KEYS:
                self._settle(_Question(*_MODEL_KEYS[provider], check))
                continue
            try:
                click.echo(f"Model: {asyncio.run(check(self.settings))}")
            except CannotStart as error:
                if not self.asks:
                    raise
                click.echo(f"{error} `selfwright doctor` checks it again.")

    def _settle_search_and_voice(self) -> None:
        search, transcribe = self.settings.search or "", self.settings.transcribe or ""
        if search.startswith("brave"):
            self._settle(_BRAVE)
        providers = {provider_of(name)[0] for name in model_names(self.settings)}
        if transcribe.startswith("openai") and "openai" not in providers:  # Or it has been asked.
            self._save_openai_url()
            self._settle(_TRANSCRIPTION)
        if self.asks and not search:
            click.echo("\nSELFWRIGHT_SEARCH chooses who searches the web: see docs/search.md.")
        if self.asks and not transcribe:
            click.echo("For voice notes, set SELFWRIGHT_TRANSCRIBE: see docs/voice.md.")

    def _save_openai_url(self) -> None:
        """Only when it is in use, since it may be for another program."""
        if self.settings.openai_base_url:
            save({"openai_base_url": self.settings.openai_base_url})

    def _settle(self, question: _Question) -> None:
        known = getattr(self.settings, question.field)
        current = known.get_secret_value() if known else ""
        if self.asks:
            click.echo(f"\n{question.hint}")
        while value := self._answer(question, current):
            try:
                parsed = Settings.model_validate({question.field: value})
                update = {question.field: getattr(parsed, question.field)}
                found = asyncio.run(question.check(self.settings.model_copy(update=update)))
            except ValidationError:
                click.echo(f"  That is not it. Paste {FIXES[question.field]}.")
                continue
            except (CannotStart, Refused) as error:
                if not self.asks:
                    raise
                click.echo(f"  {error}")
                if not click.confirm("  Keep it all the same?"):
                    continue
                found = "Kept. `selfwright doctor` checks it again."
            click.echo(f"  {found}" if self.asks else f"{question.label}: {found}")
            self.settings = self.settings.model_copy(update=update)
            return save({question.field: value})
        return None

    def _answer(self, question: _Question, current: str) -> str:
        if not self.asks:
            return current
        text = f"{question.label} (Enter {'keeps the one you have' if current else 'skips it'})"
        typed: str = click.prompt(text, "", show_default=False, hide_input=sys.stdin.isatty())
        # People paste the whole line of another .env, or the quotes around a value.
        return typed.strip().removeprefix(f"{variable(question.field)}=").strip("'\"") or current
