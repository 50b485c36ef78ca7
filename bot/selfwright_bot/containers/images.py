"""Has an agent's live revision built, if its image was never made or has been pruned."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from selfwright_bot.base.types import Progress
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.domain.agents import title
from selfwright_bot.domain.edits import versions
from selfwright_bot.store.agents import StoredRevision
from selfwright_bot.store.audit import ITSELF
from selfwright_bot.store.store import Store
from selfwright_workers.jobs import Build, Built


class LiveImages:
    def __init__(self, runtime: Runtime, store: Store, outbox: Outbox) -> None:
        self._runtime = runtime
        self._store = store
        self._outbox = outbox
        self._building: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._watchers: defaultdict[str, list[Progress]] = defaultdict(list)

    async def built(self, agent: str, progress: Progress) -> StoredRevision:
        agents = self._store.agents
        with self._watching(agent, progress):
            async with self._building[agent]:
                while True:
                    live = agents.live(agent)
                    job = Build(
                        sandbox=self._runtime.sandbox,
                        revision=live.content,
                        parent_image=live.image,
                        approved=True,
                    )
                    built = await self._runtime.jobs.run(job, lambda line: self._tell(agent, line))
                    if agents.get(agent).revision == live.id:  # Or a change went live meanwhile.
                        self._keep(agents.get(agent).owner, live, built)
                        return agents.live(agent)

    @contextmanager
    def _watching(self, agent: str, progress: Progress) -> Iterator[None]:
        """Those who wait behind a build hear of it too."""
        self._watchers[agent].append(progress)
        try:
            yield
        finally:
            self._watchers[agent].remove(progress)

    def _tell(self, agent: str, line: str) -> None:
        for watcher in self._watchers[agent]:
            watcher(line)

    def _keep(self, agent: str, live: StoredRevision, built: Built) -> None:
        agents = self._store.agents
        with self._store.transaction():
            if built.revision == live.content:
                agents.set_image(live.id, built.image)
                return
            rebuilt = agents.add_revision(built.revision, built.image)
            agents.make_live(agent, rebuilt.id)
            subject = f"{agent}, as revision {rebuilt.id}"
            self._store.audit.add(ITSELF, "rebuilt", subject, built.revision.model_dump_json())
            if new := sorted(versions(built.revision) - versions(live.content)):
                self._outbox.tell_admins(
                    f"{title(agent)} had to be rebuilt, and some of the approved versions were no "
                    f"longer available. New in it: {', '.join(new)}."
                )
