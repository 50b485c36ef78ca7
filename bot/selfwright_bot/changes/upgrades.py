"""Brings the runner and Dockerfile of a newer Selfwright to each agent, keeping its own edits.

Whoever installed the newer version approved it, so there is no card. It is still tried first.
"""

from functools import partial

from selfwright_bot.base.compute import compute
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.changes.faults import Faults
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import Agent, mention
from selfwright_bot.domain.change import MOVING, OPERATOR, State
from selfwright_bot.domain.descriptions import describe
from selfwright_bot.domain.edits import (
    Conflict,
    Edit,
    RunnerVersion,
    apply,
    between,
    compare,
    merging_size,
    text_size,
)
from selfwright_bot.domain.transitions import Preapproved
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Revision


class Upgrades:
    def __init__(
        self,
        store: Store,
        requests: ChangeRequests,
        outbox: Outbox,
        tasks: Tasks,
        faults: Faults,
        shipped: Revision,
    ) -> None:
        self._store = store
        self._requests = requests
        self._tasks = tasks
        self._faults = faults
        self._outbox = outbox
        self._shipped = shipped
        self._looked_at: dict[str, int] = {}
        store.agents.keep_stock(shipped)

    def reconcile(self) -> None:
        """Once a run for each live revision, so that undoing what is in the way is enough."""
        for agent in self._store.agents.all():
            if agent.role != "builder" and self._looked_at.get(agent.id) != agent.revision:
                self._tasks.ensure(("upgrade", agent.id), partial(self._look_at, agent))

    async def conflicts(self, agent: str) -> str:
        """The diff of the files in which the upgrade collides with the agent's own edits."""
        edits = await self._colliding(agent)
        diffs = await compute(compare, edits, size=text_size(edits))
        return "\n".join(line for edit in edits for line in describe(edit, diffs))

    async def _look_at(self, agent: Agent) -> None:
        if self._looked_at.get(agent.id) == agent.revision or not self._is_at_rest(agent):
            return
        with self._faults.kept_to(f"The upgrade of {mention(agent.id)}"):
            if not await self._upgrade(agent):
                return
        self._looked_at[agent.id] = agent.revision  # Not after a full disk, which passes.

    def _is_at_rest(self, agent: Agent) -> bool:
        now = self._store.agents.get(agent.id)
        is_same = now.revision == agent.revision and not now.retired
        return is_same and not self._store.changes.having(MOVING, agent.id)

    async def _upgrade(self, agent: Agent) -> bool:
        """False if another change came between, so that it needs another look."""
        if not (edits := self._edits(agent.id)):
            return True
        changes = self._store.changes
        runner = [edit.key for edit in edits if isinstance(edit.after, RunnerVersion)]
        taken_back = changes.went_live(agent.id, [State.UNDONE, State.ROLLED_BACK], touching=runner)
        if any(change.asked == edits for change in changes.read(taken_back)):
            return True
        colliding = {edit.key for edit in await self._colliding(agent.id)}
        if not self._is_at_rest(agent):
            return False
        if not colliding:
            reason = "This version of Selfwright has newer code for the agent's own tools."
            self._requests.open(agent.id, edits, [], reason, Preapproved(OPERATOR))
            return True
        files = ", ".join(sorted(colliding))
        in_the_way = [
            f"/undo {change.id}"
            for change in changes.read(
                changes.went_live(agent.id, in_force=True, touching=colliding)
            )
            if not change.is_upgrade and colliding & {edit.key for edit in change.applied}
        ]
        self._outbox.tell_admins(
            f"{agent.public_name} was not upgraded: the code of this version of Selfwright "
            f"collides with its own edits in {files}.\n"
            "To keep the edits, ask it to have a builder move them clear of "
            "the lines in /draft/UPGRADE.diff. To drop them: "
            f"{', then '.join(in_the_way) or 'ask for a builder to take them out'}. "
            "The upgrade then follows by itself.",
            once=f"upgrade:{agent.id}:{self._shipped.stock}:{files}",
        )
        return True

    def _edits(self, agent: str) -> list[Edit]:
        stock = self._store.agents.live(agent).content.stock
        return between(self._store.agents.stock(stock), self._shipped)

    async def _colliding(self, agent: str) -> list[Edit]:
        live, edits = self._store.agents.live(agent).content, self._edits(agent)
        return await compute(_conflicting, edits, live, size=merging_size(edits, live))


def _conflicting(edits: list[Edit], live: Revision) -> list[Edit]:
    colliding = []
    for edit in edits:
        try:
            apply([edit], live)
        except Conflict:
            colliding.append(edit)
    return colliding
