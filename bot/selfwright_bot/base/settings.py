"""Every setting, from the environment and then `.env`.

No message here repeats a value, since a secret may have been pasted under any name.
"""

import difflib
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, InitSettingsSource, PydanticBaseSettingsSource

from selfwright_bot.base.envfile import read_env_file
from selfwright_bot.base.errors import CannotStart
from selfwright_workers.settings import WorkerSettings

log = logging.getLogger(__name__)

PERSON_ID = r"telegram:[1-9]\d*|slack:[UW][A-Z0-9]+"
_PREFIX = "SELFWRIGHT_"
_UNPREFIXED = {
    "anthropic_api_key",
    "anthropic_base_url",
    "anthropic_workspace_id",
    "openai_api_key",
    "openai_base_url",
    "brave_api_key",
    "telegram_bot_token",
    "slack_bot_token",
    "slack_app_token",
    "redis_url",
}
# The clouds' own libraries read these from the environment.
_FOR_CLOUDS = re.compile(r"(AWS|GOOGLE|CLOUD_ML|ANTHROPIC_(BEDROCK|VERTEX|FOUNDRY))_\w+")
_OF_A_SERVICE = re.compile(r"_(BOT|REDIS)_(SERVICE_|PORT)")  # Kubernetes sets these in a pod.
_WORD = r"[!-~]+"
_ADDRESS = r"(\[[\da-f:]+\]|[\w.-]+):\d{1,5}"
# Docker takes a first part with no dot and no port for a user's name on its public registry.
_REGISTRY = r"(localhost|[\w-]+(\.[\w-]+)+|[\w.-]+:\d+)(/[a-z0-9]+([._-][a-z0-9]+)*)*"


def _text(value: str | SecretStr) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else value


def _like(pattern: str) -> AfterValidator:
    def check(value: str | SecretStr) -> str | SecretStr:
        if not re.fullmatch(pattern, _text(value), re.ASCII):
            raise ValueError("not in the expected form")
        return value

    return AfterValidator(check)


def _url(*schemes: str) -> AfterValidator:
    def check(value: str | SecretStr) -> str | SecretStr:
        url = urlsplit(_text(value))
        place = url.path if url.scheme == "unix" else url.hostname
        if url.scheme not in schemes or not place or url.port == 0:  # A bad port raises.
            raise ValueError("not a usable URL")
        return value

    return AfterValidator(check)


def _search(value: str) -> str:
    """A URL alone is SearXNG's."""
    value = f"searxng:{value}" if value.startswith(("http://", "https://")) else value
    if value not in ("anthropic", "brave", "off"):
        kind, _, url = value.partition(":")
        if kind not in ("searxng", "brave"):
            raise ValueError("not a known service")
        _WEB_URL.validate_python(url)
    return value


def _split(value: object) -> object:
    if not isinstance(value, str):
        return value
    entries = (entry.partition(":") for entry in value.split(",") if entry.strip())
    return tuple(f"{platform.strip().lower()}:{id_.strip()}" for platform, _, id_ in entries)


