"""How the bot is doing: for /status in chat, `selfwright status`, /healthz and the metrics."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from selfwright_bot.app.lag import LoopLag
from selfwright_bot.base.disk import has_room
from selfwright_bot.base.types import Json
from selfwright_bot.changes import cards
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.containers.waking import public_words
from selfwright_bot.domain.agents import Space, title
from selfwright_bot.domain.change import OPEN
from selfwright_bot.domain.descriptions import describe_installed
from selfwright_bot.domain.feature import Command, Feature, Invocation
from selfwright_bot.model.models import Models
from selfwright_bot.platforms.adapter import Adapter
from selfwright_bot.store.store import Store
from selfwright_bot.turns.background import describe_background
from selfwright_bot.turns.budget import Budget
from selfwright_workers.revision import Revision

_LIVELIEST_FIRST = ("working", "awake", "starting", "down", "asleep")
_NO_MODEL = "none, since there is no key"
_BUILT_TOOL = re.compile(r"src/tools/([^\W_]\w*)\.py")


def abilities(live: Revision, stock: Revision) -> list[str]:
    """A line for each kind that the agent has gained, besides what is installed."""
    added = sorted(live.files.keys() - stock.files.keys())
    tools = [tool[1] for path in added if (tool := _BUILT_TOOL.fullmatch(path))]
    facts = {
        "Built tools": ", ".join(tools),
        "Skills": ", ".join(skill.name for skill in live.skills),
        "Checks that later changes must pass": len(live.checks),
    }
    return [f"{label}: {value}" for label, value in facts.items() if value]


class Health:
    def __init__(
        self,
        store: Store,
        runtime: Runtime,
        supervisor: Supervisor,
        budget: Budget,
        adapters: Mapping[str, Adapter[Any]],
        models: Models | None,
    ) -> None:
        self.lag = LoopLag()
        self._store = store
        self._runtime = runtime
        self._supervisor = supervisor
        self._budget = budget
        self._adapters = adapters
        self._models = models

    def feature(self) -> Feature:
        command = Command("status", "How the agent is, and what is under way", self._in_chat)
        return Feature(commands=[command], controls={"status": self.status})

    async def status(self) -> Json:
        store = self._store
        troubles = await self._runtime.jobs.troubles()
        spaces = {agent.id: self._liveliest(agent.id) for agent in store.agents.known_to("")}
        return {
            "running": True,
            "problems": troubles + self._problems(spaces.values()),
            "sandbox": self._runtime.sandbox,
            "model": self._models.default.name if self._models else None,
            "chats": {name: not adapter.outage for name, adapter in self._adapters.items()},
            "agents": {id: self._supervisor.state(space) for id, space in spaces.items()},
            **({"servers": servers} if (servers := self._isolated_servers(spaces)) else {}),
            "open_changes": len(store.changes.having(OPEN)),
            "conversations_waiting": len(store.conversations.with_work()),
            "chats_behind": len(store.posts.chats_behind()),
            "dollars_today": round(self._budget.spent, 6),
            "dollars_cap": self._budget.cap,
        }

    def _isolated_servers(self, agents: Iterable[str]) -> dict[str, str]:
        """As "agent/server". How a server with a personal login fares is each person's matter."""
        return {
            f"{agent}/{server.name}": self._supervisor.server_health(Space(agent))[
                server.name
            ].status
            for agent in agents
            for server in self._supervisor.shares.isolated(agent)
            if server.login != "personal"
        }

    def _liveliest(self, agent: str) -> Space:
        """An agent is down only if none of its spaces is up."""
        spaces = [Space(agent), *(s for s in self._supervisor.spaces_of(agent) if not s.server)]
        return min(spaces, key=lambda space: _LIVELIEST_FIRST.index(self._supervisor.state(space)))

    def _problems(self, spaces: Iterable[Space]) -> list[str]:
        home = self._runtime.folders.home
        problems = [] if has_room(home) else [f"The disk is full. Free some space in {home}."]
        problems += [
            f"{name.title()}: {adapter.outage}"
            for name, adapter in self._adapters.items()
            if adapter.outage
        ]
        return problems + [
            f"The agent {space.agent} is down. {public_words(space, failure)}"
            for space in spaces
            if self._supervisor.state(space) == "down"
            and (failure := self._supervisor.failure(space))
        ]

    def _in_chat(self, call: Invocation) -> str:
        store, supervisor = self._store, self._supervisor
        agent = store.agents.get(call.conversation.agent)
        state = supervisor.state(space := call.conversation.space())
        more = {"down": f". {supervisor.failure(space)}", "asleep": ", and wakes on a message"}
        live = store.agents.revision(agent.revision).content
        installed = describe_installed(live.model_copy(update={"skills": (), "checks": ()}))
        gained = abilities(live, store.agents.stock(live.stock))
        nothing = "no packages" if live.skills else "nothing added yet"
        in_force = len(store.changes.went_live(agent.owner, in_force=True))
        model = self._models.own(agent.model).name if self._models else _NO_MODEL
        lines = [
            f"{title(agent.name)} is {state}{more.get(state, '')}",
            f"Model: {model}",
            f"Sandbox: {self._runtime.sandbox}",
            f"Changes in force: {in_force}" + ". /changes has the history." * bool(in_force),
            f"Installed: {', '.join(installed) or nothing}",
            *gained,
            *describe_background(store, call.conversation.id),
        ]
        servers = supervisor.server_health(space, call.message.sender.id)
        lines += [f"Server {name}: {how}" for name, how in servers.items()]
        lines += [
            f"{cards.name(each)}: {cards.status(each)}"
            for each in store.changes.having(OPEN)
            if store.agents.get(each.agent).is_known_to(space.audience)
        ]
        for platform, adapter in self._adapters.items():
            if platform != "terminal":
                lines.append(f"{platform.title()}: {adapter.outage or 'connected'}")
        return "\n".join(lines)
