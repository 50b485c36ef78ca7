"""A trial: build a revision, and boot it in a throwaway container with no workspace."""

import asyncio
import hashlib
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from selfwright_bot.base.compute import compute
from selfwright_bot.base.types import Json, Progress
from selfwright_bot.changes.trials import suite
from selfwright_bot.changes.trials.excuses import excused
from selfwright_bot.changes.trials.throwaways import throwaway, waiting_servers
from selfwright_bot.containers.container import Container, Unhealthy
from selfwright_bot.containers.link import Link
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.containers.shares import server_share
from selfwright_bot.domain.change import Findings
from selfwright_bot.domain.edits import Edit, apply, between, merging_size, new_servers, versions
from selfwright_bot.domain.gate_bypasses import refuse_new_bypasses
from selfwright_bot.domain.server_paths import workspace_paths
from selfwright_bot.domain.servers import is_isolated
from selfwright_bot.store.agents import StoredRevision
from selfwright_bot.store.store import Store
from selfwright_bot.turns.tool_rules import ToolRules
from selfwright_workers.jobs import Build
from selfwright_workers.revision import Revision, Server

MOST_TRIALS = 4
_CALL_SECONDS = 60
_MOST_REMEMBERED = 200


@dataclass(frozen=True)
class TrialResult:
    candidate: StoredRevision
    findings: Findings
    tools: dict[str, list[Json]] = field(default_factory=dict)  # As each new server listed them.
    # New servers that did not start, and why.
    waiting: dict[str, str] = field(default_factory=dict)
    is_unfinished: bool = False  # Steps of its build wait for approval.

    def having(self, **findings: object) -> "TrialResult":
        return replace(self, findings=self.findings.model_copy(update=findings))


async def laid_over(edits: list[Edit], revision: Revision) -> Revision:
    """`apply`, with long files merged off the event loop."""
    return await compute(apply, edits, revision, size=merging_size(edits, revision))


