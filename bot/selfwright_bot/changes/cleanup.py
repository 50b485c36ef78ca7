"""Has the containers, images and server packages that nothing needs any more removed."""

import logging
from itertools import islice

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.containers.pool import ContainerPool
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.containers.server_state import tidy_server_state
from selfwright_bot.domain.change import MOVING, State
from selfwright_bot.store.store import Store
from selfwright_workers.jobs import Built, JobFailed, ListContainers, Prune, Stop

log = logging.getLogger(__name__)

_KEPT_FOR_UNDO = 2


class Cleanup:
    def __init__(self, runtime: Runtime, store: Store, pool: ContainerPool, tasks: Tasks) -> None:
        self._runtime = runtime
        self._store = store
        self._pool = pool
        self._tasks = tasks
        self._is_due = False

    def later(self) -> None:
        """At the next `reconcile`."""
        self._is_due = True

    def reconcile(self) -> None:
        if self._is_due:
            self.soon()

    def soon(self) -> None:
        self._is_due = False
        self._tasks.ensure("cleanup", self._sweep)

    async def _sweep(self) -> None:
        changes, agents = self._store.changes, self._store.agents
        await tidy_server_state(self._runtime.workspaces, agents, self._pool.shares)
        if changes.having(MOVING):
            return  # Its images are not all stored yet. Its end starts another sweep.
        needed = [change.candidate for change in changes.having([State.AWAITING])]
        for agent in self._store.agents.all():
            last = islice(changes.read(changes.went_live(agent.id)), _KEPT_FOR_UNDO)
            needed += [agent.revision, *(each.replaced for each in last)]
        revisions = [self._store.agents.revision(id) for id in set(needed) if id]
        # A server's container has other sources than its revision: the shipped ones.
        in_use = {(r.revision.id, r.space.server): r.revision for r in self._pool.running.values()}
        revisions += [each for (id, server), each in in_use.items() if server or id not in needed]
        keep = tuple(Built(revision=r.content, image=r.image) for r in revisions if r.image)
        try:
            await self._runtime.jobs.run(Prune(sandbox=self._runtime.sandbox, keep=keep))
            await self._stop_strays()
        except JobFailed as failure:
            log.warning("Old images were not removed: %s", failure)

    async def _stop_strays(self) -> None:
        """Such as a trial's, if an outage kept it from being stopped at the trial's end."""
        runtime = self._runtime
        for container in (
            await runtime.jobs.run(ListContainers(sandbox=runtime.sandbox))
        ).containers:
            if not runtime.folders.link(container.instance).exists():
                await runtime.jobs.run(
                    Stop(sandbox=runtime.sandbox, name=container.name, slot=container.slot)
                )
