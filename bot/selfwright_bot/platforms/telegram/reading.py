"""What has been read of one message so far, and how its text and its files are read.

All reading is of Telegram's own JSON. The library's classes lag behind the Bot API, and refuse a
whole message for one field that they don't expect.
"""

import logging
import mimetypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Attachment

log = logging.getLogger(__name__)

PLATFORM = "telegram"

_SPOKEN = {"voice": "voice.ogg", "voice_note": "voice.ogg", "video_note": "video.mp4"}
_BACKTICKS = re.compile("`+")


@dataclass(frozen=True)
class Me:
    id: int
    username: str

    def is_named(self, name: str) -> bool:
        return name.removeprefix("@").lower() == self.username.lower()


@dataclass
class Reading:
    me: Me | None  # Given if a mention of the bot calls it, and is left out of the text.
    text: str = ""
    mentions_me: bool = False
    files: dict[str, Attachment] = field(default_factory=dict)  # By their lasting ids.
    unread: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, kind: str) -> Iterator[None]:
        """One part in a shape that we don't know does not cost the others."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            log.warning("Could not read the %s of a Telegram message: %r", in_words(kind), error)
            self.unread.append(f"a damaged part ({in_words(kind)})")

    def calls_me(self, name: str = "", user: Json | None = None) -> bool:
        found = bool(self.me and (user["id"] == self.me.id if user else self.me.is_named(name)))
        self.mentions_me |= found
        return found

    def attach(self, kind: str, file: Json | list[Json]) -> str:
        """Returns the file's name. A list holds the sizes of a photo."""
        if isinstance(file, list):
            file, name = max(file, key=lambda size: size["width"] * size["height"]), "photo.jpg"
        elif kind == "sticker":
            form = "webm" if file.get("is_video") else "tgs" if file.get("is_animated") else "webp"
            name = f"sticker.{form}"
        else:
            mime_type = file.get("mime_type") or ("video/mp4" if kind == "live_photo" else "")
            suffix = mimetypes.guess_extension(mime_type) or ""
            name = str(file.get("file_name") or _SPOKEN.get(kind, kind + suffix))
        ref = str(file["file_id"])
        attachment = Attachment(name, ref, is_voice=kind in _SPOKEN)
        return self.files.setdefault(str(file.get("file_unique_id", ref)), attachment).name

    def words(self, holder: Json, key: str, entities: str = "", *, marked: bool = True) -> str:
        """A text, with what its entities hide. If `marked`, also with code, quotes and the like."""
        raw = (holder.get(key) or "").encode("utf-16-le")
        # Where, in which order among others there, what is put in, and where the text goes on.
        changes: list[tuple[int, int, str, int]] = []
        with self.attempt("formatting"):
            for index, entity in enumerate(holder.get(entities or f"{key}_entities") or (), 1):
                start = max(2 * int(entity["offset"]), 0)
                end = min(start + 2 * int(entity["length"]), len(raw))
                if start >= end:
                    continue
                inside = raw[start:end].decode("utf-16-le", "replace")
                if self._is_mention_of_me(entity, inside):
                    extras = (" ",) if start else (",", ":")
                    while raw[end : end + 2].decode("utf-16-le", "replace") in extras:
                        end += 2
                    changes.append((start, index, "", end))
                elif marked or entity.get("url"):
                    before, after = _marks(entity, inside, whole=end - start == len(raw))
                    changes += [(start, index, before, start), (end, -index, after, end)]
        pieces, at = [], 0
        for where, _, put, resume in sorted(changes):
            pieces += [raw[at:where], put.encode("utf-16-le")]
            at = max(at, resume)
        return b"".join([*pieces, raw[at:]]).decode("utf-16-le", "replace").strip()

    def _is_mention_of_me(self, entity: Json, inside: str) -> bool:
        is_mention = entity["type"] in ("mention", "text_mention")
        return is_mention and self.calls_me(inside, entity.get("user"))


def _marks(entity: Json, inside: str, whole: bool) -> tuple[str, str]:
    """What goes before and after an entity. The apps take away the Markdown that was typed."""
    match entity["type"]:
        case "text_link":
            return "", f" ({entity['url']})"
        case "text_mention":
            return "", f" ({PLATFORM}:{entity['user']['id']})"
        case "date_time":
            return "", f" ({moment(entity['unix_time'])})"
        case "strikethrough":
            return "~~", "~~"
        case "code" if not whole:  # A pairing code may be pasted with its formatting.
            return fence(inside, 1), fence(inside, 1)
        case "pre" if not whole or "\n" in inside:
            return f"\n{fence(inside)}{entity.get('language', '')}\n", f"\n{fence(inside)}\n"
        case "blockquote" | "expandable_blockquote":
            return "“", "”"
    return "", ""


def fence(code: str, least: int = 3) -> str:
    return "`" * max([least, *(len(run) + 1 for run in _BACKTICKS.findall(code))])


def moment(unix_time: int) -> str:
    return f"{datetime.fromtimestamp(min(unix_time, 2**37), UTC):%Y-%m-%d %H:%M} UTC"


def in_words(key: object) -> str:
    return str(key)[:40].replace("_", " ")


def joined(separator: str, *pieces: object) -> str:
    return separator.join(str(each) for each in pieces if each)


def name_of(who: Json) -> str:
    """Of a user or a chat."""
    name = who.get("title") or joined(" ", who.get("first_name"), who.get("last_name"))
    return str(name or who.get("username") or "")


def spot(location: Json) -> str:
    return f"latitude {location['latitude']}, longitude {location['longitude']}"


def target(button: Json) -> str:
    """Where a button leads, or what it copies."""
    inner = button.get("web_app") or button.get("login_url") or button.get("copy_text") or {}
    return str(button.get("url") or inner.get("url") or inner.get("text") or "")
