"""A host that an admin has opened to an agent."""

from typing import Self
from urllib.parse import urlsplit

from selfwright_bot.errors import Refused
from selfwright_bot.proxy.guard import PORTS, Endpoint
from selfwright_workers.revision import Frozen

_PRIVATE = " (private)"


class Host(Frozen):
    name: str  # "host:port", or "host" for all of its ports.
    # Part of what is approved, so that a public name can't be pointed inwards afterwards.
    private: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """From a host or a URL, into the one ASCII spelling that the proxy goes by."""
        text = text.strip()
        try:
            if "://" in text:
                return cls(name=str(Endpoint.of(urlsplit(text))))
            text = text.removesuffix("/")
            if text.count(":") > 1 and "[" not in text:
                text = f"[{text}]"
            name = str(Endpoint.parse(text, PORTS["https"]))
        except ValueError:
            raise Refused(
                f"{text[:80]!r} is not a host. Give one name or address, with no wildcard or "
                "path, and a port if one will do: wiki.example.com:443."
            ) from None
        return cls(name=name if _has_port(text) else name.rpartition(":")[0])

    @classmethod
    def read(cls, stored: str) -> Self:
        return cls(name=stored.removesuffix(_PRIVATE), private=stored.endswith(_PRIVATE))

    @property
    def stored(self) -> str:
        """As a revision holds it."""
        return self.name + _PRIVATE * self.private

    @property
    def key(self) -> str:
        return f"host {self.name}"

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint.parse(self.name, PORTS["https"])

    @property
    def has_port(self) -> bool:
        return _has_port(self.name)


def _has_port(authority: str) -> bool:
    return ":" in authority.rpartition("]")[2]
