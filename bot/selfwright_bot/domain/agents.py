"""An agent, its spaces, and the conversations that it has."""

import re
from dataclasses import dataclass
from typing import Literal

from selfwright_bot.domain.chat import Message, Place
from selfwright_workers.revision import Revision

MAIN = "main"
AgentRole = Literal["main", "specialist", "builder"]


def mention(name: str) -> str:
    """An agent in a sentence, by its name or id. People don't know who "main" is."""
    return "the assistant" if name == MAIN else f"the agent {name}"


def title(name: str) -> str:
    """The same, at the start of a sentence."""
    return "T" + mention(name)[1:]


@dataclass(frozen=True)
class Agent:
    id: str
    name: str
    role: AgentRole
    parent: str | None
    retired: bool
    revision: int  # The live one.
    generation: int
    audience: str  # If it was created in a private space, only that one knows of it.
    creator: str = ""  # The id of the person who asked for it, if that is known.
    model: str = ""  # Empty for the operator's default.

    def is_known_to(self, audience: str) -> bool:
        return self.audience in ("", audience)

    @property
    def public_name(self) -> str:
        """For the start of a sentence that is read outside its space."""
        return "A private agent" if self.audience else title(self.name)

    @property
    def owner(self) -> str:
        """Whose environment it runs in. A builder has none of its own."""
        return self.parent if self.parent and self.role == "builder" else self.id

    def share_of(self, revision: Revision) -> Revision:
        """A builder gets its parent's source and packages, and never its servers or hosts."""
        if self.role != "builder":
            return revision
        return revision.model_copy(update={"servers": (), "hosts": (), "instructions": ()})


@dataclass(frozen=True)
class Space:
    """A workspace and a container of one agent, for one audience."""

    agent: str
    audience: str = ""  # A person's id, or a private channel's. Without one, it is the team's.
    server: str = ""  # With one, the container is that isolated server's, and has no workspace.

    @property
    def is_private(self) -> bool:
        return bool(self.audience)

    @property
    def team(self) -> "Space":
        return Space(self.agent)

    @property
    def folder(self) -> str | None:
        return folder_of(self.audience) if self.audience else None


def folder_of(audience: str) -> str:
    return re.sub(r"[^a-z0-9-]", "-", audience.lower())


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
    # Whom it is private to, in either mode: a person, a private channel, or "" if it is public.
    # None for a Slack channel from an older store, until someone writes there.
    audience: str | None
    own_space: bool  # Its audience has a private space. Once set, it stays.

    def space(self, cause: Message | None = None) -> Space:
        """Where its tools run. With a cause: for the turn that this starts."""
        is_private = self.own_space and not (cause and cause.run and cause.run.in_team_space)
        return Space(self.agent, self.audience or "" if is_private else "")
