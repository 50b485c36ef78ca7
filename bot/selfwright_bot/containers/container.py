"""A space's container, or a trial's, with its two sockets: for the link and for the proxy."""

import asyncio
import json
import os
import shutil
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.containers.forwards import Forwards
from selfwright_bot.containers.frames import LARGEST_HELLO, VERSION, Hello, ServerStatus
from selfwright_bot.containers.host_logins import HostLogins
from selfwright_bot.containers.libraries import lend_libraries
from selfwright_bot.containers.link import LimitedReader, Link, OverLimit
from selfwright_bot.containers.network import ContainerNetwork
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.secrets import secrets_of
from selfwright_bot.domain.server_paths import lacks_a_file
from selfwright_bot.domain.servers import home_in_workspace
from selfwright_bot.oauth.keyring import LoginBearer
from selfwright_bot.proxy.server import REMOTE_SUFFIX, RemoteServer
from selfwright_bot.store.agents import StoredRevision
from selfwright_workers.folders import STATE, agent_owner
from selfwright_workers.jobs import (
    JobFailed,
    ListContainers,
    Route,
    Start,
    Stop,
    instance_name,
)
from selfwright_workers.revision import Host, Server

TRIAL = "trial."  # Starts the name of a throwaway container. No agent's id has a dot.
_BOOT_SECONDS = 45
_SERVER_SECONDS = 90
_HELLO_SECONDS = 10
_MOST_CONNECTIONS = 256

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class Unhealthy(JobFailed):
    """A container, or a server that it needs, did not come up."""

    was_killed = False  # From outside, and so by no fault of its revision.


class ServerFailed(Unhealthy):
    def __init__(self, server: str, why: str) -> None:
        super().__init__(f"The server {server} did not start.", why)
        self.server = server


@dataclass(frozen=True)
class ServerHealth:
    status: ServerStatus | Literal["asleep"]
    error: str = ""

    def __str__(self) -> str:
        return f"failed: {self.error}" if self.status == "failed" else self.status


