"""The agents, for /agents and `selfwright agents`."""

from collections.abc import Callable
from typing import TypedDict

from selfwright_bot.domain.agents import MAIN, Agent, title
from selfwright_bot.domain.assignment import Stage
from selfwright_bot.store.store import Store


class ListedAgent(TypedDict):
    id: str
    name: str
    role: str
    parent: str | None
    revision: int
    awake: bool
    last_task: str | None
    answers: list[str]


def listing(store: Store, audience: str = "", *, running: bool = True) -> list[ListedAgent]:
    """Each parent before its children. Nothing in it tells of another private space."""
    agents, seen = store.agents.known_to(audience), ("", audience)
    awake = {each.space.agent for each in store.containers.all() if each.space.audience in seen}

    def family(agent: Agent) -> list[ListedAgent]:
        tasks = [
            each
            for each in store.assignments.having(agent.id, *Stage)
            if store.conversations.get(each.conversation).space().audience in seen
        ]
        working = [each for each in tasks if each.stage is Stage.WORKING]
        task = next(reversed(working or tasks), None)
        own = ListedAgent(
            id=agent.id,
            name=agent.name,
            role=agent.role,
            parent=agent.parent,
            revision=agent.revision,
            awake=running and agent.id in awake,
            last_task=task.stage.value if task else None,
            answers=store.agents.bound_to(agent.id),
        )
        return [own, *(each for a in agents if a.parent == agent.id for each in family(a))]

    return [each for agent in agents if agent.id == MAIN for each in family(agent)]


def tree(agents: list[ListedAgent], named: Callable[[str], str] = str) -> str:
    depths: dict[str | None, int] = {None: -1}
    lines = []
    for agent in agents:
        depth = depths[agent["id"]] = depths[agent["parent"]] + 1
        is_main = agent["id"] == MAIN
        facts = [] if is_main else [agent["role"]]
        facts += ["awake" if agent["awake"] else "asleep"]
        facts += [f"last task: {agent['last_task']}"] if agent["last_task"] else []
        facts += [f"answers {named(id)}" for id in agent["answers"]]
        name = title(MAIN) if is_main else agent["name"]
        lines.append(f"{'  ' * depth}{name} ({agent['id']}): {', '.join(facts)}")
    return "\n".join(lines) or "No agents yet."
