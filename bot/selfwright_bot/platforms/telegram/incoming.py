"""Telegram's messages and button presses as the bot's events."""

import re
from collections.abc import Collection
from dataclasses import replace

from telegram.constants import ChatID

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Message, Person, Place, Tap
from selfwright_bot.platforms.telegram.acts import Acts
from selfwright_bot.platforms.telegram.content import author, is_service, read
from selfwright_bot.platforms.telegram.reading import PLATFORM, Me, Reading, joined, name_of

_ANONYMOUS = f"{PLATFORM}:anonymous"
_SHARED_ACCOUNTS = (ChatID.ANONYMOUS_ADMIN, ChatID.FAKE_CHANNEL, ChatID.SERVICE_CHAT)
_COMMAND = re.compile(r"(?P<name>/\w+|![A-Za-z]\w*)(?:@(?P<bot>\w+))?(?=\s|$)", re.ASCII)
_TYPED = re.compile(".{1,80}")  # One short line, unlike the rest of a paste.
# A reaction can arrive as an edit. The bot finds that nothing changed, while it knows the message.
_OLDEST_EDIT = 6 * 24 * 3600


class Translator:
    def __init__(self, me: Me, commands: Collection[str]) -> None:
        self._me = me
        self._commands = commands
        self._acts = Acts()

    def messages(self, source: Json, edit: str = "") -> list[Message]:
        """What the bot should hear now that this has arrived."""
        sender = _sender(source)
        if sender is None or is_service(source) or (edit and not _is_correction(source)):
            return []
        content, addressed = self.content(source)
        place, private = place_of(source), is_private(source)
        answered = _answered(source)
        writer = answered and answered.get("from")
        answers_me = isinstance(writer, dict) and writer.get("id") == self._me.id
        quoted = _quoted(source, answered)
        # "What is this?" under somebody's photo is a question about that photo.
        files = content.files | ({} if answers_me else quoted.files)
        unread = content.unread + [f"{each} in the message it answers" for each in quoted.unread]
        message = Message(
            place=place,
            id=str(source["message_id"]),
            sender=sender,
            text=content.text,
            private=private,
            edit=edit,
            unread=tuple(dict.fromkeys(unread)),
            reply_to=str(answered.get("message_id", "")) if answered else "",
            quote=quoted.text,
            link=_link(place, source["message_id"]),
            chat_name=str(source["chat"].get("title", ""))[:128],
        )
        command = _COMMAND.match(content.text)
        if answers_me and not (command and command["bot"]):
            addressed = True
        if private and not (message.text or files or unread):
            message = replace(message, text=f"@{self._me.username}")  # That was all of it.
        is_command = bool(command and self._is_mine(command) and _TYPED.fullmatch(content.text))
        return self._acts.heard(source, message, files, addressed or private, is_command)

    def content(self, source: Json) -> tuple[Reading, bool]:
        """What a message holds, and whether that calls the bot."""
        if "forward_origin" in source:
            # Someone else's words neither call the bot nor count as this sender's command.
            content = read(source)
            if content.text or content.files:
                content.text = joined("\n", _forwarded(content, source), content.text)
            return content, False
        # A command that was copied from a code span is still one.
        content = read(source, self._me, marked=False)
        if not (command := _COMMAND.match(content.text)):
            content = read(source, self._me)
            return content, content.mentions_me
        if command["bot"]:
            addressed = self._me.is_named(command["bot"])
        else:  # "!important" is for nobody, and "/roll" is for some other bot.
            addressed = content.mentions_me or self._is_mine(command)
        if addressed:
            content.text = command["name"] + content.text[command.end() :]
        return content, addressed

    def _is_mine(self, command: re.Match[str]) -> bool:
        return command["name"][1:].lower() in self._commands


def tap(query: Json) -> Tap | None:
    """A client can send any data, whatever the buttons were."""
    answer, _, card = query.get("data", "").partition(":")
    if card and re.fullmatch(r"\+[a-z]{1,12}", answer):
        return Tap(_person(query["from"]), card, approve=False, choice=answer[1:])
    if answer not in ("approve", "reject") or not card:
        return None
    return Tap(_person(query["from"]), card, approve=answer == "approve")


