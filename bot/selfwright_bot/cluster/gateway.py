"""Where pods reach the bot, over TLS. Each connection shows the credential of one pod.

A container's connections are passed to the sockets in its link folder. So from there on, nothing
tells a pod from a container on this machine.
"""

import asyncio
import re
import resource
import secrets
import shutil
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.cluster.mirror import CREDENTIAL, Mirror
from selfwright_bot.proxy.authority import Authority
from selfwright_bot.proxy.tls import TlsStream
from selfwright_memory.folder import Folder
from selfwright_pods.frames import BOT_NAME, FOLDER, KEEPER, Frames, splice
from selfwright_workers.folders import Folders, agent_owner
from selfwright_workers.jobs import PodAccess
from selfwright_workers.revision import Revision, source_files

MOST_HANDSHAKES = 64  # From one address. An agent can reach this port, though it can't get in.
_MOST_CONNECTIONS = 300  # Of one pod. The container's own limit counts only those it still hears.
_HELLO_SECONDS = 10
_LARGEST_HELLO = 1024
_BACKLOG = 1024

Handler = Callable[[Frames], Awaitable[None]]


class Gateway:
    def __init__(self, folders: Folders, authority: Authority) -> None:
        self._folders = folders
        self._authority = authority
        self._keepers: dict[str, Handler] = {}  # By credential.
        self._counts: Counter[str] = Counter()  # By address or credential.
        self._connections: set[asyncio.StreamWriter] = set()

    @asynccontextmanager
    async def listening(self, port: int, host: str | None = None) -> AsyncIterator[None]:
        """The canary is at the next port. It is there for as long as the gateway is."""
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        async with AsyncExitStack() as stack:
            try:
                for number, accept in ((port + 1, _hang_up), (port, self._accept)):
                    server = await asyncio.start_server(accept, host, number, backlog=_BACKLOG)
                    stack.callback(server.close)
            except (OSError, OverflowError) as error:
                raise CannotStart(
                    f"Cannot listen for pods at ports {port} and {port + 1} ({error}). "
                    "Choose a free port in SELFWRIGHT_LINK_ADDRESS."
                ) from None
            try:
                yield
            finally:
                for writer in self._connections:
                    writer.transport.abort()

    async def admit(
        self, instance: str, boot: str, revision: Revision, draft: Path | None = None
    ) -> PodAccess:
        """The credential is kept in the link folder. So it outlasts a crash, and not its pod."""
        folder, credential = self._folders.link(instance), f"{instance}/{boot}/{_secret()}"

        def lay_out() -> None:
            Folder(folder / "src", agent_owner()).lay_out(source_files(revision))
            if draft:
                shutil.copytree(draft, folder / "draft", dirs_exist_ok=True)
            (folder / CREDENTIAL).write_text(credential)

        await asyncio.to_thread(lay_out)
        return await self._access(credential)

    @asynccontextmanager
    async def expecting_keeper(self, handler: Handler) -> AsyncIterator[PodAccess]:
        """Its credential is good for one connection."""
        self._keepers[credential := f"{KEEPER}/{_secret()}"] = handler
        try:
            yield await self._access(credential)
        finally:
            self._keepers.pop(credential, None)

    async def _access(self, credential: str) -> PodAccess:
        authority = await self._authority.certificate()
        return PodAccess(credential=credential, authority=authority.decode())

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(writer)
        # A cancellation here is the bot's end, which asyncio would log as an error.
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            try:
                await self._serve(reader, writer)
            finally:
                self._connections.discard(writer)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        address, *_ = writer.get_extra_info("peername") or [""]
        with self._counted(address, MOST_HANDSHAKES):
            async with asyncio.timeout(_HELLO_SECONDS):
                tls = TlsStream(reader, writer, await self._authority.context(BOT_NAME), b"")
                frames = Frames(tls.read, tls)
                hello = await frames.receive(_LARGEST_HELLO)
        match hello:
            case [str(credential), str(wanted)] if handler := self._handler(credential, wanted):
                with self._counted(credential, _MOST_CONNECTIONS):
                    await frames.send(True)
                    await handler(frames)
            case _:
                await frames.send(False)

    def _handler(self, credential: str, wanted: str) -> Handler | None:
        if wanted == KEEPER:
            return self._keepers.pop(credential, None)
        if not re.fullmatch(r"[a-z0-9][\w.-]{0,80}/[\w./-]+", credential, re.ASCII):
            return None
        folder = self._folders.link(credential.partition("/")[0])
        with suppress(FileNotFoundError):
            if secrets.compare_digest((folder / CREDENTIAL).read_text(), credential):
                if wanted == FOLDER:
                    return lambda frames: Mirror(folder, frames).send_all()
                if re.fullmatch(r"[a-z]+\.sock", wanted):
                    return lambda frames: _pass_on(frames, folder / wanted)
        return None

    @contextmanager
    def _counted(self, who: str, most: int) -> Iterator[None]:
        if self._counts[who] >= most:
            raise ConnectionRefusedError
        self._counts[who] += 1
        try:
            yield
        finally:
            self._counts[who] -= 1
            if not self._counts[who]:
                del self._counts[who]


async def _pass_on(frames: Frames, socket: Path) -> None:
    """What has changed in the folder goes ahead of the link's next message, which may need it."""
    catch_up = Mirror(socket.parent, frames).send_news if socket.name == "link.sock" else None
    await splice(frames, *await asyncio.open_unix_connection(socket), before_sending=catch_up)


async def _hang_up(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.close()


def _secret() -> str:
    return secrets.token_hex(32)
