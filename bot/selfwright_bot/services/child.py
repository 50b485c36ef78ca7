"""Keeps a program running for as long as the bot does, and no longer."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.services.network import environment_as_given
from selfwright_workers.lifetime import tie_to_this_process

log = logging.getLogger(__name__)

LOG_BYTES = 1_000_000
_GRACE_SECONDS = 5

_INHERITED = {
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR", "LD_LIBRARY_PATH"),
    *("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
    *("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"),
    *("NODE_EXTRA_CA_CERTS", "APT_CONFIG", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS"),
}
_INHERITED_FAMILIES = ("LC_", "XDG_", "PIP_", "NPM_CONFIG_")


def inherited_environment() -> dict[str, str]:
    """What the sandboxes, package managers and company proxies need. None of the bot's keys."""
    return {
        name: value
        for name, value in environment_as_given().items()
        if name.upper() in _INHERITED or name.upper().startswith(_INHERITED_FAMILIES)
    }


@asynccontextmanager
async def kept_running(
    command: Sequence[str], environment: Mapping[str, str], log_file: Path
) -> AsyncIterator[None]:
    process: asyncio.subprocess.Process

    async def start() -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *command,
            env={**inherited_environment(), **environment},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Out of reach of a Ctrl-C at the terminal.
            preexec_fn=tie_to_this_process(),
        )

    async def restart_forever() -> None:
        nonlocal process
        while True:
            await asyncio.sleep(1)  # So that a program that can't start does not spin.
            status = await process.wait()
            log.warning("%s ended (%s), and is started again. See %s.", name, status, log_file)
            try:
                process = await start()
            except OSError as error:
                log.error("Cannot start %s: %s", name, error)

    name = log_file.stem
    async with _piped_to(log_file) as output:
        try:
            process = await start()
        except OSError as error:
            raise CannotStart(f"Cannot run {command[0]}: {error.strerror}. Reinstall it.") from None
        keeper = asyncio.create_task(restart_forever())
        try:
            yield
        finally:
            keeper.cancel()
            await asyncio.wait([keeper])
            await _stop(process)


async def _stop(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.terminate()
        try:
            async with asyncio.timeout(_GRACE_SECONDS):
                await process.wait()
        except TimeoutError:
            process.kill()
            await process.wait()


@asynccontextmanager
async def _piped_to(log_file: Path) -> AsyncIterator[int]:
    """A descriptor to write to. What is written goes to the log file, which is rotated once."""

    def drain() -> None:
        with suppress(OSError):  # A full disk costs the log, and nothing else.
            chunk = os.read(reading, 65536)
            if log_file.exists() and log_file.stat().st_size + len(chunk) > LOG_BYTES:
                log_file.replace(f"{log_file}.1")
            with log_file.open("ab") as file:
                file.write(chunk)

    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    loop = asyncio.get_running_loop()
    loop.add_reader(reading, drain)
    try:
        yield writing
    finally:
        loop.remove_reader(reading)
        drain()
        os.close(reading)
        os.close(writing)
