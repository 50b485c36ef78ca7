"""Characters that a model or a program reads, and that a person who reviews the text can't see."""

import re
import unicodedata

_HIDDEN = re.compile(
    "[\0\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2028-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\U0001bca0-\U0001bca3"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_EMOJI = "\u00a9\u00ae\u203c\u2049\u2122-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff"
_JOINING = "\u0620-\u0dff\u0f00-\u109f\u1780-\u17b3\u17b6-\u17ff\u1820-\u18af\ufb50-\ufdff"
_FLAGS = "|".join(  # The only emoji that are written with tags.
    "".join(chr(0xE0000 + ord(letter)) for letter in f"gb{land}\x7f")
    for land in ("eng", "sct", "wls")
)
# One at a time, and only where it changes what is drawn, so that no message can be spelled in them.
_NEEDED = re.compile(
    f"(?<=[{_EMOJI}])(?:\ufe0f?\u200d(?=[{_EMOJI}])|[\ufe0e\ufe0f])"
    f"|(?<=[0-9#*])\ufe0f(?=\u20e3)|(?<=\U0001f3f4)(?:{_FLAGS})"
    f"|(?<=[{_JOINING}])[\u200c\u200d]|(?<=[\u1820-\u18af])[\u180b-\u180f]"
)


def first_hidden(text: str) -> tuple[int, str] | None:
    """Its line and its name. Emoji, and the joiners that Persian or Hindi need, don't count."""
    if not _HIDDEN.search(text) or not (found := _HIDDEN.search(text := _NEEDED.sub("", text))):
        return None
    name = f"U+{ord(found[0]):04X} {unicodedata.name(found[0], '')}".strip()
    return text.count("\n", 0, found.start()) + 1, name
