"""What passes between a chat adapter and the bot. No platform's own types go further than this."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

APPROVE_OR_REJECT = ("Approve", "Reject")
MY_FAULT = "Something went wrong on my side. It is in the log."

Receipt = Literal["queued", "seen"]  # What a reaction to someone's message tells them.


@dataclass(frozen=True)
class Place:
    """Where a conversation happens."""

    platform: str
    chat: str
    thread: str = ""
    under: str = ""  # Only for a send: hang it below this message, as its thread or as a reply.

    @property
    def whole_chat(self) -> "Place":
        return Place(self.platform, self.chat)


@dataclass(frozen=True)
class Person:
    id: str  # Platform and id, such as "telegram:1". Only this decides what someone may do.
    name: str

    def __str__(self) -> str:
        return f"{self.name} ({self.id})"


NOBODY = Person("selfwright:nobody", "Someone unknown")


@dataclass(frozen=True)
class Attachment:
    name: str  # As the sender gave it, so not safe as a path.
    ref: str  # All that the adapter needs to download it, also after a restart.
    is_voice: bool = False  # Spoken in place of a message, unlike a song or a meeting's recording.


@dataclass(frozen=True)
class ScheduleRun:
    """One run of a schedule."""

    schedule: int
    due: float
    due_in_words: str
    in_team_space: bool = False  # It was set there, and may need the files there.
    failures: int = 0  # Earlier tries, which an outage of the model ended.


@dataclass(frozen=True)
class Message:
    place: Place
    id: str  # Unique in its chat, and the same when the platform delivers it again.
    sender: Person
    text: str  # Without the mention of the bot. A command starts with "/" or "!".
    private: bool  # A direct message.
    # False for a post in a thread that names nobody: it counts only if the bot is in that thread.
    addressed: bool = True
    private_channel: bool | None = False  # None if the platform did not say.
    attachments: tuple[Attachment, ...] = ()
    # One act of a person can arrive as several messages, which make one turn.
    more_coming: bool = False  # A further part may follow, as in an album or a long paste.
    continues: bool = False  # It goes with the sender's message of a moment ago, as a forward does.
    partial: bool = False  # A fuller copy, with the same id, is probably on its way.
    edit: str = ""  # Set if this corrects the message with that id. Each edit has its own value.
    unread: tuple[str, ...] = ()  # What it holds that we can't read, such as "a story".
    reply_to: str = ""  # The id of the message that this one answers.
    quote: str = ""  # That message's author and text.
    link: str = ""  # Opens this message, where the platform has such links.
    # Its group's title, where the platform tells it.
    chat_name: str = field(default="", compare=False)
    time_zone: str = ""  # The sender's, where the platform tells it.
    run: ScheduleRun | None = None  # Set if nobody wrote it: it stands in for a schedule's owner.

    @property
    def key(self) -> str:
        return f"{self.place.platform}:{self.place.chat}:{self.id}"

    @property
    def joins(self) -> bool:
        """Whether it belongs in the turn of its sender's last message, if there is still time."""
        return self.continues or bool(self.edit)

    @property
    def private_to(self) -> str | None:
        """Its audience if that is private, and otherwise "". None if that is not known."""
        if self.private_channel is None:
            return None
        is_private = self.private_channel or (self.private and self.place.platform != "terminal")
        return self.audience if is_private else ""

    @property
    def public_link(self) -> str:
        """For a card or a notice, whose readers have no business in a private chat."""
        return self.link if self.private_to == "" else ""

    @property
    def audience(self) -> str:
        """What an agent can be bound to: someone's direct messages, or a channel."""
        return self.sender.id if self.private else f"{self.place.platform}:{self.place.chat}"

    def without_words(self) -> "Message":
        """Who wrote it, and where. A stored copy of this has nothing to purge."""
        return replace(self, text="", quote="", attachments=())


@dataclass(frozen=True)
class History:
    """A thread before the message that brought the bot into it."""

    lines: tuple[str, ...] = ()  # Each "author: text".
    attachments: tuple[Attachment, ...] = ()  # Oldest first.


@dataclass(frozen=True)
class Tap:
    """Someone's answer to a card."""

    sender: Person
    card: str
    approve: bool  # False for a choice.
    reason: str = ""  # Or the words that a choice asks for.
    choice: str = ""  # The name of one of the card's choices, if the tap was on that.
    # Values by name, if it submits the form for a card's secrets. They are for the vault alone.
    secrets: Mapping[str, str] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Reply:
    """Markdown from a model. It must not ping anyone, or pass for a card."""

    markdown: str
    done: bool = True  # False while more is on its way.
    answering: str = ""  # The id of the message that it answers.
    asker: str = ""  # The id of the person who waits for it.
    interim: bool = False  # Said on the way to an answer, so it is not worth a notification.
    kind: Literal["reply"] = "reply"


@dataclass(frozen=True)
class Notice:
    """Plain text from the bot itself: a command's answer, an error, what is being done."""

    text: str
    done: bool = True  # False while it shows progress, and will be rewritten.
    kind: Literal["notice"] = "notice"


@dataclass(frozen=True)
class Choice:
    """A further button of a card."""

    name: str  # At most 12 letters from a to z. In the terminal it is the command.
    label: str
    asks: str = ""  # What to write with it, if anything. Slack opens a form with this label.


@dataclass(frozen=True)
class Card:
    """A question, mostly for admins. All of it is plain text, and none of it may be cut off."""

    id: str  # At most 40 ASCII characters.
    title: str
    facts: tuple[tuple[str, str], ...]  # Label and value, such as who asked and why.
    details: str  # Exactly what changes, for a fixed-width font. Only this can be long.
    status: str
    open: bool  # Whether it has its buttons.
    link: str = ""  # To the message that led to it.
    buttons: tuple[str, ...] = APPROVE_OR_REJECT  # One or two words. A tap on the first approves.
    choices: tuple[Choice, ...] = ()  # They follow the buttons.
    secrets: tuple[str, ...] = ()  # The names of those that it asks for. Slack has a form for them.
    asked_by: tuple[str, ...] = ()  # The ids of those who wait for its answer.
    for_admins: bool = True  # If not, it never leaves the conversation that it was put in.
    diff: str = ""  # The details once more, as a patch, if they are of source.
    # What was found after its answer. The details stay as they were, since a file can't be edited.
    afterwards: str = ""
    kind: Literal["card"] = "card"


@dataclass(frozen=True)
class File:
    name: str
    path: str  # The bot's own copy. Without one, `text` is the content.
    caption: str = ""
    text: str = ""
    kind: Literal["file"] = "file"


Post = Reply | Notice | Card | File
