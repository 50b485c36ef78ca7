"""The throwaway containers in which checks run, and the `call-tool` command that they have."""

import asyncio
import json
import re
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.changes.trials.throwaways import throwaway, waiting_servers
from selfwright_bot.containers.container import Container, Unhealthy
from selfwright_bot.containers.frames import ToolResult
from selfwright_bot.containers.link import Link
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.containers.shares import server_of, server_share
from selfwright_bot.domain.checks import CheckResult, end_of
from selfwright_bot.domain.gate_bypasses import without_bypasses
from selfwright_bot.domain.servers import is_isolated
from selfwright_bot.store.agents import StoredRevision
from selfwright_bot.turns.tool_rules import ToolRules
from selfwright_workers.revision import Check, Server

CHECK_SECONDS = 60
_GRACE_SECONDS = 15  # The runner keeps the time, unless it has been changed not to.
_TIMED_OUT = f"[It did not end within {CHECK_SECONDS} s, which is all that a check has.]"
_USAGE = """Give a tool's name and a JSON object of up to 60 kB: call-tool NAME '{"text": "hi"}'"""

# It travels with each check, so it works under every runner, and in no container that is live.
_CLIENT = """
import json, socket, sys
with socket.socket(socket.AF_UNIX) as bot:
    bot.connect("/run/link/tools.sock")
    bot.sendall(json.dumps(sys.argv[1:]).encode() + b"\\n")
    text, failed = json.load(bot.makefile("rb"))
print(text, file=sys.stderr if failed else sys.stdout)
sys.exit(int(failed))
"""
_PRELUDE = f'call-tool() {{ python3 -I -c {shlex.quote(_CLIENT)} "$@"; }}; export -f call-tool; '


@dataclass
class CheckShell:
    runtime: Runtime
    rules: ToolRules
    agent: str
    revision: StoredRevision
    approved: bool
    waiting: Mapping[str, str]  # Servers that are known not to start before approval, and why.
    _stack: AsyncExitStack = field(default_factory=AsyncExitStack)
    _started: dict[str, tuple[Container, Link]] = field(default_factory=dict)  # "" is the shell.
    _starting: asyncio.Lock = field(default_factory=asyncio.Lock)
    _calls: set[asyncio.Task[object]] = field(default_factory=set)
    _needs: list[str] = field(default_factory=list)
    _trouble: Exception | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator["CheckShell"]:
        hosts = without_bypasses(self.revision.content, team_mode=self.runtime.team_mode)
        content = self.revision.content.model_copy(update={"hosts": hosts})
        self.revision = replace(self.revision, content=content)
        async with self._stack:
            try:
                yield self
            finally:
                await self._end_calls()

    async def run(self, check: Check) -> CheckResult:
        self._needs = []
        if "" in self._started and self._started[""][1].ended:
            del self._started[""]  # The check before this one took its container down.
        _, link = await self._container_of(None)
        command = f"{_PRELUDE}exec bash -c {shlex.quote(check.command)}"
        try:
            async with asyncio.timeout(CHECK_SECONDS + _GRACE_SECONDS):
                given = {"command": command, "timeout": CHECK_SECONDS}
                result = await link.call("bash", given, "trial")
        except TimeoutError:
            result = ToolResult.of(_TIMED_OUT, is_error=True)
        await self._end_calls()
        if self._trouble:
            raise self._trouble
        if needs := [*self._needs, *self._closed_hosts()]:
            return CheckResult(check=check, outcome="waits", needs=needs[0])
        text = re.sub(r"\[Timed out after .*\]", _TIMED_OUT, result.text[-20_000:])
        outcome = "failed" if result.is_error else "passed"
        return CheckResult(check=check, outcome=outcome, output=end_of(text))

    def _closed_hosts(self) -> list[str]:
        """Those that were tried, and that only approval opens or logs in at."""
        tried = [at for each, _ in self._started.values() for at in each.network.contacts()]
        asks = self.runtime.proxy.approved_hosts_only
        return [
            host.key
            for host in (() if self.approved else self.revision.content.hosts)
            if host.private or host.headers or asks
            if any(endpoint.is_named_by(host.name) for endpoint in tried)
        ]

    async def _container_of(self, server: Server | None) -> tuple[Container, Link]:
        """As they will run: an isolated server apart, and the others beside the shell."""
        revision, team_mode = self.revision, self.runtime.team_mode
        beside = [s for s in revision.content.servers if not is_isolated(s, team_mode=team_mode)]
        name, servers = "", beside
        if server and server not in beside:
            name, servers = server.name, [server]
            revision = replace(revision, content=server_share(revision.content, name))
        async with self._starting:
            if name not in self._started:
                self._started[name] = await self._stack.enter_async_context(
                    throwaway(self.runtime, revision, servers, self.approved, for_checks=True)
                )
                if not name:
                    await self._started[name][0].listen("tools.sock", self._answer)
        return self._started[name]

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if task := asyncio.current_task():
            self._calls.add(task)
            task.add_done_callback(self._calls.discard)
        try:
            result = await self._call(*await _read_call(reader))
        except (Refused, Unhealthy) as failure:
            result = ToolResult.of(str(failure), is_error=True)
        except Exception as trouble:  # Such as an outage, which is not the check's failure.
            self._trouble = trouble
            return
        with suppress(OSError):
            writer.write(json.dumps([result.text, result.is_error]).encode())
            await writer.drain()

    async def _end_calls(self) -> None:
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    async def _call(self, name: str, given: Json) -> ToolResult:
        servers = self.revision.content.servers
        server = next((each for each in servers if each.name == server_of(name)), None)
        link = await self._serving(server, name) if server else (await self._container_of(None))[1]
        if name not in (known := [tool.name for tool in link.state.tools]):
            raise Refused(f"There is no tool {name[:80]}. There are: {', '.join(known)}.")
        return await link.call(name, given, "check")

    async def _serving(self, server: Server, tool: str) -> Link:
        if server.login:
            raise Refused(f"A check can't call {server.name}: nobody is logged in to a trial.")
        if not self.approved:
            waiting = {**self.waiting, **await waiting_servers([server], self.runtime.proxy)}
            if why := waiting.get(server.name):
                self._needs.append(f"the server {server.name}, which {why}")
                raise Refused(f"{server.name} starts only after approval.")
        container, link = await self._container_of(server)
        if not await container.require(link, [server.name]):
            raise Refused(f"{server.name} needs files, and a trial has nobody's.")
        definitions = [each.model_dump() for each in link.state.tools if each.name == tool]
        if not definitions:
            names = [each.name for each in link.state.tools if server_of(each.name) == server.name]
            raise Refused(f"There is no tool {tool[:80]}. There are: {', '.join(names)}.")
        listed = self.rules.listed(self.agent, server, definitions)
        if self.rules.guards(self.agent, server) and not all(
            each.rule == "allow" and each.read_only for each in listed
        ):
            raise Refused(
                f"The calls of {server.name} are under rules, and nobody is there to approve one. "
                "A check can call only those of its tools that are read-only and allowed."
            )
        return link


async def _read_call(reader: asyncio.StreamReader) -> tuple[str, Json]:
    with suppress(ValueError, OSError, RecursionError):
        match json.loads(await reader.readline()):
            case [str(name)]:
                return name, {}
            case [str(name), str(text)] if isinstance(given := json.loads(text), dict):
                return name, given
    raise Refused(_USAGE)
