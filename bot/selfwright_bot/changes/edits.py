"""A revision seen as a set of entries, and a change as edits to them.

Requests, removals, undo and laying one change on top of another are all `apply` and `between`.
A new kind of change is a new kind of entry here, with its lines on the card.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import assert_never

from selfwright_bot.errors import Refused
from selfwright_bot.vault import secrets_of
from selfwright_workers.revision import Frozen, Package, Revision, Server

Entry = Package | Server


class Edit(Frozen):
    key: str
    before: Entry | None
    after: Entry | None


def entries(revision: Revision) -> dict[str, Entry]:
    held: list[Entry] = [*revision.packages, *revision.servers]
    return {entry.key: entry for entry in held}


def towards(revision: Revision, wanted: Mapping[str, Entry | None]) -> list[Edit]:
    held = entries(revision)
    return [
        Edit(key=key, before=held.get(key), after=entry)
        for key, entry in wanted.items()
        if entry != held.get(key)
    ]


def between(old: Revision, new: Revision) -> list[Edit]:
    return towards(old, dict.fromkeys(entries(old)) | entries(new))


def apply(edits: Iterable[Edit], revision: Revision) -> Revision:
    held: dict[str, Entry | None] = dict(entries(revision))
    for edit in edits:
        if held.get(edit.key) not in (edit.before, edit.after):
            raise Refused(f"Another change has changed {edit.key} in the meantime.")
        held[edit.key] = edit.after
    packages = tuple(entry for entry in held.values() if isinstance(entry, Package))
    servers = tuple(entry for entry in held.values() if isinstance(entry, Server))
    return revision.model_copy(update={"packages": packages, "servers": servers})


def new_servers(edits: Iterable[Edit]) -> list[Server]:
    return [edit.after for edit in edits if isinstance(edit.after, Server)]


def summarize(edits: Sequence[Edit]) -> str:
    """Such as "apt ffmpeg, pip rich"."""
    names = [edit.key if edit.after else f"removal of {edit.key}" for edit in edits]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def describe_installed(revision: Revision) -> list[str]:
    return [_headline(entry) for entry in entries(revision).values()]


def describe(edit: Edit) -> list[str]:
    """Everything that will run. No value can make a line of its own."""
    match edit.before, edit.after:
        case Package() as old, Package() as new:
            extras = f" (now as {new.name})" if new.name != old.name else ""
            return [f"~ {edit.key} {old.version} to {new.version or 'latest'}{extras}"]
        case old, None if old:
            return [f"- {_headline(old)}"]
        case old, new if new:
            replaces = ["  replaces:", *(f"  {line}" for line in _details(old))] if old else []
            return [f"{'~' if old else '+'} {_headline(new)}", *_details(new), *replaces]
    return []


def _headline(entry: Entry) -> str:
    match entry:
        case Package():
            return f"{entry.manager} {entry.name} {entry.version or ''}".strip()
        case Server():
            return f"MCP server {entry.name}"
        case _:
            assert_never(entry)


def _details(entry: Entry) -> list[str]:
    if not isinstance(entry, Server):
        return []
    lines = [f"url: {_quoted(entry.url)}" if entry.url else f"command: {_quoted(entry.command)}"]
    lines += [f"argument: {_quoted(argument)}" for argument in entry.args]
    lines += [f"env: {name}={_quoted(value)}" for name, value in entry.env.items()]
    lines += [f"header: {name}: {_quoted(value)}" for name, value in entry.headers.items()]
    if entry.package:
        lines.append(
            f"runs: {_headline(entry.package)}, with {len(entry.dependencies)} more packages"
        )
    if secrets := ", ".join(secrets_of(entry)):
        reach = "sent to that URL alone" if entry.url else "readable inside the agent's container"
        lines.append(f"secrets: {secrets}, {reach}")
    return [f"  {line}" for line in lines]


def _quoted(text: str | None) -> str:
    """Plain where that is unambiguous. Otherwise as JSON, which shows every character."""
    plain = text and text.isascii() and text.isprintable() and text == text.strip(' "')
    return text if text and plain else json.dumps(text)
