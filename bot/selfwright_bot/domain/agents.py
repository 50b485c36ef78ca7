"""An agent, and the conversations that it has."""

from dataclasses import dataclass
from typing import Literal

from selfwright_bot.domain.chat import Message, Place
from selfwright_workers.revision import Revision

MAIN = "main"
AgentRole = Literal["main", "specialist", "builder"]


@dataclass(frozen=True)
class Agent:
    id: str
    name: str
    role: AgentRole
    parent: str | None
    retired: bool
    revision: int  # The live one.
    generation: int
    boot: str | None  # What its container should have been started as. None while it is stopped.

    @property
    def owner(self) -> str:
        """Whose environment it runs in. A builder has none of its own."""
        return self.parent if self.parent and self.role == "builder" else self.id

    @property
    def runs_live(self) -> bool:
        return bool(self.boot and self.boot.startswith(f"{self.revision}."))

    def share_of(self, revision: Revision) -> Revision:
        """A builder gets its parent's source and packages, and never its servers or hosts."""
        bare = revision.model_copy(update={"servers": (), "hosts": ()})
        return bare if self.role == "builder" else revision


@dataclass(frozen=True)
class Conversation:
    id: int
    agent: str
    place: Place
    private: bool
    origin: int | None  # The other agent's conversation that opened it, if no person did.
    root: str  # With an origin: the key of the post under which it reports.
    interruptions: int  # How often a crash has cut the open turn short.
    fresh: bool  # The model has not been asked in it yet.
    cause: Message | None  # While a turn is open: the person's message that led to it.
