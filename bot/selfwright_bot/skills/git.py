"""Downloads one commit, by git's smart HTTP protocol and under the proxy's rules.

There is no git program and no checkout, so nothing in a repository can run.
"""

import asyncio
from collections.abc import Collection, Iterator
from functools import partial
from urllib.parse import urljoin, urlsplit

import h11
import httpx2

from selfwright_bot.base.compute import compute
from selfwright_bot.base.errors import Refused
from selfwright_bot.oauth.transport import GuardedTransport
from selfwright_bot.proxy.guard import Denied
from selfwright_bot.proxy.inspection import Inspection
from selfwright_bot.proxy.server import Proxy
from selfwright_bot.skills.addresses import Address
from selfwright_workers.revision import Host

MOST_BYTES = 50_000_000
MOST_SECONDS = 90
_MOST_REDIRECTS = 3
_REFS = "/info/refs?service=git-upload-pack"
_HEADERS = {"user-agent": "git/2.0 (selfwright)", "accept-encoding": "identity"}
INSTEAD = "Clone it in your workspace, and give the skill's folder as the source."


class GitClient:
    def __init__(self, proxy: Proxy, hosts: Collection[Host], logins: Inspection | None) -> None:
        self._transport = GuardedTransport(partial(proxy.connect, hosts))
        self._logins = logins

    async def fetch(self, address: Address) -> tuple[str, str, bytes]:
        """The commit, the path that the address names, and a pack with that commit's files."""
        try:
            async with asyncio.timeout(MOST_SECONDS):
                url, listing = await self._ask(address.repository + _REFS)
                commit, path = address.resolve(await compute(_refs, listing, size=len(listing)))
                want = _line(f"want {commit} ofs-delta no-progress") + _line("deepen 1")
                url = url.removesuffix(_REFS) + "/git-upload-pack"
                _, answer = await self._ask(url, want + b"0000" + _line("done"))
        except TimeoutError:
            raise Refused(f"{address.repository} took over {MOST_SECONDS} s. {INSTEAD}") from None
        except (Denied, ValueError, httpx2.HTTPError, httpx2.InvalidURL, h11.ProtocolError) as why:
            is_ours = isinstance(why, Denied | httpx2.TransportError)  # Others may quote a header.
            reason = why if is_ours else "It does not answer as a git server does; check the URL"
            raise Refused(f"{address.repository} could not be fetched. {reason}.") from None
        if (start := answer.find(b"NAK\nPACK", 0, 4096)) < 0:
            raise Refused(f"{address.repository} did not send {commit}. Name a branch or a tag.")
        return commit, path, answer[start + 4 :]

    async def _ask(self, url: str, body: bytes | None = None) -> tuple[str, bytes]:
        """Where the answer came from, and the answer. Each host gets only its own headers."""
        for _ in range(_MOST_REDIRECTS + 1):
            if not url.startswith("https://"):
                raise Denied(403, "It leads to an address without https")
            response = await self._transport.handle_async_request(self._request(url, body))
            try:
                if not response.has_redirect_location:
                    return url, await _content(response)
                url = urljoin(url, response.headers["location"])
            finally:
                await response.aclose()
        raise Denied(502, "It redirects too often")

    def _request(self, url: str, body: bytes | None) -> httpx2.Request:
        method, headers = "POST" if body else "GET", dict(_HEADERS)
        if body:
            headers["content-type"] = "application/x-git-upload-pack-request"
        if self._logins:
            head = h11.Request(method=method, target="/", headers=[("host", "git")])
            headers |= self._logins.login(head, urlsplit(url)).added()
        return httpx2.Request(method, url, headers=headers, content=body)


async def _content(response: httpx2.Response) -> bytes:
    if (status := response.status_code) in (401, 403, 404):
        raise Denied(
            status,
            f"It answered {status}. Check the URL. For a private repository, first ask for its "
            "host, with the header Authorization: Basic user:${NAME}",
        )
    if status != 200:
        raise Denied(status, f"It answered {status}")
    content = bytearray()
    async for piece in response.aiter_raw():
        content += piece
        if len(content) > MOST_BYTES:
            raise Refused(f"That repository is over {MOST_BYTES // 10**6} MB. {INSTEAD}")
    return bytes(content)


def _line(text: str) -> bytes:
    return f"{len(text) + 5:04x}{text}\n".encode()


def _lines(data: bytes) -> Iterator[str]:
    at = 0
    while at < len(data):
        end = at + max(4, int(data[at : at + 4], 16))
        yield data[at + 4 : end].partition(b"\0")[0].decode(errors="replace").strip()
        at = end


def _refs(listing: bytes) -> dict[str, str]:
    if b"# service=git-upload-pack" not in listing[:40]:
        raise ValueError
    pairs = (line.partition(" ") for line in _lines(listing))
    return {
        name: bytes.fromhex(id).hex()
        for id, _, name in pairs
        if len(id) == 40 and name.startswith(("HEAD", "refs/heads/", "refs/tags/"))
    }
