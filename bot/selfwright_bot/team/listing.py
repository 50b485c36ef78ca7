"""The agents, for /agents and `selfwright agents`."""

from typing import TypedDict

from selfwright_bot.domain.agents import MAIN, Agent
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


def listing(store: Store, *, running: bool = True) -> list[ListedAgent]:
    """Each parent before its children."""
    agents = store.agents.all()
    awake = {each.space.agent for each in store.containers.all()}

    def family(agent: Agent) -> list[ListedAgent]:
        task = store.assignments.of(agent.id)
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


def tree(agents: list[ListedAgent]) -> str:
    depths: dict[str | None, int] = {None: -1}
    lines = []
    for agent in agents:
        depth = depths[agent["id"]] = depths[agent["parent"]] + 1
        facts = [agent["role"], "awake" if agent["awake"] else "asleep"]
        facts += [f"last task: {agent['last_task']}"] if agent["last_task"] else []
        facts += [f"answers {id}" for id in agent["answers"]]
        lines.append(f"{'  ' * depth}{agent['name']} ({agent['id']}): {', '.join(facts)}")
    return "\n".join(lines) or "No agents yet."
