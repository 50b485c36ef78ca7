"""Slack's events as `Message`s."""

import re
from enum import Enum

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Message, Person, Place
from selfwright_bot.platforms.slack.blocks import kind_of
from selfwright_bot.platforms.slack.content import content_of, without_previews
from selfwright_bot.platforms.slack.markup import as_dict, first, plain

LONG_PART = 3000  # Slack's editor cuts a paste into parts of up to 4,000 characters.

_WRITTEN = {"", "file_share", "thread_broadcast", "reply_broadcast", "me_message"}
_HOUSEKEEPING = re.compile(
    r"(channel|group|bot|sh_room)_\w+|(un)?pinned_item|message_(deleted|replied)|tombstone"
    r"|reminder_add|assistant_app_thread|ekm_access_denied|joiner_notification\w*"
    r"|app_conversation_\w+|tabbed_canvas_updated"
)


class Ignored(Enum):
    NO_MESSAGE = "it is not a message"
    HOUSEKEEPING = "it is Slack's own note, such as of someone joining"
    FROM_AN_APP = "an app wrote it"
    NO_EDIT = "Slack changed the message, not its author"
    ELSEWHERE = "it is not for the bot"
    MALFORMED = "it names no sender, channel or time"


def message_from(event: Json, bot_user: str) -> Message | Ignored:
    """This includes a channel's chatter, which may be part of a paste that mentions the bot."""
    if event.get("type") not in ("message", "app_mention"):
        return Ignored.NO_MESSAGE
    changed = event.get("subtype") == "message_changed"
    post = as_dict(event.get("message")) if changed else event
    before = as_dict(event.get("previous_message"))
    subtype, user = kind_of(post, "subtype"), first(post, "user")
    if post.get("bot_id") or user in (bot_user, "USLACKBOT"):
        return Ignored.FROM_AN_APP
    if _HOUSEKEEPING.fullmatch(subtype):
        return Ignored.HOUSEKEEPING
    channel, id = first(event, "channel"), first(post, "ts", "event_ts")
    if not (user and channel and id):
        return Ignored.MALFORMED
    edit = _stamp(post)
    if changed and edit in ("", _stamp(before)):  # A preview, say, or a count of replies.
        if not before or first(post, "text") == first(before, "text"):
            return Ignored.NO_EDIT
        edit = first(event, "ts", "event_ts") or id

    content = content_of(without_previews(post) if edit else post)
    mention = re.compile(rf"<@{re.escape(bot_user)}(?:\|[^<>]*)?>[:,]? ?")
    text, mentions = mention.subn("", content.own)
    text = text.strip()
    private = channel.startswith("D") or event.get("channel_type") == "im"
    addressed = private or mentions > 0
    thread = first(post, "thread_ts")
    if edit and not (addressed or thread or mention.search(first(before, "text"))):
        return Ignored.ELSEWHERE
    if thread in ("", id):  # A post that has replies is given its own id as its thread.
        thread = "" if private else id

    unread = content.unread
    if subtype not in _WRITTEN:
        unread += (f'a message of the kind "{subtype}"',)
    elif not (text or mentions or content.quoted or content.files or unread):
        unread = ("a message of an unknown kind",)
    return Message(
        place=Place("slack", channel, thread),
        id=id,
        sender=Person(f"slack:{user}", user),
        text=plain(text, ids=text.startswith(("!", "/"))),
        private=private,
        addressed=addressed,
        private_channel=False if private else _is_private_channel(event),
        attachments=content.files,
        more_coming=len(first(post, "text")) >= LONG_PART and not edit,
        partial=event["type"] == "app_mention",  # It may lack its twin's files and attachments.
        edit=edit,
        unread=unread,
        quote=plain(content.quoted),
    )


def stop_from(event: Json) -> Message:
    """A thread's stop button stands for !stop."""
    channel, user = event["channel"], event["user"]
    return Message(
        place=Place("slack", channel, event["thread_ts"]),
        id=event["event_ts"],
        sender=Person(f"slack:{user}", user),
        text="/stop",
        private=channel.startswith("D"),
        private_channel=False if channel.startswith("D") else None,
    )


def _stamp(post: Json) -> str:
    return first(as_dict(post.get("edited")), "ts")


def _is_private_channel(event: Json) -> bool | None:
    """A mention's event does not say, and an id that starts with C can be either."""
    kind = first(event, "channel_type")
    return kind != "channel" if kind else None
