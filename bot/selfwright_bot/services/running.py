"""Starts Redis and the workers, unless they run elsewhere."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote

from redis import AuthenticationError, Redis, RedisError

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.settings import Settings, variable
from selfwright_bot.services.child import inherited_environment, kept_running
from selfwright_bot.services.data_folder import check_folder, lock_data_folder
from selfwright_bot.services.programs import redis_server
from selfwright_workers.folders import Folders
from selfwright_workers.settings import WorkerSettings

_START_SECONDS = 15
_SOCKET = "redis.sock"


@asynccontextmanager
async def running_services(settings: Settings) -> AsyncIterator[str]:
    """Locks the data folder, and yields the URL of a Redis that answers."""
    with lock_data_folder(settings.folders):
        if settings.redis_url:
            url = settings.redis_url.get_secret_value()
            await check_redis(url)
            yield url
        else:
            check_folder(settings.folders.cache)
            log_file = settings.folders.home / "logs" / "workers.log"
            async with (
                private_redis(settings.folders) as url,
                kept_running(*worker_process(settings, url), log_file),
            ):
                yield url


@asynccontextmanager
async def private_redis(folders: Folders) -> AsyncIterator[str]:
    """It keeps nothing on disk: all that must last is in the store."""
    socket = folders.runtime / _SOCKET
    log_file = folders.home / "logs" / "redis.log"
    url = private_url(folders)
    command = [
        redis_server(),
        *("--port", "0", "--unixsocket", str(socket), "--unixsocketperm", "600"),
        *("--save", "", "--appendonly", "no", "--dir", str(folders.runtime)),
    ]
    socket.unlink(missing_ok=True)
    # Redis refuses to start under a locale that the machine lacks.
    async with kept_running(command, {"LC_ALL": "C"}, log_file):
        try:
            async with asyncio.timeout(_START_SECONDS):
                while await asyncio.to_thread(_ping_error, url):
                    await asyncio.sleep(0.01)
        except TimeoutError:
            raise CannotStart(
                f"Redis did not start. See {log_file}, or set REDIS_URL to a running server."
            ) from None
        yield url


def private_url(folders: Folders) -> str:
    return f"unix://{quote(str(folders.runtime / _SOCKET))}"


def worker_process(settings: Settings, redis_url: str) -> tuple[list[str], dict[str, str]]:
    """The workers' command, and their whole environment."""
    values = settings.model_dump(include=set(WorkerSettings.model_fields), exclude_none=True)
    own = {variable(field): str(value) for field, value in values.items()}
    environment = inherited_environment() | own | {"REDIS_URL": redis_url}
    return [sys.executable, "-P", "-m", "selfwright_workers"], environment


async def check_redis(url: str) -> None:
    # The library's own message is left out, as it may quote a part of a mistyped password.
    trouble = await asyncio.to_thread(_ping_error, url)
    if isinstance(trouble, AuthenticationError):
        raise CannotStart("Redis refused the user or password in REDIS_URL. Correct them.")
    if trouble:
        raise CannotStart(
            f"Cannot use the Redis at REDIS_URL ({type(trouble).__name__}). "
            "Start it, correct REDIS_URL, or unset that to have a private Redis started."
        )


def _ping_error(url: str) -> Exception | None:
    try:
        with Redis.from_url(url, socket_timeout=5, socket_connect_timeout=5) as client:
            client.ping()
    except (RedisError, ValueError, TypeError) as error:  # The last two: an option in the URL.
        return error
    return None
