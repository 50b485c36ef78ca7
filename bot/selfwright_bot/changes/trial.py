"""A trial: build a revision, and boot it in a throwaway container with no workspace."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from selfwright_bot.agents.box import Box, Site, Unhealthy
from selfwright_bot.changes.change import Findings
from selfwright_bot.changes.edits import between, new_servers
from selfwright_bot.store.agents import Numbered
from selfwright_bot.store.store import Store
from selfwright_bot.vault import secrets_of
from selfwright_workers.jobs import Build, JobFailed
from selfwright_workers.revision import Revision, Server

_CALL_SECONDS = 60


@dataclass(frozen=True)
class Tried:
    candidate: Numbered
    findings: Findings


class Trials:
    def __init__(self, site: Site, store: Store) -> None:
        self._site = site
        self._store = store

    async def run(
        self,
        wanted: Revision,
        live: Numbered,
        progress: Callable[[str], None],
        *,
        approved: bool,
        on_image: str | None = None,
    ) -> Tried:
        """Raises `JobFailed` with the cause. Secrets and install scripts wait until `approved`."""
        job = Build(
            sandbox=self._site.sandbox,
            revision=wanted,
            parent_image=on_image or live.image,
            approved=approved,
        )
        built = await self._site.jobs.run(job, progress)
        candidate = self._store.agents.add_revision(built.revision, built.image)

        servers = new_servers(between(live.content, built.revision))
        waiting = {} if approved else await self._waiting(servers)
        progress("Starting it in a throwaway container")
        servers = [server for server in servers if server.name not in waiting]
        try:
            tools = await self._boot(candidate, servers, approved)
        except Unhealthy:
            if not (unready := [s for s in servers if _has_scripts(s, built.skipped)]):
                raise
            tools = await self._boot(candidate, [s for s in servers if s not in unready], approved)
            waiting |= {s.name: "did not start without its install scripts" for s in unready}

        had = set(live.content.dependencies)
        skipped = [f"Starting {name}, which {why}" for name, why in waiting.items()]
        findings = Findings(
            brings=tuple(each for each in built.revision.dependencies if each not in had),
            added_bytes=built.added_bytes,
            commands=built.commands,
            tools=tools,
            skipped=(*built.skipped, *skipped),
            notes=built.notes,
        )
        return Tried(candidate, findings)

    async def _waiting(self, servers: list[Server]) -> dict[str, str]:
        """The servers that may not be started before approval, and why."""
        waiting = {}
        for server in servers:
            reasons = ["needs a secret"] if secrets_of(server) else []
            if server.url and await self._site.proxy.is_private(server.url):
                reasons.append("is at a private address")
            if reasons:
                waiting[server.name] = " and ".join(reasons)
        return waiting

    async def _boot(
        self, candidate: Numbered, servers: list[Server], approved: bool
    ) -> dict[str, list[str]]:
        box = Box(self._site, f"trial-{secrets.token_hex(3)}")
        box.expect(f"{candidate.id}.0", servers, candidate.content.hosts, approved=approved)
        try:
            await box.open()
            link = await box.start(candidate, workspace=False)
            try:
                async with asyncio.timeout(_CALL_SECONDS):
                    result = await link.call("bash", {"command": "echo ready"}, "trial")
            except TimeoutError:
                raise Unhealthy("It started, but a command never came back.") from None
            if result.is_error or "ready" not in result.text:
                raise Unhealthy("It started, but can't run a command.", result.text[-2000:])
            return await box.require(link, [server.name for server in servers])
        finally:
            with suppress(JobFailed):  # The next start of the bot removes it.
                await box.stop()
            await box.close()


def _has_scripts(server: Server, skipped: tuple[str, ...]) -> bool:
    packages = [server.package, *server.dependencies] if server.package else []
    return any(line.startswith(f"npm {each.spec} ") for each in packages for line in skipped)
