"""The seam between the bot and a chat platform. Adapters translate, and decide nothing."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Protocol, TypeVar

from selfwright_bot.domain.chat import Attachment, Card, History, Message, Place, Post, Receipt, Tap

TOOL_MARK = "⚙ "  # Starts a notice that names the agent's current call.

# One message's worth of a post, in the adapter's own form. Its repr shows all of its content.
Part = TypeVar("Part")


class TryLater(Exception):
    """A rate limit or an outage. `seconds` is the wait that the platform asked for, if it did."""

    def __init__(self, cause: str, seconds: float | None = None) -> None:
        super().__init__(cause)
        self.seconds = seconds


class Undeliverable(Exception):
    """Trying again won't help. The message says why, in words for an admin or a user."""


class Receiver(Protocol):
    """The bot, as an adapter sees it. What a call hands over is stored by the time it returns."""

    def message(self, message: Message) -> None:
        """Acknowledge to the platform only after this. A repeated message is ignored."""

    def command(self, message: Message) -> str | Awaitable[str]:
        """One that was given outside the chat, as in a menu. The answer is for its sender alone."""

    def tap(self, tap: Tap) -> str:
        """Returns a line to show to the sender alone."""

    def refusal(self, tap: Tap) -> str | None:
        """Why this tap would not count, if so. Ask before making someone type a reason."""

    def chat_moved(self, old: Place, new: Place) -> None:
        """The platform gave a chat a new id."""

    def open_cards(self, place: Place) -> list[Card]:
        """The cards there that still wait for an answer, oldest first."""

    async def settled(self) -> None:
        """Wait until no turn, build or delivery is under way."""


class Adapter(Protocol[Part]):
    """Calls that reach the platform raise `TryLater` or `Undeliverable`, and nothing else."""

    platform: str

    @property
    def outage(self) -> str | None:
        """Why no messages are coming in, while that is so."""

    @property
    def name(self) -> str:
        """How people address the bot there. Known once it is connected."""

    @property
    def account(self) -> str:
        """The bot's own id there, once it is connected. Message ids hold for one account only."""

    @property
    def posts_progress(self) -> bool:
        """False where a line with the agent's current call would ring a phone for nothing."""

    async def connect(self) -> None:
        """Check the credentials, and raise `CannotStart` naming the setting that is wrong."""

    async def set_commands(self, commands: Mapping[str, str], for_admins: Collection[str]) -> None:
        """The bot's commands, each with its help. This comes before all but `connect`."""

    async def set_menu(self, person_id: str, chat: Place | None, *, is_admin: bool) -> None:
        """Offer the admins' commands to someone, or no longer: in that chat, or else their DM."""

    async def listen(self, receiver: Receiver) -> None:
        """Pass on what arrives, through outages, until cancelled. Returning ends the bot."""

    async def close(self) -> None: ...

    def pace(self, place: Place) -> float:
        """Seconds between messages that the chat bears for good, with bursts of three."""

    @property
    def render(self) -> Callable[[Post], Sequence[Part]]:
        """Splits a post into messages, losing nothing. A card's buttons are on its last part.

        A post can change. It is then rendered again, and the parts that differ are edited.
        A long one is rendered in another process, so the function and its parts must pickle.
        """

    async def send(self, place: Place, part: Part) -> str:
        """Returns the new message's id."""

    async def edit(self, place: Place, message_id: str, part: Part) -> str | None:
        """Returns the id of what replaces a draft. If it is `Undeliverable`, it is sent anew."""

    async def delete(self, place: Place, message_id: str) -> None: ...

    async def typing(self, place: Place) -> None:
        """Show for a few seconds that the agent is at work. `Undeliverable` if nothing can."""

    def end_typing(self, place: Place) -> None:
        """Take that sign down, if it would not soon go by itself."""

    async def react(self, message: Message, receipt: Receipt, *, replaces: bool) -> None:
        """`replaces` if the message has the other receipt."""

    async def download(self, attachment: Attachment) -> bytes: ...

    async def earlier(self, message: Message) -> History:
        """The thread before this message, if the platform can tell."""

    async def describe(self, message: Message) -> Message:
        """Fill in the sender's name and the link, where those take a call to the platform."""

    async def direct(self, person_id: str) -> Place:
        """Where to write to someone privately."""