class Trials:
    def __init__(self, runtime: Runtime, store: Store) -> None:
        self._runtime = runtime
        self._store = store
        self.rules = ToolRules(store, team_mode=runtime.team_mode)
        # A builder checks, then reports, and its parent submits: three trials of the same thing.
        self._pins: dict[object, dict[str, object]] = {}
        self._passed: dict[object, str] = {}
        self._places = asyncio.Semaphore(MOST_TRIALS)

    async def run(
        self,
        wanted: Revision,
        live: StoredRevision,
        progress: Progress,
        *,
        approved: bool,
        on_image: str | None = None,
        named_tests: Collection[str] | None = None,
        urgent: bool = False,
        on_built: Callable[[Revision], None] | None = None,
    ) -> TrialResult:
        """Raises `JobFailed` with the cause. Secrets and install scripts wait until `approved`."""
        async with self.place(progress, urgent=urgent):
            return await self._run(
                wanted, live, progress, approved, on_image, named_tests, on_built
            )

    def place(
        self, progress: Progress, *, urgent: bool = False
    ) -> AbstractAsyncContextManager[None]:
        if self._places.locked() and not urgent:
            progress(f"Waiting for one of the {MOST_TRIALS} trials that are under way to end")
        return nullcontext() if urgent else self._places

    async def _run(
        self,
        wanted: Revision,
        live: StoredRevision,
        progress: Progress,
        approved: bool,
        on_image: str | None,
        named_tests: Collection[str] | None,
        on_built: Callable[[Revision], None] | None,
    ) -> TrialResult:
        refuse_new_bypasses(live.content, wanted, team_mode=self._runtime.team_mode)
        asked = live.id, frozenset(wanted.packages), frozenset(wanted.dependencies)
        pins = self._pins.get(asked) if named_tests is not None else None
        job = Build(
            sandbox=self._runtime.sandbox,
            revision=wanted.model_copy(update=pins),
            parent_image=on_image or live.image,
            approved=approved,
        )
        built = await self._runtime.jobs.run(job, progress)
        candidate = self._store.agents.add_revision(built.revision, built.image)
        if named_tests is not None:
            pins = {name: getattr(built.revision, name) for name in ("packages", "dependencies")}
            _remember(self._pins, asked, pins)
        if on_built:
            on_built(built.revision)

        servers = new_servers(between(live.content, built.revision))
        waiting = {} if approved else await waiting_servers(servers, self._runtime.proxy)
        progress("Starting it in a throwaway container")
        servers = [server for server in servers if server.name not in waiting]
        tools = None
        while tools is None:
            try:
                tools = await self._boot(candidate, servers, approved)
            except Unhealthy as failure:
                if approved:
                    raise
                waiting |= excused(failure, servers, built)
                servers = [server for server in servers if server.name not in waiting]

        tests, rewritten = "", []
        if named_tests is not None:
            progress("Running the tests")
            # Each build makes a new image, so one is known by what went into it.
            image = [live.image or "", *sorted(versions(built.revision)), *built.skipped]
            tests = await self._test(candidate, image, live.content.files, named_tests)
            rewritten = suite.rewritten(live.content.files, wanted.files, named_tests)

        had = set(live.content.dependencies)
        skipped = [f"Starting {name}, which {why}" for name, why in waiting.items()]
        findings = Findings(
            brings=tuple(each for each in built.revision.dependencies if each not in had),
            added_bytes=built.added_bytes,
            commands=built.commands,
            tests=tests,
            rewritten_tests=tuple(rewritten),
            skipped=(*built.skipped, *skipped),
            notes=(*built.notes, *_without_files(servers, tools)),
            team_mode=self._runtime.team_mode,
        )
        return TrialResult(candidate, findings, tools, waiting, bool(built.skipped))

    async def _boot(
        self, candidate: StoredRevision, servers: list[Server], approved: bool
    ) -> dict[str, list[Json]]:
        """Its shell, and then each isolated server apart, as they will run."""
        apart = [s for s in servers if is_isolated(s, team_mode=self._runtime.team_mode)]
        tools = await self._boot_shell(candidate, [s for s in servers if s not in apart], approved)
        for server in apart:
            if not server.login:  # Nobody has logged in to a trial.
                alone = replace(candidate, content=server_share(candidate.content, server.name))
                async with throwaway(self._runtime, alone, [server], approved) as (container, link):
                    tools |= await _tools_of(container, link, [server])
        return tools

    async def _boot_shell(
        self, candidate: StoredRevision, servers: list[Server], approved: bool
    ) -> dict[str, list[Json]]:
        async with throwaway(self._runtime, candidate, servers, approved) as (container, link):
            try:
                async with asyncio.timeout(_CALL_SECONDS):
                    result = await link.call("bash", {"command": "echo ready"}, "trial")
            except TimeoutError:
                raise Unhealthy("It started, but a command never came back.") from None
            if result.is_error or "ready" not in result.text:
                raise Unhealthy("It started, but can't run a command.", result.text[-2000:])
            return await _tools_of(container, link, servers)

    async def _test(
        self, candidate: StoredRevision, image: list[str], live: suite.Files, named: Collection[str]
    ) -> str:
        """Under the live runner, since the new one could say what it likes about its own tests."""
        runs = suite.runs(live, candidate.content.files, named)
        draft = {f"{run.name}/{path}": text for run in runs for path, text in run.files.items()}
        changed = suite.changed_code(live, candidate.content.files)
        new = suite.count_new(live, candidate.content.files)
        facts = json.dumps([image, draft, changed, new], sort_keys=True)
        key = hashlib.sha256(facts.encode()).digest()
        if key not in self._passed:
            content = candidate.content.model_copy(update={"files": live})
            trusted = replace(candidate, content=content)
            container = throwaway(self._runtime, trusted, [], approved=False, draft=draft)
            async with container as (_, link):
                await suite.require_imports(link, changed)
                existing, _ = [await run.passed(link) for run in runs]
            _remember(self._passed, key, f"{existing} existing and {new} new tests pass.")
        return self._passed[key]


def _remember(known: dict[object, Any], key: object, value: object) -> None:
    known[key] = value
    if len(known) > _MOST_REMEMBERED:
        del known[next(iter(known))]


def _without_files(servers: list[Server], started: Collection[str]) -> Iterator[str]:
    for server in servers:
        paths = ", ".join(workspace_paths(server))
        if paths and server.name in started:
            yield f"{server.name} was tried without anyone's files. In use it is given {paths}."
        elif paths:
            yield (
                f"{server.name} was not tried: it does not start without {paths}, and a trial has "
                "nobody's files. What it loads from there is not pinned."
            )


async def _tools_of(
    container: Container, link: Link, servers: list[Server]
) -> dict[str, list[Json]]:
    listed = await container.require(link, [server.name for server in servers])
    return {
        server: [tool.model_dump() for tool in link.state.tools if tool.name in names]
        for server, names in listed.items()
    }
