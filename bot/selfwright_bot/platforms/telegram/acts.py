"""One act of a person can arrive as several messages: an album, a long paste, or forwards.

In a group only one of them names the bot, so the recent ones are remembered.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Attachment, Message
from selfwright_bot.domain.text import units

# The apps cut a paste at 4,096 units, or at a break in the second half of those.
_MAYBE_CUT = 2000
_SURELY_CUT = 3500
_GAP = 2  # Seconds, by Telegram's clock, which holds for a backlog too.
_MOST_PARTS = 200
_REMEMBERED = 3000


@dataclass
class _Act:
    addressed: bool = False
    parts: dict[str, Message] = field(default_factory=dict)
    files: dict[str, Attachment] = field(default_factory=dict)
    # Of its newest part:
    date: int = 0
    length: int = 0
    forwarded: bool = False
    in_album: bool = False


class Acts:
    def __init__(self) -> None:
        self._acts: dict[Hashable, _Act] = {}  # By message, by album, and each sender's newest.

    def heard(
        self,
        source: Json,
        message: Message,
        files: dict[str, Attachment],
        addressed: bool,
        is_command: bool,
    ) -> list[Message]:
        """What the bot should hear now. The same message can be given again."""
        act = self._acts.get(message.key)
        if act is None:
            act = _Act() if message.edit else self._place(source, message, is_command)
            self._remember(message.key, act)
        first = act.parts.get(message.id, message)
        message = replace(
            message,
            # An edit can give the same file a new reference, which is no change.
            attachments=tuple(act.files.setdefault(*each) for each in files.items()),
            more_coming=first.more_coming and not message.edit,
            continues=first.continues,
            reply_to=first.reply_to,
        )
        act.parts[message.id] = message
        if addressed and not message.private:
            act.addressed = True
            return list(act.parts.values())  # The bot knows which it has had before.
        act.addressed |= addressed
        return [message] if act.addressed else []

    def _place(self, source: Json, message: Message, is_command: bool) -> _Act:
        """Adds a new message to the act that it belongs to."""
        album, date = str(source.get("media_group_id") or ""), int(source.get("date", 0))
        forwarded = "forward_origin" in source
        length = 0 if forwarded else units(str(source.get("text", "")))
        by_sender, by_album = (message.place, message.sender), (message.place, album)
        act = self._acts.get(by_album) or _Act()
        last = self._acts.get(by_sender)
        if not act.parts and last and 0 <= date - last.date <= _GAP:
            pasted = length and last.length >= (_SURELY_CUT if is_command else _MAYBE_CUT)
            next_album = album and last.in_album  # An album has at most ten parts.
            late_comment = last.forwarded and not (last.addressed or is_command)
            if pasted or forwarded or next_album or late_comment:
                act = last
        continues = bool(act.parts)
        # Only the first part may say what it answers, such as a card that asks for a secret.
        reply_to = message.reply_to or next(iter(act.parts.values()), message).reply_to
        if len(act.parts) >= _MOST_PARTS:
            act = _Act(act.addressed)
        act.parts[message.id] = replace(
            message,
            more_coming=bool(album) or forwarded or length >= _MAYBE_CUT,
            continues=continues,
            reply_to=reply_to,
        )
        act.date, act.length, act.forwarded, act.in_album = date, length, forwarded, bool(album)
        self._remember(by_sender, act)
        if album:
            self._remember(by_album, act)
        return act

    def _remember(self, key: Hashable, act: _Act) -> None:
        self._acts.pop(key, None)
        self._acts[key] = act
        if len(self._acts) > _REMEMBERED:
            del self._acts[next(iter(self._acts))]
