"""A chat platform as its users see it. One suite drives every platform through this."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from tests.standins.server import StandIn


@dataclass(frozen=True)
class User:
    id: str  # As in settings, such as "telegram:1".
    name: str


@dataclass(frozen=True)
class Room:
    id: str  # As in settings, such as "telegram:-1001".
    thread: str = ""


@dataclass
class Said:
    id: str
    room: Room
    answers_in: Room  # Where the bot should answer: in a Slack channel, the message's thread.


@dataclass
class Shown:
    """One of the bot's messages, as it stands now."""

    id: str
    room: Room
    text: str  # All that a reader sees, without markup.
    buttons: list[str] = field(default_factory=list)
    file: tuple[str, bytes] | None = None
    links: list[str] = field(default_factory=list)
    pings: list[str] = field(default_factory=list)  # Whom the platform would notify for it.
    edits: int = 0
    rang: bool = True  # Whether it came with a notification.
    is_streaming: bool = False  # In the platform's own way.


class ChatStandIn(StandIn, ABC):
    platform: str
    refusals: list[str]  # Calls refused for breaking the platform's rules, rate limits included.
    failed_sends: int  # How many sends and edits were made to fail.

    @property
    @abstractmethod
    def settings(self) -> dict[str, str]:
        """The tokens and the URL, as environment variables."""

    @abstractmethod
    def user(self, name) -> User:
        """A new user, even if the name is taken."""

    @abstractmethod
    def dm(self, user) -> Room: ...

    @abstractmethod
    def channel(self) -> Room: ...

    @abstractmethod
    def thread(self) -> Room:
        """A thread or a topic, in a new channel."""

    @abstractmethod
    def say(self, user, room, text, *, mention=False, files=(), reply_to=None) -> Said:
        """`files` are pairs of name and bytes. It is kept for the bot if that is not connected."""

    @abstractmethod
    def redeliver(self, said) -> None: ...

    @abstractmethod
    def shown(self, room) -> list[Shown]:
        """The bot's messages there, oldest first."""

    @abstractmethod
    def shows_work(self, room) -> bool:
        """Whether the typing sign or a status is up there."""

    @abstractmethod
    def reactions(self, said) -> list[str]:
        """The bot's, as emoji."""

    @abstractmethod
    def press_stop(self, user, room) -> None:
        """The platform's own button, once it is there."""

    @abstractmethod
    def tap(self, user, shown, label, reason="") -> str:
        """Press a button, even one that is gone by now, and return the bot's private answer.

        A reason is given in the platform's own way.
        """

    @abstractmethod
    def fail(self, how, times=1) -> None:
        """Fail the next sends or edits: "rate limit", "outage". Or downloads: "download".

        It replaces what is left of an earlier count of the same kind.
        """

    @abstractmethod
    def remove_bot(self, room) -> None:
        """From now on, posting there fails for good."""

    def sees(self, room, text, timeout=None, *, streaming=False) -> Shown:
        """Wait for one of the bot's messages there to hold this text."""

        def found():
            return [e for e in self.shown(room) if text in e.text and e.is_streaming == streaming]

        return self.wait_for(found, timeout)[0]
