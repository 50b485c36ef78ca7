"""Secrets for MCP servers: one private file each. Everywhere else they go by name."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.secrets import REFERENCE

_NAME = r"[A-Za-z_][A-Za-z0-9_]{0,63}"
_OUR_OWN = re.compile(
    r"(ANTHROPIC|SELFWRIGHT)_.*|(TELEGRAM_BOT|SLACK_BOT|SLACK_APP)_TOKEN|REDIS_URL"
)
_SHORTEST_HIDDEN = 4  # Hiding a shorter one would mangle ordinary text, and give it away.
_SHORTEST_LINE = 16  # Of a secret with several lines, such as a key file.


def check_name(name: str) -> None:
    if not re.fullmatch(_NAME, name):
        raise Refused(
            "A secret's name is letters, digits and underscores, such as TRACKER_TOKEN, "
            "and a server names it as ${TRACKER_TOKEN}."
        )
    if _OUR_OWN.fullmatch(name.upper()):
        raise Refused(
            f"{name} is one of Selfwright's own settings, which no server may have. "
            "Give the server a secret of its own, under another name."
        )


class Vault:
    def __init__(self, home: Path) -> None:
        self._folder = home / "secrets"
        # Never forgets: a running server still holds a value that was since replaced or removed.
        self._names_by_spelling: dict[str, str] = {}
        self._tokens: dict[str, list[dict[str, str]]] = {}  # By login, the newest last.

    def names(self) -> list[str]:
        return sorted(
            path.name for path in self._folder.glob("*") if re.fullmatch(_NAME, path.name)
        )

    def set(self, name: str, value: str) -> None:
        path = self._path(name)
        if not value or "\0" in value:
            raise Refused("The value is empty, or is not text. Nothing was changed.")
        self._folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._folder.mkdir(exist_ok=True, mode=0o700)
        descriptor, scratch = tempfile.mkstemp(prefix=".", dir=self._folder)
        with os.fdopen(descriptor, "wb") as file:
            file.write(value.encode())
        Path(scratch).replace(path)

    def remove(self, name: str) -> None:
        if not self._path(name).exists():
            raise Refused(f"There is no secret {name}. `selfwright secret list` shows the names.")
        self._path(name).unlink()

    def unset(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self._path(name).exists()]

    def require(self, names: Iterable[str]) -> None:
        if unset := self.unset(names):
            raise not_set(unset)

    def stamp(self, names: Iterable[str]) -> str:
        """Text that changes whenever one of them is set or removed. It tells nothing of a value."""
        stamps = []
        for name in names:
            with suppress(OSError, Refused):
                status = self._path(name).stat()
                stamps.append(f"{name}:{status.st_ino}:{status.st_mtime_ns}")
        return " ".join(stamps)

    def fill(self, text: str) -> str:
        return REFERENCE.sub(lambda reference: self._value(reference[1]), text)

    def mask(self, login: str, name: str, tokens: Iterable[str]) -> None:
        """Hide a login's tokens too, and those before them, which a running call may echo."""
        long = [token for token in tokens if len(token) >= _SHORTEST_HIDDEN]
        new = {spelling: name for token in long for spelling in _spellings(token)}
        self._tokens[login] = [*self._tokens.get(login, [])[-2:], new]

    def is_masked(self, login: str, token: str) -> bool:
        return any(token in each for each in self._tokens.get(login, []))

    def hide(self, text: str) -> str:
        return self.hider()(text)

    def hide_in_host(self, host: str) -> str:
        """A host's name has been put in lower case, and so has any secret in it."""
        self.hider()
        return _hide({value.lower(): name for value, name in self._names_by_spelling.items()}, host)

    def spellings(self) -> int:
        """How many of its secrets' it knows to hide. It only rises."""
        self.hider()
        return len(self._names_by_spelling)

    def hider(self) -> Callable[[str], str]:
        """Puts each secret's name in the place of its value. Make one for a batch of texts."""
        for name in self.names():
            with suppress(Refused):  # It was removed just now, or no server can have it.
                self._value(name)
        names = {k: v for kept in self._tokens.values() for each in kept for k, v in each.items()}
        return partial(_hide, names | self._names_by_spelling)  # It pickles, for `compute`.

    def _value(self, name: str) -> str:
        try:
            value = self._path(name).read_bytes().decode()
        except FileNotFoundError:
            raise not_set([name]) from None
        except (OSError, UnicodeError):
            raise Refused(
                f"The secret {name} is damaged, or can't be read. Whoever runs Selfwright must "
                f"remove {self._path(name)}, and run `selfwright secret set {name}`."
            ) from None
        if len(value) >= _SHORTEST_HIDDEN:
            self._names_by_spelling |= dict.fromkeys(_spellings(value), name)
        return value

    def _path(self, name: str) -> Path:
        check_name(name)
        return self._folder / name


def _hide(names: dict[str, str], text: str) -> str:
    # Looking for each is many times faster than one pattern, and most texts hold none.
    held = sorted((value for value in names if value in text), key=len, reverse=True)
    if not held:
        return text
    return re.sub("|".join(map(re.escape, held)), lambda found: f"${{{names[found[0]]}}}", text)


def _spellings(value: str) -> list[str]:
    """As programs echo it: as it is, in JSON, in a URL, or a line at a time."""
    in_json = [json.dumps(value, ensure_ascii=ascii)[1:-1] for ascii in (True, False)]
    lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE]
    return [value, *in_json, quote(value), quote(value, safe=""), *lines]


def not_set(names: list[str]) -> Refused:
    commands = " and ".join(f"`selfwright secret set {name}`" for name in names)
    subject = f"secrets {', '.join(names)} are" if names[1:] else f"secret {names[0]} is"
    return Refused(
        f"The {subject} not set. Whoever runs Selfwright must first run {commands}. "
        "A value must never be sent in chat."
    )
