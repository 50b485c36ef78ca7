"""Creating and retiring agents."""

import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.chat.access import is_channel
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.containers.workspaces import Workspace, Workspaces
from selfwright_bot.domain.agents import MAIN, Agent, AgentRole, Space
from selfwright_bot.domain.change import OPEN, State
from selfwright_bot.domain.chat import Person
from selfwright_bot.store.store import Store
from selfwright_bot.team.builder_tasks import BuilderTasks
from selfwright_bot.turns.queue import TurnQueue
from selfwright_memory.notes import INSTRUCTIONS
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.jobs import JobFailed

MOST_AGENTS = 100
MOST_EACH = 20  # In team mode, of those that one person had created.
DEEPEST = 2  # Of specialists below the main agent. Each may still have builders.


def role_from(name: str, instructions: str) -> AgentRole:
    """A builder if it is called one, and not if builders are only mentioned."""
    called = (
        r"\b(you are|you're|act as|serve as|as|^)\s*(an?|the|my|our)\s+([\w-]+\s+){0,2}builder\b"
    )
    in_name = re.search(r"(?i:(?<![a-z])builder(?![a-z]))|Builder(?![a-z])", name)
    in_instructions = re.search(rf"{called}|(^\W*|\byou are )builder\b", instructions, re.I)
    return "builder" if in_name or in_instructions else "specialist"


@asynccontextmanager
async def _removed_on_failure(workspaces: Workspaces, space: Space) -> AsyncIterator[Workspace]:
    try:
        yield workspaces.of(space)
    except BaseException as error:  # A /stop too, or files would stay that no agent has.
        with suppress(JobFailed):
            await workspaces.remove(space)
        if isinstance(error, JobFailed):
            raise Refused(f"No agent was created, for want of a workspace. {error}") from None
        raise


class AgentRegistry:
    def __init__(
        self,
        store: Store,
        queue: TurnQueue,
        supervisor: Supervisor,
        memory: Memory,
        builder_tasks: BuilderTasks,
        requests: ChangeRequests,
        *,
        team_mode: bool,
    ) -> None:
        self._team_mode = team_mode
        self._store = store
        self._queue = queue
        self._supervisor = supervisor
        self._memory = memory
        self._builder_tasks = builder_tasks
        self._requests = requests

    async def create(
        self,
        parent: Agent,
        name: str,
        instructions: str,
        role: AgentRole,
        by: Person,
        audience: str,
    ) -> Agent:
        if not re.fullmatch(r"[^\W_](?:[\w .-]{0,38}[^\W_])?", name):
            raise Refused("Give a name of up to 40 letters, digits, spaces, dots and hyphens.")
        if name.lower() in (MAIN, "parent", "selfwright"):
            raise Refused(f"The name {name} is taken. Choose another.")
        audience = parent.audience or audience
        self._require_room(audience, by)
        if role == "specialist" and self._depth(parent) >= DEEPEST:
            raise Refused(
                "You are too far from the main agent to have specialists. Do it yourself."
            )
        slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:16].strip("-") or "agent"
        # An id is in logs and containers' names, so a private one says nothing.
        id = f"agent-{secrets.token_hex(5)}" if audience else f"{slug}-{secrets.token_hex(3)}"
        async with _removed_on_failure(self._memory.workspaces, Space(id)) as workspace:
            await workspace.run(SpaceFiles.prepare)
            text = instructions.encode(errors="replace")
            await workspace.run(SpaceFiles.write, INSTRUCTIONS, text)
            with self._store.transaction(durable=True):
                self._require_room(audience, by)  # Others may have been created meanwhile.
                live = self._store.agents.live(parent.id)
                if role == "specialist":
                    own = live.content.model_copy(update={"servers": (), "hosts": ()})
                    live = self._store.agents.add_revision(own, live.image)
                self._store.agents.add(id, name, live.id, role, parent.id, audience, by.id)
                hashed = "" if audience else instructions  # A hash would confirm a guess.
                self._store.audit.add(parent.id, "agent created", f"{id}, a {role}", hashed)
        await self._memory.record(Space(id), str(by))
        return self._store.agents.get(id)

    def _require_room(self, audience: str, by: Person) -> None:
        if not audience and len(self._store.agents.known_to("")) >= MOST_AGENTS:
            raise Refused(f"There are {MOST_AGENTS} agents already. Retire one first.")
        creators = [agent.creator for agent in self._store.agents.all()]
        if (self._team_mode or audience) and creators.count(by.id) >= MOST_EACH:
            raise Refused(f"{by.name} has {MOST_EACH} agents already. Retire one first.")

    def find(self, word: str, among: list[Agent]) -> Agent:
        """By id, or by name where that is unambiguous. A private one goes before the team's."""
        found = [agent for agent in among if word.lower() in (agent.id, agent.name.lower())]
        found = [agent for agent in found if agent.audience] or found
        if len(found) != 1:
            known = ", ".join(f"{agent.id} ({agent.name})" for agent in found or among)
            problem = "Several agents have that name" if found else "No such agent is within reach"
            raise Refused(f"{problem}. " + (f"Name one of: {known}." if known else "Create one."))
        return found[0]

    def require_welcome(self, agent: Agent, person: Person) -> None:
        """An agent that was given to someone for private matters is not asked on others' behalf."""
        theirs = [id for id in self._store.agents.bound_to(agent.id) if not is_channel(id)]
        if theirs and agent.id != MAIN and person.id not in theirs:
            raise Refused(f"{agent.name} is someone's own agent, and works for them alone.")

    def is_bound(self, agent: Agent) -> bool:
        return any(self._store.agents.bound_to(member.id) for member in self._family(agent))

    def is_created_by(self, agent: Agent, person: Person) -> bool:
        """With every specialist that would go with it."""
        lasting = [each for each in self._family(agent) if each.role != "builder"]
        return all(each.creator == person.id for each in (agent, *lasting))

    def retire(self, agent: Agent, by: str) -> None:
        """With its children, task, requests, schedules, conversations and files."""
        if agent.id == MAIN:
            raise Refused("The main agent can't be retired.")
        with self._store.transaction(durable=True):
            family = self._family(agent)
            if any(self._store.changes.having([State.APPLYING], each.id) for each in family):
                raise Refused(f"A change to {agent.name} is being applied. Try again in a moment.")
            for member in family:
                self._clear(member, by)

    def _clear(self, agent: Agent, by: str) -> None:
        self._builder_tasks.retire(agent.id, f"ended, since {by} retired the builder")
        own = self._store.conversations.of_agent(agent.id)
        for change in self._store.changes.having(OPEN):
            asked_by_it = change.askers and all(each.conversation in own for each in change.askers)
            written_by_it = change.authorship and change.authorship.builder == agent.id
            its = change.agent == agent.id or asked_by_it or written_by_it
            if its and change.state is not State.APPLYING:
                name = "its agent" if agent.audience else agent.name
                self._requests.withdraw(change.id, f", since {name} was retired")
        for conversation in own:
            if agent.role != "builder":
                self._queue.give_up(conversation, f"It was retired by {by}.")
            self._queue.start_over(conversation)
            self._store.schedules.remove_in(conversation)
        self._store.agents.retire(agent.id)
        self._store.audit.add(by, "agent retired", agent.id)
        self._supervisor.dismiss(agent.id)

    def _family(self, agent: Agent) -> list[Agent]:
        """Children before their parents."""
        children = self._store.agents.children(agent.id)
        return [*(member for child in children for member in self._family(child)), agent]

    def _depth(self, agent: Agent) -> int:
        return 1 + self._depth(self._store.agents.get(agent.parent)) if agent.parent else 0
