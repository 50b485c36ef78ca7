"""Brings the runner and Dockerfile of a newer Selfwright to each agent, keeping its own edits.

Whoever installed the newer version approved it, so there is no card. It is still tried first.
"""

from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.changes.reversals import Reversals
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import Agent
from selfwright_bot.domain.change import MOVING, OPERATOR, State
from selfwright_bot.domain.edits import Conflict, Edit, apply, between, describe
from selfwright_bot.domain.transitions import Preapproved
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Revision


class Upgrades:
    def __init__(
        self,
        store: Store,
        requests: ChangeRequests,
        reversals: Reversals,
        outbox: Outbox,
        shipped: Revision,
    ) -> None:
        self._store = store
        self._requests = requests
        self._reversals = reversals
        self._outbox = outbox
        self._shipped = shipped
        self._looked_at: dict[str, int] = {}
        store.agents.keep_stock(shipped)

    def reconcile(self) -> None:
        """Once a run for each live revision, so that undoing what is in the way is enough."""
        for agent in self._store.agents.all():
            if agent.role == "builder" or self._looked_at.get(agent.id) == agent.revision:
                continue
            if not self._store.changes.having(MOVING, agent.id):
                self._looked_at[agent.id] = agent.revision
                self._upgrade(agent)

    def conflicts(self, agent: str) -> str:
        """The diff of the files in which the upgrade collides with the agent's own edits."""
        return "\n".join(line for edit in self._colliding(agent) for line in describe(edit))

    def _upgrade(self, agent: Agent) -> None:
        edits = self._edits(agent.id)
        taken_back = self._store.changes.having([State.UNDONE, State.ROLLED_BACK], agent.id)
        if not edits or any(change.asked == edits for change in taken_back):
            return
        if not (colliding := {edit.key for edit in self._colliding(agent.id)}):
            reason = "This version of Selfwright ships another runner."
            self._requests.open(agent.id, edits, [], reason, Preapproved(OPERATOR))
            return
        files = ", ".join(sorted(colliding))
        in_the_way = [
            f"/undo {change.id}"
            for change in reversed(self._reversals.in_force(agent.id))
            if not change.is_upgrade and colliding & {edit.key for edit in change.applied}
        ]
        self._outbox.tell_admins(
            f"{agent.name} stays on its old runner: the new one collides with its own edits in "
            f"{files}.\nTo keep the edits, ask it to have a builder move them clear of the lines "
            "in /draft/UPGRADE.diff. To drop them: "
            f"{', then '.join(in_the_way) or 'ask for a builder to take them out'}. "
            "The upgrade then follows by itself.",
            once=f"upgrade:{agent.id}:{self._shipped.stock}:{files}",
        )

    def _edits(self, agent: str) -> list[Edit]:
        stock = self._store.agents.live(agent).content.stock
        return between(self._store.agents.stock(stock), self._shipped)

    def _colliding(self, agent: str) -> list[Edit]:
        live = self._store.agents.live(agent).content
        colliding = []
        for edit in self._edits(agent):
            try:
                apply([edit], live)
            except Conflict:
                colliding.append(edit)
        return colliding
