"""Has the containers, images and server packages that nothing needs any more removed."""

import logging

from selfwright_bot.agents.box import Site
from selfwright_bot.changes.change import MOVING, State
from selfwright_bot.store.store import Store
from selfwright_bot.tasks import Tasks
from selfwright_workers.jobs import Built, JobFailed, Stop, Survey, Sweep

log = logging.getLogger(__name__)

_KEPT_FOR_UNDO = 2


class Cleanup:
    def __init__(self, site: Site, store: Store, tasks: Tasks) -> None:
        self._site = site
        self._store = store
        self._tasks = tasks

    def soon(self) -> None:
        self._tasks.ensure("cleanup", self._sweep)

    async def _sweep(self) -> None:
        changes = self._store.changes
        if changes.having(MOVING):
            return  # Its images are not all stored yet. It calls again when it has come to rest.
        needed = [change.candidate for change in changes.having([State.AWAITING])]
        for agent in self._store.agents.all():
            live = sorted(changes.having([State.LIVE], agent.id), key=lambda each: each.live_at)
            needed += [agent.revision, *(each.replaced for each in live[-_KEPT_FOR_UNDO:])]
        revisions = [self._store.agents.revision(id) for id in set(needed) if id]
        keep = tuple(Built(revision=r.content, image=r.image) for r in revisions if r.image)
        try:
            await self._site.jobs.run(Sweep(sandbox=self._site.sandbox, keep=keep))
            await self._stop_strays()
        except JobFailed as failure:
            log.warning("Old images were not removed: %s", failure)

    async def _stop_strays(self) -> None:
        """Such as a trial's, which an outage kept from being stopped when its door was closed."""
        site = self._site
        for container in (await site.jobs.run(Survey(sandbox=site.sandbox))).containers:
            if not site.folders.link(container.name).exists():
                await site.jobs.run(Stop(sandbox=site.sandbox, name=container.name))
