"""What the admins read of a skill: all of a new one, and what has changed in an update."""

import hashlib
from collections.abc import Iterable, Iterator

from selfwright_bot.base.compute import compute
from selfwright_bot.base.errors import Refused
from selfwright_bot.domain import diffs
from selfwright_bot.domain.edits import Edit
from selfwright_bot.domain.skills import (
    MANIFEST,
    MOST_TEXT_BYTES,
    SkillFile,
    SkillFiles,
    size_of,
    text_of,
)
from selfwright_bot.store.skills import Skills
from selfwright_workers.revision import Skill

_LONGEST_REVIEWS = 2 * MOST_TEXT_BYTES


async def prepare_reviews(skills: Skills, edits: Iterable[Edit], *, for_a_card: bool) -> None:
    """Off the event loop, and kept beside the files, so that no change has to hold them."""
    room = _LONGEST_REVIEWS
    for skill, replaced in _new_skills(edits):
        if (text := skills.review(skill, replaced)) is None:
            new, old = await skills.files(skill), await skills.files(replaced) if replaced else {}
            text = await compute(review, new, old, size=size_of(new) + size_of(old))
            skills.keep_review(skill, replaced, text)
        if (room := room - len(text)) < 0 and for_a_card:
            raise Refused("These skills are too much to review on one card. Ask for fewer at once.")


def review_lines(skills: Skills, edits: Iterable[Edit]) -> list[str]:
    lines = []
    for skill, replaced in _new_skills(edits):
        text = skills.review(skill, replaced) or "They are no longer stored."
        lines += ["", f"{'Changed files' if replaced else 'Files'} of skill {skill.name}:", text]
    return lines


def review(new: SkillFiles, old: SkillFiles) -> str:
    """A list of the files, and then their text. No name or line can pass for a line of ours."""
    paths = sorted(new.keys() | old.keys(), key=lambda path: (path != MANIFEST, path))
    listing, texts = [], []
    for path in (each for each in paths if new.get(each) != old.get(each)):
        if path not in new:
            listing.append(f"- {path} (deleted)")
            continue
        text, was = text_of(path, new[path]), text_of(path, old[path]) if path in old else None
        listing.append(f"{'~' if path in old else '+'} {path} ({_facts(new[path], text)})")
        if text and was is None:
            texts += ["", f"File {path}:", "| " + text.removesuffix("\n").replace("\n", "\n| ")]
        elif text is not None and was is not None and text != was:
            changes = (f"| {line}" for line in diffs.unified(was, text))
            texts += ["", f"File {path}, changes:", *changes]
    return "\n".join([*listing, *texts]) or "None."


def _facts(file: SkillFile, text: str | None) -> str:
    facts = f"{len(file.data):,} bytes" + ", executable" * file.executable
    if text is None:
        return f"binary, not shown, {facts}, SHA-256 {hashlib.sha256(file.data).hexdigest()}"
    return facts


def _new_skills(edits: Iterable[Edit]) -> Iterator[tuple[Skill, Skill | None]]:
    for edit in edits:
        if isinstance(edit.after, Skill):
            yield edit.after, edit.before if isinstance(edit.before, Skill) else None
