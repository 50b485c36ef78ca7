"""Secrets for MCP servers: one private file each. Everywhere else they go by name."""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from selfwright_bot.errors import Refused
from selfwright_workers.revision import Server

_NAME = r"[A-Za-z_][A-Za-z0-9_]{0,63}"
REFERENCE = re.compile(r"\$\{([^}]*)\}")
_OUR_OWN = re.compile(
    r"(ANTHROPIC|SELFWRIGHT)_.*|(TELEGRAM_BOT|SLACK_BOT|SLACK_APP)_TOKEN|REDIS_URL"
)
_SHORTEST_HIDDEN = 4  # Hiding a shorter one would mangle ordinary text, and give it away.


def secrets_of(server: Server) -> list[str]:
    texts = [server.url or "", *server.args, *server.env.values(), *server.headers.values()]
    return sorted({name for text in texts for name in REFERENCE.findall(text)})


def check_name(name: str) -> None:
    if not re.fullmatch(_NAME, name):
        raise Refused("A secret's name is letters, digits and underscores, such as TRACKER_TOKEN.")
    if _OUR_OWN.fullmatch(name.upper()):
        raise Refused(
            f"{name} is one of Selfwright's own settings, which no server may have. "
            "Give the server a secret of its own, under another name."
        )


class Vault:
    def __init__(self, home: Path) -> None:
        self._folder = home / "secrets"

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

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            self._value(name)

    def fill(self, text: str) -> str:
        return REFERENCE.sub(lambda reference: self._value(reference[1]), text)

    def hide(self, text: str) -> str:
        """Put each secret's name in the place of its value."""
        values = {self._value(name): name for name in self.names()}
        for value in sorted(values, key=len, reverse=True):
            if len(value) >= _SHORTEST_HIDDEN:
                text = text.replace(value, f"${{{values[value]}}}")
        return text

    def _value(self, name: str) -> str:
        try:
            return self._path(name).read_bytes().decode()
        except FileNotFoundError:
            raise Refused(
                f"The secret {name} is not set. Whoever runs Selfwright can enter it with "
                f"`selfwright secret set {name}`. It must never be sent in chat."
            ) from None

    def _path(self, name: str) -> Path:
        check_name(name)
        return self._folder / name
