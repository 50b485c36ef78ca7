"""The one account of the bot's state, from which the status, /healthz and the metrics are made."""

from dataclasses import dataclass

from selfwright_bot.agents.box import Site
from selfwright_bot.agents.turns import Turns
from selfwright_bot.changes.change import OPEN
from selfwright_bot.control import Json
from selfwright_bot.disk import has_room


@dataclass
class Health:
    site: Site
    turns: Turns

    async def status(self) -> Json:
        turns, store = self.turns, self.turns.store
        troubles = await self.site.jobs.troubles()
        agents = {agent.id: turns.supervisor.state(agent.id) for agent in store.agents.all()}
        return {
            "running": True,
            "problems": troubles + self._problems(agents),
            "sandbox": self.site.sandbox,
            "model": turns.steps.model.name if turns.steps else None,
            "chats": {name: not adapter.outage for name, adapter in turns.adapters.items()},
            "agents": agents,
            "open_changes": len(store.changes.having(OPEN)),
            "conversations_waiting": len(store.conversations.with_work()),
            "chats_behind": len(store.posts.chats_behind()),
            "dollars_today": round(turns.budget.spent, 6),
            "dollars_cap": turns.budget.cap,
        }

    def _problems(self, agents: dict[str, str]) -> list[str]:
        home, running = self.site.folders.home, self.turns.supervisor.agents
        problems = [] if has_room(home) else [f"The disk is full. Free some space in {home}."]
        problems += [
            f"{name.title()}: {adapter.outage}"
            for name, adapter in self.turns.adapters.items()
            if adapter.outage
        ]
        return problems + [
            f"The agent {id} is down. {running[id].failure}"
            for id, state in agents.items()
            if state == "down"
        ]
