"""A feature of several tasks. Each part is built on the one below it, which may still wait."""

from collections.abc import Iterator

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.trials.trial import laid_over
from selfwright_bot.domain.assignment import Assignment, Stage
from selfwright_bot.domain.change import OPEN, Change, Part, State
from selfwright_bot.domain.edits import Edit, is_source, towards
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Package, Revision

UNDER_WAY = (Stage.QUEUED, Stage.WORKING)


def change_of(store: Store, task: Assignment) -> Change | None:
    return store.changes.find(task.change) if task.change else None


def beneath(store: Store, task: Assignment) -> Iterator[Assignment]:
    """The parts below it, the nearest first."""
    while task.below and (below := store.assignments.get(task.below)):
        yield (task := below)


def find_below(store: Store, builder: str, conversation: int, part: Part) -> Assignment | None:
    """The task that a new part is to start on."""
    if part.number == 1:
        return None
    for task in reversed(store.assignments.having(builder, *Stage)):
        if task.conversation == conversation and task.number == part.number - 1:
            if flaw := flaw_of(store, task):
                raise Refused(f"Part {part} has nothing to start on: {flaw}. Give that part anew.")
            return task
    raise Refused(f"Give part {part.number - 1} first, or leave `part` out.")


def flaw_of(store: Store, task: Assignment) -> str:
    """Why nothing can be built on it, if so."""
    if task.stage in UNDER_WAY:
        return ""
    if change := change_of(store, task):
        is_sound = change.state in (*OPEN, State.LIVE)
        return "" if is_sound else f"part {task.number} (change {change.id}) is {_fate(change)}"
    return "" if task.stage is Stage.PASSED else f"part {task.number} has no draft that passed"


def _fate(change: Change) -> str:
    return "not live, since it failed" if change.state is State.FAILED else change.state.value


def followed(store: Store, task: Assignment) -> int | None:
    """The change that its own must follow. Raises `Refused` if there is none yet."""
    if not (below := next(beneath(store, task), None)):
        return None
    if flaw := flaw_of(store, below):
        raise Refused(f"Part {task.part} can't be submitted: {flaw}. That part has to come first.")
    if below.stage in UNDER_WAY:
        raise Refused(f"Part {below.number} is being reworked. Submit this when that has a card.")
    if not below.change:
        raise Refused(f"Submit part {below.number} first. It is task {below.id}.")
    return below.change


def is_confirmed(store: Store, task: Assignment) -> bool:
    """One confirmation covers a whole feature, whether it was a tap or words."""
    return any(each.confirmed or each.submitted for each in (task, *beneath(store, task)))


async def ground(store: Store, task: Assignment, live: Revision) -> Revision:
    """What is live, with the files and packages of the parts below that are not live yet."""
    for below in reversed([*beneath(store, task)]):
        change = change_of(store, below)
        if not (change and change.state is State.LIVE):
            edits = change.edits if change else below.frozen
            named = {each.key: each for each in packages_of(store, below, change)}
            live = await laid_over([*source(edits), *towards(live, named)], live)
    return live


def source(edits: list[Edit]) -> list[Edit]:
    return [edit for edit in edits if is_source(edit)]


def packages_of(store: Store, task: Assignment, change: Change | None = None) -> list[Package]:
    """Those of its request, or of the request that was sent back, and then the draft's own."""
    if change:
        return _packages(change.edits)
    sent_back = store.changes.get(task.rework.change).asked if task.rework else []
    return [*_packages(sent_back), *task.packages]


def _packages(edits: list[Edit]) -> list[Package]:
    return [edit.after for edit in edits if isinstance(edit.after, Package)]
