"""A long paste, which Slack's editor posts as several messages."""

import re
import time
from dataclasses import dataclass, replace

from selfwright_bot.domain.chat import Message

GAP = 2.0  # Seconds between two parts, at most.
MOST_PARTS = 30
_KEPT_SECONDS = 60  # A busy bot may read two parts much further apart than they were posted.

_COMMAND = re.compile(r"[!/]\w+( .{0,100})?")  # Such as a !stop, which must not pass for a part.


@dataclass
class _Paste:
    parts: dict[str, Message]  # By id.
    until: float = 0


class LongPastes:
    """In a channel each part would start a thread of its own, and only one has the mention."""

    def __init__(self) -> None:
        self._recent: dict[tuple[str, str, str], _Paste] = {}

    def heard(self, message: Message) -> list[Message]:
        """What the bot is to hear, now that this has come: nothing, if it is chatter."""
        if message.edit:
            return [message]
        now = time.monotonic()
        self._recent = {key: each for key, each in self._recent.items() if each.until > now}
        in_channel = message.place.thread == message.id
        key = message.sender.id, message.place.chat, "" if in_channel else message.place.thread
        paste = self._recent.get(key)
        if not (paste and _belongs(message, paste)):
            paste = _Paste({})
        if paste.parts or message.more_coming:
            self._recent[key], paste.until = paste, now + _KEPT_SECONDS

        # Those that were taken for chatter are heard after all, if a later part has the mention.
        unheard = in_channel and not any(part.addressed for part in paste.parts.values())
        paste.parts[message.id] = message
        parts = list(paste.parts.values())
        addressed = any(part.addressed for part in parts)
        if in_channel and not addressed:
            return []
        start = parts[0]
        return [
            replace(part, place=start.place, addressed=addressed, continues=part is not start)
            for part in (parts if unheard else [message])
        ]


def _belongs(message: Message, paste: _Paste) -> bool:
    if message.id in paste.parts:  # Its twin.
        return True
    if _COMMAND.fullmatch(message.text):
        return False
    last = paste.parts[max(paste.parts)]
    try:
        # Slack's own times, since after an outage everything arrives at once.
        follows = 0 < float(message.id) - float(last.id) <= GAP
    except ValueError:
        return False
    return follows and last.more_coming and len(paste.parts) < MOST_PARTS