def _words(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [entry.strip() for entry in value.split(",") if entry.strip()]


_Word = Annotated[str, _like(_WORD)]
_WebUrl = Annotated[str, _like(_WORD), _url("http", "https")]
_WEB_URL = TypeAdapter(_WebUrl)
_Person = Annotated[str, _like(PERSON_ID)]
_Channel = Annotated[str, _like(r"telegram:-?[1-9]\d*|slack:[CGD][A-Z0-9]+")]
_People = Annotated[tuple[_Person, ...], BeforeValidator(_split)]
_ClusterName = Annotated[str, _like(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")]
_Duration = Annotated[float, Field(gt=0, le=1_000_000)]


class Settings(WorkerSettings):
    anthropic_api_key: Annotated[SecretStr, _like(_WORD)] | None = None
    anthropic_base_url: _WebUrl | None = None
    anthropic_workspace_id: _Word | None = None
    openai_api_key: SecretStr | None = None
    openai_base_url: str | None = None
    model: _Word = "claude-sonnet-5-5"
    models: Annotated[tuple[_Word, ...], BeforeValidator(_words)] = ()
    fallback_model: _Word | None = None
    context_tokens: Annotated[int, Field(ge=8000, le=10_000_000)] = 200_000
    daily_dollars: Annotated[float, Field(gt=0, le=10_000_000)] = 25
    person_dollars: Annotated[float, Field(gt=0, le=10_000_000)] | None = None

    search: Annotated[str, AfterValidator(_search)] | None = Field(None, repr=False)
    brave_api_key: SecretStr | None = None
    transcribe: Annotated[str, _like(r"(openai|local)(:.+)?")] | None = None

    telegram_bot_token: Annotated[SecretStr, _like(r"\d+:[\w-]+")] | None = None
    telegram_api_url: _WebUrl = "https://api.telegram.org"
    slack_bot_token: Annotated[SecretStr, _like(rf"(xoxe\.)?xoxb-{_WORD}")] | None = None
    slack_app_token: Annotated[SecretStr, _like(f"xapp-{_WORD}")] | None = None
    slack_api_url: _WebUrl = "https://slack.com/api/"

    mode: Literal["shared", "team"] = "shared"
    admins: _People = ()
    users: _People = ()
    admin_channel: Annotated[tuple[_Channel, ...], BeforeValidator(_split)] = ()
    approvals: Annotated[int, Field(ge=1, le=2)] = 1
    self_approval: bool = True
    card_hours: _Duration = 24

    redis_url: Annotated[SecretStr, _url("redis", "rediss", "unix")] | None = None
    sandbox: Literal["auto", "docker", "local", "kubernetes"] = "auto"
    network: Literal["open", "ask"] = "open"
    idle_minutes: _Duration = 30
    awake_spaces: Annotated[int, Field(ge=1, le=100_000)] = 200
    keep_days: _Duration | None = None
    task_minutes: _Duration = 45
    base_image: _Word = WorkerSettings.model_fields["base_image"].default
    build_network: _Word | None = None
    registry: Annotated[str, _like(_REGISTRY)] | None = None

    link_address: Annotated[str, _like(_ADDRESS)] | None = None
    namespace: _ClusterName | None = None
    pod_image: _Word | None = None
    pull_secret: _ClusterName | None = None
    runtime_class: _ClusterName | None = None
    storage_class: _ClusterName | None = None
    team_storage_class: _ClusterName | None = None

    monitor_address: Annotated[str, _like(f"off|{_ADDRESS}")] = "127.0.0.1:9464"

    @property
    def card_seconds(self) -> float:
        return self.card_hours * 3600

    @field_validator("mode", "sandbox", "network", "log_format", "monitor_address", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @field_validator("ca_bundle")
    @classmethod
    def _readable(cls, path: Path | None) -> Path | None:
        if path and not (os.access(path, os.R_OK) and path.is_file()):
            raise ValueError("not a readable file")
        return path

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, InitSettingsSource(settings_cls, _by_field(os.environ))


_PEOPLE_FIX = "a comma list of user ids, not names, such as telegram:1234,slack:U02AB"
FIXES = {
    "home": "the path of a folder for Selfwright's data",
    "base_image": "the name of a Debian image, such as debian:trixie-slim",
    "build_network": "the name of a Docker network, such as host",
    "registry": "an image registry with no https://, such as registry.example.com:5000/selfwright",
    "ca_bundle": "the path of a readable file of PEM certificates",
    "anthropic_api_key": "the key alone, with no spaces",
    "anthropic_base_url": "a server's root URL, starting with https:// or http://",
    "anthropic_workspace_id": "a workspace's id, which starts with wrkspc_",
    "openai_api_key": "the key alone, with no spaces",
    "openai_base_url": "a URL such as http://localhost:8080/v1",
    "model": "a model's id, such as claude-sonnet-5-5",
    "models": "a comma list of models' ids, such as claude-opus-5-5,openai:gpt-5",
    "fallback_model": "a model's id, such as openai:gpt-5",
    "search": "anthropic, brave, searxng:URL or off",
    "brave_api_key": "the key alone, with no spaces",
    "transcribe": "openai, openai:MODEL, local or local:MODEL",
    "mode": "shared or team",
    "awake_spaces": "a whole number from 1 up, such as 200",
    "context_tokens": "a whole number from 8000 up, such as 200000",
    "daily_dollars": "a number above 0, with no $, such as 25 or 2.5",
    "person_dollars": "a number above 0, with no $, such as 5 or 2.5",
    "telegram_bot_token": "the token from @BotFather: digits, a colon, then letters and digits",
    "telegram_api_url": "a Bot API server's root URL, such as https://api.telegram.org",
    "slack_bot_token": "the Bot User OAuth Token, which starts with xoxb-",
    "slack_app_token": "the app-level token, which starts with xapp-",
    "slack_api_url": "the Web API's URL, such as https://slack.com/api/",
    "admins": _PEOPLE_FIX,
    "users": _PEOPLE_FIX,
    "admin_channel": "a comma list of channel ids, not names, such as telegram:-1001,slack:C02AB",
    "approvals": "1 or 2",
    "self_approval": "true or false",
    "card_hours": "a number of hours above 0, such as 24 or 0.5",
    "redis_url": "a URL such as redis://:PASSWORD@HOST:6379/0, or unset it for a private Redis",
    "sandbox": "auto, docker, local or kubernetes",
    "link_address": "the address and port at which pods reach the bot, such as 10.96.0.7:7443",
    "namespace": "the name of the namespace for agents' pods, such as selfwright-agents",
    "pod_image": "the name of Selfwright's own image, as the cluster's nodes pull it",
    "pull_secret": "the name of a Secret in the agents' namespace",
    "runtime_class": "the name of a RuntimeClass, such as gvisor",
    "storage_class": "the name of a StorageClass",
    "team_storage_class": "the name of a StorageClass that offers ReadWriteMany",
    "network": "open or ask",
    "log_format": "text or json",
    "monitor_address": "an address and a port, such as 127.0.0.1:9464, or to off",
    "task_minutes": "a number of minutes above 0, such as 45",
    "keep_days": "a number of days above 0, such as 90",
    "idle_minutes": "a number of minutes above 0, such as 30 or 0.5",
}


def variable(field: str) -> str:
    """The name by which a field of `Settings` is set."""
    return field.upper() if field in _UNPREFIXED else _PREFIX + field.upper()


def load_settings() -> Settings:
    in_file = read_env_file(Path(".env").absolute())
    _warn_of_misspelling(os.environ, "the environment")
    _warn_of_misspelling(in_file, ".env")
    for name, value in in_file.items():
        if _FOR_CLOUDS.fullmatch(name) and value.strip() and not os.environ.get(name):
            os.environ[name] = value.strip()
    from_environment = _by_field(os.environ)
    try:
        settings = Settings(**_by_field(in_file) | from_environment)
    except ValidationError as error:
        problems = []
        for field, *position in (wrong["loc"] for wrong in error.errors()):
            entry = f"Entry {int(position[0]) + 1} of " if position else ""
            source = "the environment" if field in from_environment else ".env"
            name, fix = variable(str(field)), FIXES[str(field)]
            problems.append(f"{entry}{name} in {source} is not valid. Set it to {fix}.")
        raise CannotStart("\n".join(problems)) from None
    _check_data_folder(settings.home)
    return settings


def _check_data_folder(home: Path) -> None:
    """Or a command that only reads would take it for one where no bot has run yet."""
    try:
        os.scandir(home).close()
    except FileNotFoundError:
        pass
    except OSError as error:
        raise CannotStart(
            f"Cannot use {home}: {error.strerror}. "
            "Set SELFWRIGHT_HOME to a folder that you can write, or run Selfwright as its owner."
        ) from None


def _by_field(variables: Mapping[str, str]) -> dict[str, Any]:
    values = {field: variables.get(variable(field), "").strip() for field in Settings.model_fields}
    return {field: value for field, value in values.items() if value}


def _warn_of_misspelling(variables: Mapping[str, str], source: str) -> None:
    known = {field.upper(): variable(field) for field in Settings.model_fields}
    for name in sorted(variables.keys() - known.values()):
        if _OF_A_SERVICE.search(name):
            continue
        # Without the prefix, a name is ours only if it is all but the same as one of ours.
        if name.startswith(_PREFIX):
            [nearest] = difflib.get_close_matches(name.removeprefix(_PREFIX), known, 1, cutoff=0)
            meant = [known[nearest]]
        else:
            meant = difflib.get_close_matches(name, known.values(), 1, cutoff=0.92)
        if meant:
            log.warning("%s in %s is not a setting. Did you mean %s?", name, source, meant[0])