class Container:
    def __init__(
        self,
        runtime: Runtime,
        name: str,
        space: Space | None = None,  # A trial has none, and gets an empty workspace.
        on_lost: Callable[[], None] = lambda: None,
        slot: int = 1,
    ) -> None:
        self.name, self.slot = name, slot
        self.instance = instance_name(name, slot)
        self._folder = folder = runtime.folders.link(self.instance)
        self._space = space
        self._agent = space.agent if space else name
        self.link: Link | None = None  # Only while the container is healthy.
        self._unstartable: dict[str, str] = {}  # Servers that lack a secret, and which.
        self._runtime = runtime
        self._on_lost = on_lost
        self._boot: str | None = None
        self._servers: list[Json] = []
        self._expected: dict[str, Server] = {}
        self.dormant: set[str] = set()  # Servers that the runner hears of at their first call.
        self.network = ContainerNetwork(
            runtime.proxy,
            runtime.activity,
            HostLogins(self._agent, runtime.vault, runtime.audit, runtime.authority, folder),
            space,
        )
        self._limited = LimitedReader()
        self._newest: Link | None = None
        self._up = asyncio.Event()
        self._listeners: list[asyncio.Server] = []
        self._connections: set[asyncio.StreamWriter] = set()
        self._forwards = Forwards(folder, self._route, self._welcome)
        self._is_adopted = True  # It was running before the bot started.

    async def open(self) -> None:
        if self._listeners:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        self._folder.chmod(0o755)  # The runtime folder around it is private.
        await asyncio.to_thread(lend_libraries, self._folder)
        self._forwards.write()
        await self.network.lend_certificate()
        await self.listen("link.sock", self._greet)
        await self.listen("proxy.sock", self._relay)

    async def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        self._hang_up()
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    def expect(
        self, boot: str, servers: Collection[Server], hosts: Collection[Host], *, approved: bool
    ) -> None:
        """From now on, admit only the container that was started as `boot`."""
        self._hang_up()
        self._boot, self._newest, self._limited = boot, None, LimitedReader()
        self._expected = {server.name: server for server in servers}
        self._servers, self._unstartable = [], {}
        remotes, fill = {}, self._runtime.vault.fill
        for server in servers:
            try:
                if secrets_of(server) and not approved:
                    raise Refused("It gets its secrets only once it is approved.")
                if server.url:
                    headers = {name: fill(value) for name, value in server.headers.items()}
                    trusted = approved and server.private
                    remotes[server.name] = RemoteServer(
                        fill(server.url), headers, trusted, approved, self._bearer(server)
                    )
                    how: Json = {"url": f"http://{server.name}{REMOTE_SUFFIX}/"}
                else:
                    env = {name: fill(value) for name, value in server.env.items()}
                    how = {"argv": [fill(word) for word in server.launch], "env": env}
                    is_its_own = self._space and self._space.server
                    how["home"] = STATE if is_its_own else home_in_workspace(server)
                self._servers.append({"name": server.name, **how})
                for secret in secrets_of(server):
                    used = f"{secret}, for the server {server.name}"
                    self._runtime.audit.add(
                        self._agent, "secret used", used, server.model_dump_json()
                    )
            except Refused as missing:
                self._unstartable[server.name] = str(missing)
        # A trial gets none, not even the old ones: its code may be a builder's.
        hosts = hosts if approved else ()
        self.network.open(remotes, hosts)
        self._forwards.follow(hosts)

    def follow(self, servers: Collection[str], hosts: Collection[Host]) -> None:
        """Keep only these of its servers, and have these hosts. What it loses is cut off now."""
        self.network.follow(servers, hosts)
        kept = [server for server in self._servers if server["name"] in servers]
        if kept != self._servers:
            self._servers = kept
            self._welcome()
        self._forwards.follow(hosts)
        if self.link:
            self._forwards.prepare()

    def watch(self, hosts: Collection[Host]) -> None:
        """Have the proxy see each try at these hosts, also a direct one. That opens none."""
        self._forwards.follow(hosts)

    async def start(self, revision: StoredRevision, *, draft: bool) -> Link:
        assert self._boot and revision.image
        await self.open()
        await self._runtime.skills.lay_out(self._folder, revision.content.skills)
        self._is_adopted = False
        server = self._space.server if self._space else ""
        access = None
        if gateway := self._runtime.gateway:
            lent = self._runtime.folders.draft(self.name) if draft and not self._space else None
            access = await gateway.admit(self.instance, self._boot, revision.content, lent)
        job = Start(
            sandbox=self._runtime.sandbox,
            name=self.name,
            boot=self._boot,
            revision=revision.content,
            image=revision.image,
            workspace=self._space is not None and not server,
            draft=draft,
            slot=self.slot if self.slot > 1 else None,
            agent=None if self._agent == self.name else self._agent,
            space=self._space.folder if self._space else None,
            server=server or None,
            access=access,
        )
        await self._runtime.jobs.run(job)
        return await self.connected(_BOOT_SECONDS)

    async def stop(self, why: str = "", *, alone: bool = True) -> None:
        """`why` is for the calls that this cuts short. Unless `alone`, others bear its name."""
        self._hang_up(why)
        slot = None if alone and self.slot == 1 else self.slot
        await self._runtime.jobs.run(Stop(sandbox=self._runtime.sandbox, name=self.name, slot=slot))

    async def connected(self, seconds: int) -> Link:
        """The link ends the wait at once. The listings are only to learn of a death."""
        for _ in range(seconds):
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._up.wait()
            if self.link:
                return self.link
            listed = await self._runtime.jobs.run(ListContainers(sandbox=self._runtime.sandbox))
            ours = [
                c for c in listed.containers if (c.instance, c.boot) == (self.instance, self._boot)
            ]
            if not ours:
                raise Unhealthy("The container is gone.")
            if not ours[0].running:
                raise Unhealthy(
                    "The container ended.", self._runtime.vault.hide(ours[0].exit_message)
                )
        why = self._newest.ended if self._newest else None
        raise Unhealthy("The container does not answer.", why or "")

    async def require(self, link: Link, names: Collection[str]) -> dict[str, list[str]]:
        """The tools of these servers. Each must connect, unless its files may be elsewhere."""
        self.wake(names)
        states = {}
        with suppress(TimeoutError):
            async with asyncio.timeout(_SERVER_SECONDS):
                states = {state.name: state for state in await link.started(names)}
        for name in names:
            state = states.get(name)
            if not state or state.status != "connected":
                why = self._unstartable.get(name) or (state and state.error) or link.ended
                is_elsewhere = self._space is None or self._runtime.team_mode
                if is_elsewhere and state and lacks_a_file(self._expected[name], why or ""):
                    continue
                raise ServerFailed(name, why or "")
        return {name: states[name].tools for name in names if states[name].status == "connected"}

    def server_health(self) -> dict[str, ServerHealth]:
        states = self.link.state.servers if self.link else []
        health = {state.name: ServerHealth(state.status, state.error or "") for state in states}
        for name in (server["name"] for server in self._servers if self.link):
            health.setdefault(name, ServerHealth("asleep" if name in self.dormant else "starting"))
        unstartable = self._unstartable.items()
        return health | {name: ServerHealth("failed", why) for name, why in unstartable}

    def wake(self, servers: Collection[str]) -> None:
        if self.dormant.intersection(servers):
            self.dormant.difference_update(servers)
            self._welcome()

    def _wanted_servers(self) -> list[Json]:
        return [server for server in self._servers if server["name"] not in self.dormant]

    def _welcome(self) -> None:
        if self._newest:
            self._newest.welcome(self._wanted_servers())

    async def _route(self, addresses: list[str]) -> None:
        sandbox = self._runtime.sandbox
        job = Route(sandbox=sandbox, name=self.name, slot=self.slot, addresses=addresses)
        await self._runtime.jobs.run(job)

    def _bearer(self, server: Server) -> LoginBearer | None:
        """Only a server's own container gets its login, and a person's only that person's."""
        if not (server.login and self._space and self._space.server == server.name):
            return None
        return LoginBearer(self._runtime.keyring, self._agent, server, self._space.audience)

    def _hang_up(self, why: str = "") -> None:
        self._forwards.forget_routes()
        self._boot, self.link = None, None
        self._up.clear()
        if self._newest:
            self._newest.end("It was stopped.", why)
        for writer in self._connections:
            writer.transport.abort()

    async def listen(self, name: str, handler: Handler) -> None:
        async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections.add(writer)
            try:
                if len(self._connections) <= _MOST_CONNECTIONS:
                    with suppress(asyncio.CancelledError):  # asyncio would log it as an error.
                        await handler(reader, writer)
            finally:
                self._connections.discard(writer)
                writer.close()

        path = self._folder / name
        self._listeners.append(await asyncio.start_unix_server(accept, path))
        path.chmod(0o600)
        os.chown(path, *agent_owner())

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._boot:
            await self.network.relay(reader, writer)

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with asyncio.timeout(_HELLO_SECONDS):
                hello = Hello.model_validate_json(await self._limited.line(reader, LARGEST_HELLO))
        except (OSError, ValueError, OverLimit):
            return
        if hello.boot == self._boot and not self._is_adopted:
            await self._forwards.prepared()  # Its servers start at the welcome, and may need them.
        if hello.version != VERSION or hello.boot != self._boot:
            reason = f"The bot expects another container, with version {VERSION} of the link."
            writer.write(json.dumps({"type": "refused", "reason": reason}).encode() + b"\n")
            return
        if self._newest and not self._newest.ended:
            return  # The runner has the link, so this is something else in its container.

        link = self._newest = Link(reader, writer, self._runtime.vault.hider, self._forwards)

        def ready() -> None:
            if not link.ended:
                self.link = link
                self._up.set()
                self._forwards.prepare()

        await link.serve(self._wanted_servers(), self._limited, ready)
        if self.link is link:
            self.link = None
            self._up.clear()
            self._on_lost()
