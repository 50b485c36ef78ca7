"""A revision seen as a set of components, and a change as edits to them.

Requests, removals, undo and laying one change on top of another are all `apply` and `between`.
A new kind of change is a new kind of component here, with its lines in `descriptions.py`.
"""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress

from pydantic import ValidationError

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain import diffs
from selfwright_bot.domain.servers import without_rules
from selfwright_workers.revision import (
    Check,
    Frozen,
    Host,
    Instructions,
    Package,
    Revision,
    Server,
    Skill,
)


class SourceFile(Frozen):
    path: str
    text: str

    @property
    def key(self) -> str:
        return self.path


class RunnerVersion(Frozen):
    """Which shipped runner the source is based on."""

    digest: str

    @property
    def key(self) -> str:
        return "runner upgrade"


Component = Package | Server | Host | Skill | Check | Instructions | SourceFile | RunnerVersion


class Edit(Frozen):
    key: str
    before: Component | None
    after: Component | None


class FileDiff(Frozen):
    new: int
    modified: int
    lines: tuple[str, ...]


Diffs = Mapping[str, FileDiff]  # As `compare` makes them, so that no diff is worked out twice.


class Conflict(Refused):
    """A component is no longer what an edit was made for."""


def additions(revision: Revision) -> dict[str, Component]:
    """What can be asked for, and removed, by name."""
    held: list[Component] = [*revision.packages, *revision.servers, *revision.hosts]
    held += [*revision.skills, *revision.checks, *revision.instructions]
    return {component.key: component for component in held}


def components(revision: Revision) -> dict[str, Component]:
    source: list[Component] = [RunnerVersion(digest=revision.stock)]
    paths = sorted(revision.files, key=lambda path: ("/tests/" in path, path))  # As one reviews.
    source += [SourceFile(path=path, text=revision.files[path]) for path in paths]
    return additions(revision) | {component.key: component for component in source}


def towards(revision: Revision, wanted: Mapping[str, Component | None]) -> list[Edit]:
    held = components(revision)
    return [
        Edit(key=key, before=held.get(key), after=component)
        for key, component in wanted.items()
        if component != held.get(key)
    ]


def between(old: Revision, new: Revision) -> list[Edit]:
    return towards(old, dict.fromkeys(components(old)) | components(new))


def opposite(edit: Edit) -> Edit:
    return Edit(key=edit.key, before=edit.after, after=edit.before)


def is_source(edit: Edit) -> bool:
    return isinstance(edit.after or edit.before, SourceFile)


def needs_restart(old: Revision, new: Revision) -> bool:
    """Not for a host, a tool's rule, a check or instructions, which concern the bot alone."""
    return _run_in_containers(old) != _run_in_containers(new)


def _run_in_containers(revision: Revision) -> Revision:
    return revision.model_copy(
        update={
            "hosts": (),
            "checks": (),
            "instructions": (),
            "servers": tuple(map(without_rules, revision.servers)),
        }
    )


def taken_away(old: Revision, new: Revision, *, back: bool) -> str:
    """The first thing that a container on `old` may no longer run. `back` is for an undo."""
    lost = (
        edit.key
        for edit in between(_run_in_containers(old), _run_in_containers(new))
        if edit.before and (back or edit.after is None or isinstance(edit.before, Server))
    )
    return next(lost, "")


def apply(edits: Iterable[Edit], revision: Revision) -> Revision:
    held: dict[str, Component | None] = dict(components(revision))
    for edit in edits:
        held[edit.key] = laid_on(held.get(edit.key), edit)
    kept = held.values()
    try:
        return Revision(
            files={
                component.path: component.text
                for component in kept
                if isinstance(component, SourceFile)
            },
            packages=tuple(component for component in kept if isinstance(component, Package)),
            dependencies=revision.dependencies,
            servers=tuple(component for component in kept if isinstance(component, Server)),
            hosts=tuple(component for component in kept if isinstance(component, Host)),
            skills=tuple(component for component in kept if isinstance(component, Skill)),
            checks=tuple(component for component in kept if isinstance(component, Check)),
            instructions=tuple(each for each in kept if isinstance(each, Instructions)),
            stock=next(
                component.digest for component in kept if isinstance(component, RunnerVersion)
            ),
        )
    except ValidationError as error:
        raise Conflict(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def laid_on(current: Component | None, edit: Edit) -> Component | None:
    """What a component becomes. Edits to different lines of one file merge."""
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


def merges(edits: Iterable[Edit], revision: Revision) -> dict[str, Component | None]:
    """What becomes of each file that its edit can be laid on."""
    held, merged = components(revision), {}
    for edit in edits:
        if isinstance(current := held.get(edit.key), SourceFile):
            with suppress(Conflict):
                merged[edit.key] = laid_on(current, edit)
    return merged


def merging_size(edits: Iterable[Edit], revision: Revision) -> int:
    """The characters that have to be compared to lay these edits on the revision."""
    files = revision.files
    return text_size(e for e in edits if e.key in files and files[e.key] not in texts(e))


def text_size(edits: Iterable[Edit]) -> int:
    return sum(len(text) for edit in edits for text in texts(edit))


def uncompared(edits: Iterable[Edit], known: Diffs) -> list[Edit]:
    return [edit for edit in edits if any(texts(edit)) and _digest(edit) not in known]


def compare(edits: Iterable[Edit]) -> dict[str, FileDiff]:
    return {_digest(edit): diff_of(edit, {}) for edit in edits}


def _digest(edit: Edit) -> str:
    old, new = texts(edit)
    return hashlib.sha256(f"{len(old)} {old}{new}".encode()).hexdigest()[:32]


def diff_of(edit: Edit, known: Diffs) -> FileDiff:
    if found := known.get(_digest(edit)):
        return found
    new, modified = diffs.count(*texts(edit))
    return FileDiff(new=new, modified=modified, lines=tuple(diffs.unified(*texts(edit))))


def count_lines(edits: Iterable[Edit], known: Diffs) -> tuple[int, int]:
    """New and modified lines."""
    found = [diff_of(edit, known) for edit in edits]
    return sum(each.new for each in found), sum(each.modified for each in found)


def new_servers(edits: Iterable[Edit]) -> list[Server]:
    return [e.after for e in edits if isinstance(e.after, Server) and not changes_only_rules(e)]


def changes_only_rules(edit: Edit) -> bool:
    old, new = edit.before, edit.after
    if not (isinstance(old, Server) and isinstance(new, Server)):
        return False
    return without_rules(old) == without_rules(new)


def with_pins(revision: Revision, pins: Iterable[Package]) -> Revision:
    """For what its build has yet to fetch. What it has already keeps its version."""
    held = {each.key for each in revision.packages}
    held |= {each.key for each in revision.dependencies if each.manager != "npm"}
    new = [pin for pin in pins if pin.key not in held and pin not in revision.dependencies]
    return revision.model_copy(update={"dependencies": (*revision.dependencies, *new)})


def versions(revision: Revision) -> set[str]:
    packages = [*revision.packages, *revision.dependencies]
    packages += [each for server in revision.servers for each in server.dependencies]
    return {f"{package.manager} {package.spec}" for package in packages}
