"""A revision seen as a set of entries, and a change as edits to them.

Requests, removals, undo and laying one change on top of another are all `apply` and `between`.
A new kind of change is a new kind of entry here, with its lines on the card.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import assert_never

from pydantic import ValidationError

from selfwright_bot.changes import diffs
from selfwright_bot.errors import Refused
from selfwright_bot.proxy.hosts import Host
from selfwright_bot.vault import secrets_of
from selfwright_workers.revision import Frozen, Package, Revision, Server

_PRIVATE = "It is private: inside your network, or this machine itself."


class SourceFile(Frozen):
    path: str
    text: str

    @property
    def key(self) -> str:
        return self.path


class Stock(Frozen):
    """Which shipped runner the source is based on."""

    digest: str

    @property
    def key(self) -> str:
        return "runner upgrade"


Entry = Package | Server | Host | SourceFile | Stock


class Edit(Frozen):
    key: str
    before: Entry | None
    after: Entry | None


class Conflict(Refused):
    """An entry is no longer what an edit was made for."""


def additions(revision: Revision) -> dict[str, Entry]:
    """What can be asked for, and removed, by name."""
    held: list[Entry] = [*revision.packages, *revision.servers, *map(Host.read, revision.hosts)]
    return {entry.key: entry for entry in held}


def entries(revision: Revision) -> dict[str, Entry]:
    source: list[Entry] = [Stock(digest=revision.stock)]
    paths = sorted(revision.files, key=lambda path: ("/tests/" in path, path))  # As one reviews.
    source += [SourceFile(path=path, text=revision.files[path]) for path in paths]
    return additions(revision) | {entry.key: entry for entry in source}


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
        held[edit.key] = laid_on(held.get(edit.key), edit)
    kept = held.values()
    try:
        return Revision(
            files={entry.path: entry.text for entry in kept if isinstance(entry, SourceFile)},
            packages=tuple(entry for entry in kept if isinstance(entry, Package)),
            dependencies=revision.dependencies,
            servers=tuple(entry for entry in kept if isinstance(entry, Server)),
            hosts=tuple(entry.stored for entry in kept if isinstance(entry, Host)),
            stock=next(entry.digest for entry in kept if isinstance(entry, Stock)),
        )
    except ValidationError as error:
        raise Conflict(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def laid_on(current: Entry | None, edit: Edit) -> Entry | None:
    """What an entry becomes. Edits to different lines of one file merge."""
    if current in (edit.before, edit.after):
        return edit.after
    if isinstance(current, SourceFile) and edit.before and edit.after:
        base, theirs = texts(edit)
        if (merged := diffs.merge(base, current.text, theirs)) is not None:
            return SourceFile(path=current.path, text=merged)
        raise Conflict(f"Another change has changed the same lines of {edit.key} in the meantime.")
    raise Conflict(f"Another change has changed {edit.key} in the meantime.")


def texts(edit: Edit) -> tuple[str, str]:
    """A file before and after. Empty where there is none."""
    old, new = (e.text if isinstance(e, SourceFile) else "" for e in (edit.before, edit.after))
    return old, new


def count_lines(edits: Iterable[Edit]) -> tuple[int, int]:
    """New and modified lines."""
    counts = [diffs.count(*texts(edit)) for edit in edits]
    return sum(new for new, _ in counts), sum(modified for _, modified in counts)


def new_servers(edits: Iterable[Edit]) -> list[Server]:
    return [edit.after for edit in edits if isinstance(edit.after, Server)]


def summarize(edits: Sequence[Edit]) -> str:
    """Such as "apt ffmpeg, pip rich"."""
    edits = [edit for edit in edits if isinstance(edit.after, Stock)] or edits
    names = [edit.key if edit.after else f"removal of {edit.key}" for edit in edits]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def describe_installed(revision: Revision) -> list[str]:
    return [_headline(entry) for entry in additions(revision).values()]


def describe(edit: Edit) -> list[str]:
    """Everything that will run. No value can make a line of its own."""
    match edit.before, edit.after:
        case (SourceFile(), _) | (_, SourceFile()):
            sign = "+" if not edit.before else "~" if edit.after else "-"
            counts = "{} new, {} modified".format(*count_lines([edit]))
            diff = [f"| {line}" for line in diffs.unified(*texts(edit))]
            return [f"{sign} {edit.key} ({counts})", *diff]
        case Stock() as old_stock, Stock() as new_stock:
            return [f"~ runner {old_stock.digest} to {new_stock.digest}"]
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
        case Host():
            return f"host {entry.stored}"
        case SourceFile() | Stock():
            return entry.key
        case _:
            assert_never(entry)


def _details(entry: Entry) -> list[str]:
    if isinstance(entry, Host):
        ports = "that port" if entry.has_port else "every port"
        where = _PRIVATE if entry.private else "It is open only while its address is public."
        return [f"  The agent can send anything to it, on {ports}.", f"  {where}"]
    if not isinstance(entry, Server):
        return []
    lines = [f"url: {_quoted(entry.url)}" if entry.url else f"command: {_quoted(entry.command)}"]
    lines += [_PRIVATE] if entry.private else []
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
