"""Telegram's messages and button presses as the bot's events."""

import mimetypes
import re
from collections.abc import Collection
from dataclasses import dataclass, field

import telegram
from telegram.constants import ChatID

from selfwright_bot.domain.chat import Attachment, Message, Person, Place, Tap

PLATFORM = "telegram"

_ANONYMOUS = f"{PLATFORM}:anonymous"
_SHARED_ACCOUNTS = (ChatID.ANONYMOUS_ADMIN, ChatID.FAKE_CHANNEL, ChatID.SERVICE_CHAT)
_COMMAND = re.compile(r"(?P<name>/\w+|![A-Za-z]\w*)(?:@(?P<bot>\w+))?(?=\s|$)", re.ASCII)
_ALBUMS_KEPT = 100


@dataclass
class _Album:
    addressed: bool = False
    passed_over: list[Message] = field(default_factory=list)


class Translator:
    """Remembers recent albums, since only one part of each has the caption that names the bot."""

    def __init__(self, me: telegram.User, commands: Collection[str]) -> None:
        self._me = me
        self._commands = commands
        self._albums: dict[tuple[int, str], _Album] = {}

    def messages(self, source: telegram.Message) -> list[Message]:
        """What the bot should hear now that this has arrived."""
        sender = _sender(source)
        if sender is None or not (_content(source) or _attachments(source)):
            return []
        message, addressed = self._translate(source, sender)
        if not source.media_group_id:
            return [message] if addressed else []
        album = self._albums.setdefault((source.chat_id, source.media_group_id), _Album())
        if len(self._albums) > _ALBUMS_KEPT:
            del self._albums[next(iter(self._albums))]
        if addressed:
            album.addressed = True
            return [message, *album.passed_over]
        if album.addressed:
            return [message]
        album.passed_over.append(message)
        return []

    def _translate(self, source: telegram.Message, sender: Person) -> tuple[Message, bool]:
        private = source.chat.type == telegram.Chat.PRIVATE
        answered = _answered(source)
        answers_me = bool(answered and answered.from_user and answered.from_user == self._me)
        mentions = [each for each, words in _entities(source).items() if self._is_me(each, words)]
        words = _content(source, mentions)
        addressed = answers_me or bool(mentions)
        if source.forward_origin:
            # Someone else's words neither call the bot nor count as this sender's command.
            words, addressed = f"Forwarded message:\n{_content(source)}".strip(), answers_me
        elif command := _COMMAND.match(words):
            if command["bot"]:
                addressed = command["bot"].lower() == (self._me.username or "").lower()
            else:  # "!important" is for nobody, and "/roll" is for some other bot.
                addressed = addressed or command["name"][1:].lower() in self._commands
            if addressed:
                words = command["name"] + words[command.end() :]
        thread = str(source.message_thread_id) if source.is_topic_message else ""
        place = Place(PLATFORM, str(source.chat_id), thread)
        # "What is this?" under somebody's photo is a question about that photo.
        quoted_files = _attachments(answered) if answered and not answers_me else ()
        message = Message(
            place=place,
            id=str(source.message_id),
            sender=sender,
            text=words,
            private=private,
            attachments=_attachments(source) + quoted_files,
            more_coming=bool(source.media_group_id),
            reply_to=str(answered.message_id) if answered else "",
            quote=_quote(source, answered),
            link=_link(place, source.message_id),
        )
        return message, addressed or private

    def _is_me(self, entity: telegram.MessageEntity, words: str) -> bool:
        if entity.type == entity.MENTION:
            return words.lower() == f"@{self._me.username}".lower()
        return entity.user == self._me


def tap(query: telegram.CallbackQuery) -> Tap | None:
    """A client can send any data, whatever the buttons were."""
    answer, _, card = (query.data or "").partition(":")
    if answer not in ("approve", "reject") or not card:
        return None
    return Tap(_person(query.from_user), card, approve=answer == "approve")


def move(source: telegram.Message) -> tuple[Place, Place] | None:
    """A group that becomes a supergroup says so under its old id, and again under its new one."""
    old = source.migrate_from_chat_id or source.chat_id
    new = source.migrate_to_chat_id or source.chat_id
    return (Place(PLATFORM, str(old)), Place(PLATFORM, str(new))) if old != new else None


