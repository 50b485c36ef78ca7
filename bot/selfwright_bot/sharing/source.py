"""Lays an export's edits of source on the runner that is here."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.edits import (
    Component,
    Conflict,
    Edit,
    components,
    is_source,
    laid_on,
    opposite,
    text_size,
    towards,
)
from selfwright_bot.sharing import layout
from selfwright_bot.team.draft_rules import file_breaches
from selfwright_workers.revision import Revision

MOST_CHARACTERS = 1_000_000
_MOST_FILES = 200


def merged_source(
    offered: Sequence[Edit], earlier: Sequence[Edit], live: Revision, hide: Callable[[str], str]
) -> list[Edit]:
    """`earlier` is what imports of this plugin did before, newest first. This replaces that."""
    if len(offered) > _MOST_FILES or text_size(offered) > MOST_CHARACTERS:
        raise Refused(
            f"{layout.SOURCE} has over {_MOST_FILES} files or {MOST_CHARACTERS:,} characters, "
            "which is too much to review."
        )
    layout.checked(Revision, {"files": {edit.key: "" for edit in offered}}, layout.SOURCE)
    held: dict[str, Component | None] = dict(components(live))
    for edit in earlier:
        if is_source(edit):
            with suppress(Conflict):
                held[edit.key] = laid_on(held.get(edit.key), opposite(edit))
    wanted, colliding = {}, []
    for edit in offered:
        try:
            wanted[edit.key] = laid_on(held.get(edit.key), edit)
        except Conflict:
            colliding.append(edit.key)
    if colliding:
        raise Refused(
            f"Its edits to {', '.join(colliding)} conflict with this agent's source, which differs "
            "in the same lines: it has edits of its own, or another version's runner. Bring both "
            "installations to one version and export again, or take those files out of "
            f"{layout.SOURCE} and {layout.SHIPPED}."
        )
    edits = towards(live, wanted)
    if breaches := [each for edit in edits for each in file_breaches(edit, hide)]:
        raise Refused(f"In {layout.SOURCE}: {' '.join(breaches[:5])}")
    return edits
