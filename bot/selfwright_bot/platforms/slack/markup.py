"""Slack's own markup, and values from its JSON, which may be missing or of any type."""

import re

from selfwright_bot.base.types import Json

_MARKUP = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


def as_text(value: object) -> str:
    return str(value) if type(value) in (str, int, float) else ""


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[object]:
    """A single value stands for a list of one."""
    return value if isinstance(value, list) else [value] if value else []


def first(node: Json, *keys: str) -> str:
    """The text under the first of these keys that has any."""
    return next((text for key in keys if (text := as_text(node.get(key)))), "")


def escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def link(url: str, label: str = "") -> str:
    if not url:
        return escaped(label)
    return f"<{escaped(url).replace('|', '%7C')}|{escaped(label)}>"


def labels(markup: str) -> dict[str, str]:
    """The names that it gives to channels and groups, by their ids."""
    return {target: label for target, label in _MARKUP.findall(markup) if len(label) < 100}


def plain(markup: str, *, ids: bool = False) -> str:
    """With `ids`, people and channels are written as in the settings, for commands."""

    def readable(found: re.Match[str]) -> str:
        target, label = found[1], found[2]
        sign, name = target[0], target[1:]
        if sign in "@#":
            return f"slack:{name}" if ids else sign + (label or name)
        if sign == "!":
            return label or f"@{name.removeprefix('subteam^')}"
        # Slack makes a link of whatever looks like an address, such as the package socket.io.
        if label and target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
            return label
        return f"{label} ({target})" if label else target

    text = _MARKUP.sub(readable, markup)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
