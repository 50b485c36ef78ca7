"""Blocks, written out in the markup that a message's `text` has."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from selfwright_bot.base.types import Json
from selfwright_bot.domain.text import clip
from selfwright_bot.platforms.slack.markup import (
    as_dict,
    as_list,
    as_text,
    escaped,
    first,
    link,
    plain,
)

# For one post, so that reading it takes milliseconds. The largest table has about 10,000 nodes.
MOST_NODES, DEEPEST = 20_000, 24
TOO_MUCH = "part of a very large message"

# Where the kinds with no rule of their own keep what they show, in the order of showing.
_SHOWN = """
    title rich_text_title subtitle caption author_name provider_name label text alt_text body
    description subtext connected_identity connected_context status details snippet output fields
    elements child_blocks blocks tasks rows items block sources hero_image element placeholder
    initial_value initial_date initial_time options option_groups hint accessory actions
""".split()  # noqa: SIM905
_ADDRESSES = ("url", "title_url", "video_url", "image_url")
_MAY_BE_EMPTY = {"", "actions", "context", "context_actions", "divider", "icon", "rich_text"}
_TEXTS = {"text", "plain_text", "raw_text", "raw_number", "markdown"}
_MARKS = {"code": "`", "strike": "~", "italic": "_", "bold": "*"}


def kind_of(node: Json, key: str = "type") -> str:
    """Fit to be named in a notice."""
    return clip(" ".join(as_text(node.get(key))[:100].split()), 40)


def joined(lines: Iterable[str]) -> str:
    return "\n".join(line.removesuffix("\n") for line in lines if line)


class BlockReader:
    """Reads the blocks of one post, and notes the files in them and what it can't read."""

    def __init__(self) -> None:
        self.files: list[Json] = []
        self.unread: list[str] = []
        self.labels: dict[str, str] = {}  # Blocks have only the ids of channels and groups.
        self._nodes = 0

    def each(self, nodes: object) -> list[object]:
        """As many of them as the post still has room for."""
        found = as_list(nodes)
        taken = found[: MOST_NODES - self._nodes]
        self._nodes += len(taken)
        if len(taken) < len(found):
            self.unread.append(TOO_MUCH)
        return taken

    def read(self, node: object, depth: int = 0) -> str:
        if depth > DEEPEST:
            self.unread.append(TOO_MUCH)
            return ""
        if isinstance(node, list):
            return joined(self._all(node, depth))
        if not isinstance(node, dict):
            return escaped(as_text(node))
        if (text := self._inline(node)) is not None:
            return _styled(text, as_dict(node.get("style")))
        match as_text(node.get("type")):
            case "rich_text_section":
                return self._run(node, depth)
            case "rich_text_preformatted":
                return f"```{escaped(first(node, 'language'))}\n{self._run(node, depth)}\n```"
            case "rich_text_quote":
                return "&gt; " + self._run(node, depth).rstrip("\n").replace("\n", "\n&gt; ")
            case "rich_text_list":
                return self._list(node, depth)
            case "table" | "data_table":
                caption = self.read(node.get("caption"), depth + 1)
                return joined([caption, self._table(node.get("rows"), depth)])
            case "data_visualization":
                chart = json.dumps(node.get("chart"), ensure_ascii=False)
                return joined([self.read(node.get("title"), depth + 1), escaped(chart)])
        return self._other(node, depth)

    def _all(self, nodes: object, depth: int) -> list[str]:
        return [self.read(node, depth + 1) for node in self.each(nodes)]

    def _run(self, node: Json, depth: int) -> str:
        return "".join(self._all(node.get("elements"), depth))

    def _inline(self, node: Json) -> str | None:
        """None if it is not one of the kinds that hold no others."""
        match as_text(node.get("type")):
            case kind if kind in _TEXTS and not isinstance(node.get("text"), dict | list):
                return escaped(first(node, "text", "value"))
            case "mrkdwn":
                return first(node, "text")
            case "link":
                return link(first(node, "url"), first(node, "text"))
            case "user" | "canvas_user_mention":
                return self._mention("@", first(node, "user_id"))
            case "channel":
                return self._mention("#", first(node, "channel_id"))
            case "usergroup":
                return self._mention("!subteam^", first(node, "usergroup_id"))
            case "broadcast" | "team":
                return self._mention("!", first(node, "range", "team_id"))
            case "emoji":
                tone = first(node, "skin_tone")
                return escaped(f":{first(node, 'name')}:" + (tone and f":skin-tone-{tone}:"))
            case "color":
                return escaped(first(node, "value"))
            case "date":
                return link(first(node, "url"), first(node, "fallback") or _date(node))
            case "file" | "canvas" if file_id := first(node, "file_id"):
                name = first(node, "text", "label")
                self.files.append({"id": file_id, "title": name} | as_dict(node.get("file")))
                return link(first(node, "url"), name)
        return None

    def _mention(self, sign: str, id: str) -> str:
        target = sign + escaped(id)
        return f"<{target}|{self.labels.get(target, '')}>"

    def _list(self, node: Json, depth: int) -> str:
        indent, offset = (_count(node.get(key)) for key in ("indent", "offset"))
        ordered = node.get("style") == "ordered"
        return joined(
            "    " * min(indent, 8) + (f"{number}. " if ordered else "• ") + item
            for number, item in enumerate(self._all(node.get("elements"), depth), offset + 1)
        )

    def _table(self, rows: object, depth: int) -> str:
        table = [[_cell(text) for text in self._all(row, depth)] for row in self.each(rows)]
        if not (width := max(map(len, table), default=0)):
            return ""
        header = table[0] + [""] * (width - len(table[0]))
        lines = (f"| {' | '.join(row)} |" for row in [header, ["---"] * width, *table[1:]])
        return "\n" + joined(lines) + "\n\n"

    def _other(self, node: Json, depth: int) -> str:
        if stored := as_dict(node.get("slack_file")):
            self.files.append({"url_private": stored.get("url"), "title": "image"} | stored)
        shown = self._all([node[key] for key in _SHOWN if key in node], depth)
        addresses = [link(url) for key in _ADDRESSES if (url := first(node, key))]
        text = joined(dict.fromkeys(shown)) or self.read(node.get("fallback"), depth + 1)
        text = " ".join(filter(None, [text, *dict.fromkeys(addresses)]))
        kind = kind_of(node)
        if kind in ("image", "video"):
            return f"[{kind}: {text}]"
        if not (text or kind in _MAY_BE_EMPTY or "action_id" in node):
            self.unread.append(f'a part of the kind "{kind}"')
        return text


def _styled(text: str, style: Json) -> str:
    marks = "".join(mark for name, mark in _MARKS.items() if style.get(name))
    if not (marks and (core := text.strip())):
        return text
    return text.replace(core, marks[::-1] + core + marks, 1)


def _cell(markup: str) -> str:
    return escaped(plain(markup).strip().replace("|", "\\|").replace("\n", "<br>"))


def _count(value: object) -> int:
    return value if type(value) is int and 0 < value < 10**6 else 0


def _date(node: Json) -> str:
    stamp = first(node, "timestamp")
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(float(stamp), UTC).strftime("%Y-%m-%d %H:%M UTC")
    return stamp