def stop(stopped: Json) -> Message:
    """A draft's stop button stands for /stop. Only a private chat has drafts."""
    place = place_of(stopped | {"is_topic_message": True})
    return Message(place, f"stop:{stopped['draft_id']}", _person(stopped["chat"]), "/stop", True)


def move(source: Json) -> tuple[Place, Place] | None:
    """A group that becomes a supergroup says so under its old id, and again under its new one."""
    old = source.get("migrate_from_chat_id") or source["chat"]["id"]
    new = source.get("migrate_to_chat_id") or source["chat"]["id"]
    return (Place(PLATFORM, str(old)), Place(PLATFORM, str(new))) if old != new else None


def place_of(source: Json) -> Place:
    thread = source.get("message_thread_id", "") if source.get("is_topic_message") else ""
    return Place(PLATFORM, str(int(source["chat"]["id"])), str(thread and int(thread)))


def is_private(source: Json) -> bool:
    return bool(source["chat"]["type"] == "private")


def _is_correction(source: Json) -> bool:
    """A live location moves, and a poll gains votes, by edits that nobody wrote."""
    age = source.get("edit_date", 0) - source.get("date", 0)
    return age < _OLDEST_EDIT and not source.keys() & {"location", "poll"}


def _person(user: Json) -> Person:
    if user["id"] in _SHARED_ACCOUNTS:
        return Person(_ANONYMOUS, "Anonymous")
    return Person(f"{PLATFORM}:{int(user['id'])}", name_of(user))


def _sender(source: Json) -> Person | None:
    if "sender_chat" in source:
        return Person(_ANONYMOUS, _writer(source))
    user = source["from"]
    return None if user.get("is_bot") and user["id"] not in _SHARED_ACCOUNTS else _person(user)


def _writer(source: Json) -> str:
    return name_of(source.get("sender_chat") or source.get("from") or {}) or "Anonymous"


def _forwarded(content: Reading, source: Json) -> str:
    with content.attempt("origin"):
        return f"Forwarded message from {author(source['forward_origin'])}:"
    return "Forwarded message:"


def _answered(source: Json) -> Json | None:
    """Every message in a topic looks like a reply to the one that opened the topic."""
    answered = source.get("reply_to_message")
    if not isinstance(answered, dict) or "forum_topic_created" in answered:
        return None
    is_root = answered.get("message_id") == source.get("message_thread_id")
    return None if is_root and source.get("is_topic_message") else answered


def _quoted(source: Json, answered: Json | None) -> Reading:
    """What a message answers, here or in another chat. Its text begins with the author."""
    quoted = Reading(None, unread=["a story"] if "reply_to_story" in source else [])
    with quoted.attempt("reply"):
        words = quoted.words(source.get("quote", {}), "text", "entities")
        if other := answered or source.get("external_reply"):
            # Of a text in another chat, Telegram passes on only the words that were chosen.
            content = read(other if answered else {"text": words or "…"} | other)
            quoted.files, quoted.unread = content.files, content.unread
            names = ", ".join(each.name for each in content.files.values())
            words = (answered and (words or _chosen(source, answered))) or content.text or names
            if "forward_origin" in other:
                words = f"{_forwarded(quoted, other)} {words}"
            words = f"{_writer(other) if answered else author(other['origin'])}: {words}"
        quoted.text = words
    return quoted


def _chosen(source: Json, answered: Json) -> str:
    """The one task of a checklist, or option of a poll, that is answered."""
    for field, holder, items, key in (
        ("reply_to_checklist_task_id", "checklist", "tasks", "id"),
        ("reply_to_poll_option_id", "poll", "options", "persistent_id"),
    ):
        for item in answered.get(holder, {}).get(items, ()) if field in source else ():
            if item[key] == source[field]:
                return f"{item['text']}\nThat is from this {read(answered).text}"
    return ""


def _link(place: Place, message_id: int) -> str:
    """Only supergroups have links. Their ids are -100 and ten more digits."""
    if int(place.chat) > -(10**12):
        return ""
    path = [str(-int(place.chat) - 10**12), place.thread, str(message_id)]
    return "https://t.me/c/" + "/".join(filter(None, path))
