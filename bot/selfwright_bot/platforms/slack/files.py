"""Files, to and from Slack."""

import asyncio
from contextlib import suppress
from pathlib import Path

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from selfwright_bot.base.retry import retrying
from selfwright_bot.domain.chat import Place
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack.api import call, unreachable
from selfwright_bot.platforms.slack.parts import Upload

DOWNLOAD_LIMIT = 50 * 2**20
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
    answer = await call(
        client.files_upload_v2(
            channel=place.chat,
            thread_ts=place.thread or place.under or None,
            filename=part.name,
            file=content,
            initial_comment=part.comment or None,
        )
    )
    file_id = str(answer["file"]["id"])
    # Slack posts the file a moment later, and a card's buttons must not get there first.
    with suppress(TryLater, Undeliverable, _NotPosted):
        await asyncio.sleep(0.1)
        await retrying(_NotPosted, (0.4, 1, 2, 4))(_require_posted, client, file_id)
    return file_id


async def _require_posted(client: AsyncWebClient, file_id: str) -> None:
    if not (await call(client.files_info(file=file_id)))["file"].get("shares"):
        raise _NotPosted


async def download(client: AsyncWebClient, ref: str) -> bytes:
    if ref.isalnum():
        file = (await call(client.files_info(file=ref)))["file"]
        ref = file.get("url_private_download", "")
    if _origin(ref) not in map(_origin, (*_FILE_HOSTS, client.base_url)):
        raise Undeliverable("The file is not stored in Slack. Upload the file itself.")
    headers = {"Authorization": f"Bearer {client.token}"}
    try:
        # aiohttp leaves the token behind when a redirect leads to another origin.
        async with (
            aiohttp.ClientSession() as session,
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
    content = bytearray()
    async for chunk in response.content.iter_any():
        content += chunk
        if max(len(content), response.content_length or 0) > DOWNLOAD_LIMIT:
            raise Undeliverable(
                f"The file is over {DOWNLOAD_LIMIT // 2**20} MB. Send a smaller one."
            )
    return bytes(content)
