"""Files, to and from Slack."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from selfwright_bot.base.retry import retrying
from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Place
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack.api import call, unreachable
from selfwright_bot.platforms.slack.content import ADDRESSES
from selfwright_bot.platforms.slack.markup import as_dict, first
from selfwright_bot.platforms.slack.parts import Upload

DOWNLOAD_LIMIT = 50 * 2**20
STALL_SECONDS = 60.0  # With no progress.
LONGEST_TRANSFER = 900.0  # Enough for 50 MB at 60 KB/s.
_CHUNK = 2**16
_FILE_HOSTS = ("https://files.slack.com", "https://files.slack-gov.com")


class _NotPosted(Exception):
    """Slack has the file, but no message holds it yet."""


async def upload(client: AsyncWebClient, place: Place, part: Upload) -> str:
    """Returns the file's id: Slack does not say which message will hold it."""
    content = part.source
    if isinstance(content, str):
        try:
            content = await asyncio.to_thread(Path(content).read_bytes)
        except OSError as error:
            raise Undeliverable(f"{part.name} could not be read: {error.strerror}.") from None
    if not content:
        raise Undeliverable(f"{part.name} is empty, and Slack takes no empty files.")
    # Not the SDK's one call for all three steps: it gives the transfer 30 s, however large it is.
    slot = await call(client.files_getUploadURLExternal(filename=part.name, length=len(content)))
    file_id = str(slot["file_id"])
    await _transfer(str(slot["upload_url"]), content, client.proxy)
    await call(
        client.files_completeUploadExternal(
            files=[{"id": file_id, "title": part.name}],
            channel_id=place.chat,
            thread_ts=place.thread or place.under or None,
            initial_comment=part.comment or None,
        )
    )
    # Slack posts the file a moment later, and a card's buttons must not get there first.
    with suppress(TryLater, Undeliverable, _NotPosted):
        await asyncio.sleep(0.1)
        await retrying(_NotPosted, (0.4, 1, 2, 4))(_require_posted, client, file_id)
    return file_id


async def _transfer(url: str, content: bytes, proxy: str | None) -> None:
    stall, total = asyncio.timeout(STALL_SECONDS), asyncio.timeout(LONGEST_TRANSFER)

    async def chunks() -> AsyncIterator[bytes]:
        for start in range(0, len(content), _CHUNK):
            yield content[start : start + _CHUNK]
            if not stall.expired():
                stall.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)

    headers = {"Content-Length": str(len(content))}
    try:
        async with (
            total,
            stall,
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
            session.post(url, data=chunks(), headers=headers, proxy=proxy) as response,
        ):
            status = response.status
    except (aiohttp.ClientError, OSError) as error:
        if total.expired():
            raise Undeliverable(
                f"The upload took over {LONGEST_TRANSFER / 60:.0f} minutes. Try a smaller file."
            ) from None
        raise unreachable(error) from None
    if status == 413:
        raise Undeliverable("The file is larger than Slack takes.")
    if status != 200:
        raise TryLater(f"Slack did not take the upload (HTTP {status}).")


async def info(client: AsyncWebClient, file_id: str) -> Json:
    return as_dict((await call(client.files_info(file=file_id)))["file"])


async def _require_posted(client: AsyncWebClient, file_id: str) -> None:
    if not (await info(client, file_id)).get("shares"):
        raise _NotPosted


async def download(client: AsyncWebClient, ref: str) -> bytes:
    if ref.isalnum():
        ref = first(await info(client, ref), *ADDRESSES)
    if _origin(ref) not in map(_origin, (*_FILE_HOSTS, client.base_url)):
        raise Undeliverable("The file is not stored in Slack. Upload the file itself.")
    headers = {"Authorization": f"Bearer {client.token}"}
    patience = aiohttp.ClientTimeout(LONGEST_TRANSFER, STALL_SECONDS, sock_read=STALL_SECONDS)
    try:
        # aiohttp leaves the token behind when a redirect leads to another origin.
        async with (
            aiohttp.ClientSession(timeout=patience) as session,
            session.get(ref, headers=headers, proxy=client.proxy) as response,
        ):
            return await _content(response)
    except (aiohttp.ClientError, OSError) as error:
        raise unreachable(error) from None


def _origin(address: str) -> URL | None:
    try:
        return URL(address).origin()
    except ValueError:
        return None


async def _content(response: aiohttp.ClientResponse) -> bytes:
    if response.status == 429 or response.status >= 500:
        raise TryLater(f"Slack did not hand over the file (HTTP {response.status}).")
    if response.status in (404, 410):
        raise Undeliverable("The file is no longer in Slack. Send it again.")
    # An HTML file that someone sent comes as an attachment; the login page does not.
    page = response.content_type == "text/html" and "Content-Disposition" not in response.headers
    if page or response.status != 200:
        raise Undeliverable(
            "Slack would not hand over the file. An admin should give the app the scope "
            "files:read, and install it again."
        )
    chunks, size = [], 0
    async for chunk in response.content.iter_any():
        chunks.append(chunk)
        size += len(chunk)
        if max(size, response.content_length or 0) > DOWNLOAD_LIMIT:
            raise Undeliverable(
                f"The file is over {DOWNLOAD_LIMIT // 2**20} MB. Send a smaller one."
            )
    return await asyncio.to_thread(b"".join, chunks)
