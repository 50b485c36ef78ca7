"""The one record that a feature hands to `app`."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from selfwright_bot.base.types import Json
from selfwright_bot.domain.agents import Conversation
from selfwright_bot.domain.chat import Message, Person, Tap
from selfwright_bot.domain.events import Event
from selfwright_bot.domain.tools import BotTool


@dataclass(frozen=True)
class Invocation:
    """Someone's use of a command."""

    message: Message
    conversation: Conversation
    words: list[str]
    by_admin: bool


@dataclass(frozen=True)
class Command:
    name: str
    help: str  # Without one, it is in no menu.
    # Returns the answer, if there is one. May raise `Refused`. It runs in the transaction that
    # takes its message, unless it is asynchronous.
    run: Callable[[Invocation], str | Awaitable[str]]
    admins_only: bool = False


@dataclass(frozen=True)
class CardKind:
    name: str  # The id of each of its cards starts with this and a colon.
    vet: Callable[[Tap], None]  # Raises `Refused` unless the tap would count.
    decide: Callable[[Tap], str]  # Returns a line for the person who tapped.
    # Takes a reason that follows a rejection, and tells whether it had a use for it.
    add_reason: Callable[[Tap], bool] = lambda tap: False
    choices: tuple[str, ...] = ()  # The names of those that its cards may have.
    admins_only: bool = True  # If not, `vet` and `add_reason` must check who taps.


@dataclass(frozen=True, kw_only=True)
class Feature:
    tools: Sequence[BotTool[Any]] = ()
    commands: Sequence[Command] = ()
    cards: Sequence[CardKind] = ()
    # For /pending: a line for each thing that waits for a person and has no card.
    pending: Sequence[Callable[[Person], Iterable[str]]] = ()
    listeners: Mapping[type[Event], Callable[[Any], None]] = field(default_factory=dict)
    # What the command line can ask of a running bot, by name.
    controls: Mapping[str, Callable[..., Awaitable[Json]]] = field(default_factory=dict)
    # Each compares the store with what is under way, and starts what is missing.
    reconcile: Sequence[Callable[[], None]] = ()
    prune: Sequence[Callable[[], None]] = ()  # Each removes what is no longer needed, hourly.
