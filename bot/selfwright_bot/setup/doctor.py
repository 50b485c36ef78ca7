"""Checks an installation, whether or not its bot runs. It posts nothing and stores nothing."""

import shutil
import tempfile
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from selfwright_bot.app.control import ask
from selfwright_bot.app.modes import platforms
from selfwright_bot.app.sandbox import wanted_sandbox
from selfwright_bot.base.disk import has_room
from selfwright_bot.base.errors import CannotStart, Refused
from selfwright_bot.base.faults import explain
from selfwright_bot.base.settings import Settings, load_settings
from selfwright_bot.chat.access import DIRECT, Access, is_channel
from selfwright_bot.domain.chat import Place
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.jobs.pending import NO_BUILD_MACHINE
from selfwright_bot.model.connect import model_names
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack.adapter import Slack
from selfwright_bot.platforms.telegram.adapter import Telegram
from selfwright_bot.services.network import prepare_network
from selfwright_bot.services.programs import how_to_install, needed_programs
from selfwright_bot.services.running import check_redis, private_url, running_services
from selfwright_bot.setup import credentials
from selfwright_bot.setup.data_checks import check_store, folder_faults, unset_secrets
from selfwright_bot.store.store import FILE_NAME, Store
from selfwright_bot.store.vault import Vault
from selfwright_workers.jobs import JobFailed, Probe

LEAST_FREE_BYTES = 2 * 10**9  # The first image takes about half of this.
_FAULTS = (CannotStart, Refused, OSError)
_PRIVACY_FIX = (
    "Make the bot an admin of each group, or turn off /setprivacy in @BotFather and add it again."
)


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "note", "FAILED"]
    subject: str
    text: str  # For a failure, with its fix.


async def examine() -> AsyncIterator[Finding]:
    try:
        settings = load_settings()
        prepare_network(settings)
    except _FAULTS as error:
        yield _failed("Settings", error)
        return
    home = settings.folders.home
    yield _settings_file()
    with tempfile.TemporaryDirectory(prefix="selfwright-") as scratch:
        store = None
        try:
            if (home / FILE_NAME).exists():
                check_store(home / FILE_NAME)
                store = Store(home, read_only=True)
                yield Finding("ok", "Store", "It is whole.")
                for line in unset_secrets(store, Vault(home)):
                    yield Finding("note", "Secrets", line)
        except _FAULTS as error:
            yield _failed("Store", error)
        for fault in folder_faults(settings):
            yield Finding("FAILED", "Data", fault)
        with closing(store or Store(Path(scratch))) as store:
            for name in model_names(settings):
                yield await _finding("Model", credentials.model_key(name, settings))
            if settings.search:
                yield await _finding("Search", credentials.search(settings))
            if settings.transcribe:
                yield await _finding("Voice", credentials.transcription(settings))
            async for finding in _chats(settings, store):
                yield finding
            if advice := _mode(settings, store):
                yield advice
            async for finding in _services(settings, store, Path(scratch)):
                yield finding
    yield _disk(home)


def _failed(subject: str, error: Exception) -> Finding:
    return Finding("FAILED", subject, explain(error) or str(error))


async def _finding(subject: str, check: Awaitable[str]) -> Finding:
    try:
        return Finding("ok", subject, await check)
    except (*_FAULTS, TryLater, Undeliverable, JobFailed) as error:
        return _failed(subject, error)


def _settings_file() -> Finding:
    file = Path(".env").absolute()
    if not file.is_file():
        return Finding("ok", "Settings", "Valid. There is no .env in this folder.")
    if file.stat().st_mode & 0o077:
        return Finding("FAILED", "Settings", f"Others can read your keys. Run: chmod 600 {file}")
    return Finding("ok", "Settings", f"Valid, and {file} is private.")


def _mode(settings: Settings, store: Store) -> Finding | None:
    access = Access(settings, store, ())
    ids = {*access.users(), *access.admins()}
    if settings.mode == "team" or not (len(ids) > 1 or any(map(is_channel, ids))):
        return None
    return Finding(
        "note",
        "Privacy",
        "Several people share one workspace and one memory, so each can read the others' files. "
        "Set SELFWRIGHT_MODE=team to give each a private space. Nothing is lost by that.",
    )


