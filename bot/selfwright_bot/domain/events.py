"""What one part of the bot announces, for any feature that listens.

A part is given `publish`, and so never knows the layers above it. Listeners run at once, inside the
publisher's transaction. To find an event's two ends, search for its name.
"""

from collections.abc import Callable
from dataclasses import dataclass

from selfwright_bot.domain.agents import Agent, Conversation
from selfwright_bot.domain.chat import Message, Person


@dataclass(frozen=True)
class MessageQueued:
    conversation: Conversation
    written: Message | None  # None if what is queued is a note.

    @property
    def joins(self) -> bool:
        """Whether it goes with its sender's last message."""
        return bool(self.written and self.written.joins)


@dataclass(frozen=True)
class TurnEnded:
    agent: Agent
    conversation: Conversation
    cause: Message
    said: str  # Its last words.
    trouble: str  # What cut it short, if anything did.
    answered: bool = False  # It has already written back to the agent that asked it.
    outage: bool = False  # The trouble is the model's, and the same turn may work later.


@dataclass(frozen=True)
class ConversationStopped:
    conversation: Conversation


@dataclass(frozen=True)
class AgentKeepsCrashing:
    agent: str
    cause: str


@dataclass(frozen=True)
class ChangesRequested:
    """An admin has sent a builder's draft back from its card."""

    change: int
    by: Person
    words: str
    above: tuple[int, ...]  # The changes that were built on it, and were withdrawn with it.


@dataclass(frozen=True)
class AudienceForgotten:
    audience: str


@dataclass(frozen=True)
class CapChanged:
    """An admin has set another budget for today."""


@dataclass(frozen=True)
class DiskFilled:
    """A write has failed for lack of room."""


Event = (
    MessageQueued
    | TurnEnded
    | ConversationStopped
    | AgentKeepsCrashing
    | ChangesRequested
    | AudienceForgotten
    | CapChanged
    | DiskFilled
)
Publish = Callable[[Event], None]