def _person(user: telegram.User) -> Person:
    if user.id in _SHARED_ACCOUNTS:
        return Person(_ANONYMOUS, "Anonymous")
    return Person(f"{PLATFORM}:{user.id}", user.full_name)


def _sender(source: telegram.Message) -> Person | None:
    if source.sender_chat:
        return Person(_ANONYMOUS, _author(source))
    user = source.from_user
    if user is None or (user.is_bot and user.id not in _SHARED_ACCOUNTS):
        return None
    return _person(user)


def _author(source: telegram.Message) -> str:
    who = source.sender_chat.title if source.sender_chat else None
    return who or (source.from_user.full_name if source.from_user else "Anonymous")


def _answered(source: telegram.Message) -> telegram.Message | None:
    """Every message in a topic looks like a reply to the one that opened the topic."""
    answered = source.reply_to_message
    if answered is None or answered.forum_topic_created:
        return None
    is_root = source.is_topic_message and answered.message_id == source.message_thread_id
    return None if is_root else answered


def _quote(source: telegram.Message, answered: telegram.Message | None) -> str:
    chosen = source.quote.text if source.quote else ""
    if answered is None:
        return chosen
    words = chosen or _content(answered) or ", ".join(each.name for each in _attachments(answered))
    return f"{_author(answered)}: {words}"


def _link(place: Place, message_id: int) -> str:
    """Only supergroups have links. Their ids are -100 and ten more digits."""
    if int(place.chat) > -(10**12):
        return ""
    path = [str(-int(place.chat) - 10**12), place.thread, str(message_id)]
    return "https://t.me/c/" + "/".join(filter(None, path))


def _entities(source: telegram.Message) -> dict[telegram.MessageEntity, str]:
    return source.parse_entities() if source.text else source.parse_caption_entities()


def _content(source: telegram.Message, omit: list[telegram.MessageEntity] | None = None) -> str:
    """The message in words, with the targets of its hidden links. Empty for a service message."""
    if source.venue or source.location:
        spot = source.venue.location if source.venue else source.location
        assert spot
        name = f"{source.venue.title}, {source.venue.address}, " if source.venue else ""
        return f"Location: {name}latitude {spot.latitude}, longitude {spot.longitude}"
    if contact := source.contact:
        name = " ".join(filter(None, (contact.first_name, contact.last_name)))
        return f"Contact: {name}, {contact.phone_number}"
    if poll := source.poll:
        return "\n- ".join([f"Poll: {poll.question}", *(each.text for each in poll.options)])
    if source.sticker:
        return source.sticker.emoji or ""
    raw = (source.text or source.caption or "").encode("utf-16-le", "surrogatepass")
    for entity in sorted(_entities(source), key=lambda each: -(each.offset + each.length)):
        start, end = 2 * entity.offset, 2 * (entity.offset + entity.length)
        if entity.url:
            raw = raw[:end] + f" ({entity.url})".encode("utf-16-le") + raw[end:]
        elif entity in (omit or ()):
            after = raw[end:].decode("utf-16-le", "replace")
            after = after.removeprefix(" ") if start else after.lstrip(",:")
            raw = raw[:start] + after.encode("utf-16-le")
    return raw.decode("utf-16-le", "replace").strip()


def _attachments(source: telegram.Message) -> tuple[Attachment, ...]:
    if source.photo:
        largest = max(source.photo, key=lambda size: size.width * size.height)
        return (Attachment("photo.jpg", largest.file_id),)
    if sticker := source.sticker:
        suffix = "webm" if sticker.is_video else "tgs" if sticker.is_animated else "webp"
        return (Attachment(f"sticker.{suffix}", sticker.file_id),)
    if source.voice:
        return (Attachment("voice.ogg", source.voice.file_id),)
    if source.video_note:
        return (Attachment("video.mp4", source.video_note.file_id),)
    if file := source.document or source.audio or source.video or source.animation:
        unnamed = type(file).__name__.lower() + (
            mimetypes.guess_extension(file.mime_type or "") or ""
        )
        return (Attachment(file.file_name or unnamed, file.file_id),)
    return ()