async def _chats(settings: Settings, store: Store) -> AsyncIterator[Finding]:
    tokens = []
    if settings.telegram_bot_token:
        tokens.append(await _finding("Telegram", credentials.telegram_token(settings)))
    if settings.slack_bot_token or settings.slack_app_token:
        tokens.append(await _finding("Slack", credentials.slack_bot_token(settings)))
        tokens.append(await _finding("Slack", credentials.slack_app_token(settings)))
    if not tokens:
        yield Finding("note", "Chat", "None is set up for `serve`. `selfwright init` adds one.")
    for finding in tokens:
        yield finding
    if not tokens or any(finding.verdict == "FAILED" for finding in tokens):
        return

    adapters: dict[str, Any] = {each.platform: each for each in platforms(settings)}
    access = Access(settings, store, adapters)
    async with AsyncExitStack() as stack:
        for adapter in adapters.values():
            stack.push_async_callback(adapter.close)
        if not access.admin_dms():
            yield Finding("FAILED", "Admins", "Nobody can approve. Run `selfwright init` to pair.")
        if shortage := access.shortage():
            yield Finding("FAILED", "Admins", shortage)
        for id in settings.admin_channel:
            if id.partition(":")[0] not in adapters:
                yield Finding("FAILED", "Cards", f"{id} needs its platform's token. Set that.")
        for place in access.admin_places():
            yield await _finding("Cards", _takes_cards(adapters[place.platform], place))
        if telegram := adapters.get("telegram"):
            known = [f"{place.platform}:{place.chat}" for place in access.admin_places()]
            yield await _privacy(telegram, [*known, *access.users()], store)


async def _takes_cards(adapter: Telegram | Slack, place: Place) -> str:
    where = f"{place.platform}:{place.chat}"
    try:
        if place.chat.startswith(DIRECT):
            where = f"the direct messages of {place.chat.removeprefix(DIRECT)}"
            place = await adapter.direct(place.chat.removeprefix(DIRECT))
        await adapter.check_chat(place)
    except (TryLater, Undeliverable) as error:
        raise CannotStart(f"None can go to {where}. {error}") from None
    return f"They go to {where}."


async def _privacy(telegram: Telegram, known: list[str], store: Store) -> Finding:
    deaf = []
    try:
        await telegram.check()
        if not telegram.privacy_mode:
            return Finding("ok", "Telegram", "Privacy mode is off, so mentions come through.")
        for id in dict.fromkeys(known):
            if is_channel(id) and id.startswith("telegram:"):
                group = store.current(Place(*id.split(":")))
                deaf += [] if await telegram.is_admin_of(group) else [id]
    except (TryLater, Undeliverable) as error:
        return Finding("FAILED", "Telegram", f"A group could not be checked. {error}")
    if deaf:
        text = f"Privacy mode withholds mentions in {', '.join(deaf)}. {_PRIVACY_FIX}"
        return Finding("FAILED", "Telegram", text)
    return Finding("note", "Telegram", f"Privacy mode is on. For groups: {_PRIVACY_FIX}")


async def _services(settings: Settings, store: Store, scratch: Path) -> AsyncIterator[Finding]:
    """Those that run are asked. Otherwise they are tried on a scratch folder."""
    async with AsyncExitStack() as stack:
        try:
            for program in needed_programs(settings):
                if fix := how_to_install(program):
                    raise CannotStart(f"{program} is missing. {fix}")
            if settings.redis_url:
                await check_redis(url := settings.redis_url.get_secret_value())
                starting = False
            elif starting := not ask(settings.folders, {"do": "status"}):
                settings = settings.model_copy(update={"home": scratch})
                url = await stack.enter_async_context(running_services(settings))
            else:
                url = private_url(settings.folders)
        except _FAULTS as error:
            yield _failed("Services", error)
            return
        jobs = JobClient(url, settings.folders, settings.registry)
        stack.push_async_callback(jobs.close)
        if troubles := [] if starting else await jobs.troubles():
            yield Finding("FAILED", "Workers", " ".join(troubles))
        if set(troubles) - {NO_BUILD_MACHINE}:  # The probe needs none.
            return
        yield Finding("ok", "Redis", "A private one starts." if starting else "It answers.")
        yield await _finding("Sandbox", _probe(jobs, settings, store))


async def _probe(jobs: JobClient, settings: Settings, store: Store) -> str:
    chosen = await jobs.run(Probe(wanted=wanted_sandbox(settings, store)))
    return f"A worker answers, and finds that the {chosen.sandbox} sandbox works."


def _disk(home: Path) -> Finding:
    folder = next(each for each in (home, *home.parents) if each.exists())
    free = shutil.disk_usage(folder).free
    text = f"{free / 1e9:,.1f} GB are free in {folder}."
    if free < LEAST_FREE_BYTES or not has_room(folder):
        fix = (
            f"Make room for {LEAST_FREE_BYTES / 1e9:g} GB, or set SELFWRIGHT_HOME to another disk."
        )
        return Finding("FAILED", "Disk", f"{text} {fix}")
    return Finding("ok", "Disk", text)
