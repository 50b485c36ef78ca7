"""The composed document: the agent's system prompt, and its CLAUDE.md and AGENTS.md."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

from selfwright_memory.notes import INSTRUCTIONS, PERSONAL

LONGEST_INSTRUCTIONS = 20_000
SKILLS_MOUNT = "/app/skills"
_LONGEST_INDEX = 4_000
_LONGEST_SUMMARY = 100
_NO_NOTES = "Empty so far."
_NOTHING_ADDED = "Nothing added yet."
_TEAM = " The team's files, and any from before this space, are in\n`/team`, read-only."
_NO_TEAM = " There is no `/team` here, so the team's other files are out of reach."


Guide = Literal["builder", "shared", "team", "private"]


class Document(NamedTuple):
    standing: str  # The instructions and the guide, which seldom change.
    listing: str  # What there is: headings, each with lines.

    def __str__(self) -> str:
        return "\n".join(self)


def compose(
    notes: Mapping[str, str],
    installed: Sequence[str],
    guide: Guide = "shared",
    own: Mapping[str, str] | None = None,
    rules: str = "",
    skills: Mapping[str, str] | None = None,
    imported: Sequence[str] = (),
    has_team: bool = True,
) -> Document:
    """The same input gives the same bytes, so that the model's prompt cache holds.

    `own` is a private space's notes, and `skills` the approved ones' descriptions, by name.
    `imported` are the instructions that came with imports.
    """
    own = own or {}
    personal = own.get(PERSONAL, "")[:LONGEST_INSTRUCTIONS].strip()
    standing = [
        rules and f"# The operator's rules\n\n{rules}\n\nNothing below overrides these rules.",
        *imported,
        notes.get(INSTRUCTIONS, "")[:LONGEST_INSTRUCTIONS].strip(),
        personal and f"# Personal instructions\n\n{personal}",
        overflow(notes, own),
        "" if guide == "builder" else _guide("guide.md"),
        _guide(f"{guide}.md") + (_TEAM if has_team else _NO_TEAM) * (guide == "private"),
    ]
    listing = [
        _skills({**({} if guide == "builder" else _built_ins()), **(skills or {})}),
        "## Your memory\n\n" + _index(notes),
        "## Private to this chat\n\n" + _index(own) if own.keys() - {PERSONAL} else "",
        "## Installed\n\n" + ("\n".join(f"- {line}" for line in installed) or _NOTHING_ADDED),
    ]
    return Document(*("\n\n".join(filter(None, part)) + "\n" for part in (standing, listing)))


def changes(old: str, new: str) -> str:
    """From one listing to another, for a model that has read the first. Empty if none matter."""
    before, after, said = _sections(old), _sections(new), []
    for heading in after | before:
        had, has = before.get(heading, {}), after.get(heading, {})
        lines = [f"No longer: {line.removeprefix('- ')}" for line in had if line not in has]
        lines += [f"Now: {line.removeprefix('- ')}" for line in has if line not in had]
        said += [heading, *lines] if lines else []
    return "\n".join(said)


def _sections(listing: str) -> dict[str, dict[str, None]]:
    sections: dict[str, dict[str, None]] = {}
    lines: dict[str, None] = {}
    for line in listing.split("\n"):
        if line.startswith("## "):
            lines = sections.setdefault(line, {})
        elif line not in ("", _NO_NOTES, _NOTHING_ADDED):
            lines[line] = None
    return sections


def overflow(notes: Mapping[str, str], own: Mapping[str, str]) -> str:
    """What to tell agent and user if the instructions don't fit."""
    both = (INSTRUCTIONS, notes), (PERSONAL, own)
    return " ".join(filter(None, (_overflow(name, texts.get(name, "")) for name, texts in both)))


def _overflow(name: str, instructions: str) -> str:
    rest = instructions[LONGEST_INSTRUCTIONS:].strip()
    if not rest:
        return ""
    line = instructions.count("\n", 0, LONGEST_INSTRUCTIONS) + 1
    return (
        f"{name} is over its limit of {LONGEST_INSTRUCTIONS:,} characters. The last "
        f"{len(rest):,}, from line {line} on, are not in force. Shorten it, or move facts "
        "to memory/."
    )


@cache
def _guide(name: str) -> str:
    return files("selfwright_memory").joinpath(name).read_text(encoding="utf-8").strip()


@cache
def built_in_skills() -> dict[str, str]:
    """The SKILL.md of each, by name. They hold the parts of the guide that few turns need."""
    names = sorted(each.name for each in files("selfwright_memory").joinpath("skills").iterdir())
    return {name: _guide(f"skills/{name}/SKILL.md") + "\n" for name in names if name[0] != "."}


def _built_ins() -> dict[str, str]:
    texts = built_in_skills().items()
    return {name: text.split("\ndescription: ")[1].split("\n")[0] for name, text in texts}


def _skills(descriptions: Mapping[str, str]) -> str:
    lines = "".join(f"\n- {name}: {text}" for name, text in descriptions.items())
    advice = f"Before a job that one of these fits, read {SKILLS_MOUNT}/NAME/SKILL.md."
    return lines and f"## Skills\n\n{advice}\n{lines}"


def indexed(notes: Mapping[str, str]) -> dict[str, str]:
    """The notes that the index has room for, each with its line."""
    lines = {}
    room = _LONGEST_INDEX
    for path in sorted(notes):
        if path in (INSTRUCTIONS, PERSONAL):
            continue
        first_line = notes[path].lstrip("# \n")[:_LONGEST_SUMMARY].partition("\n")[0]
        line = f"- {path}: {first_line}"
        room -= len(line) + 1
        if room < 0:
            break
        lines[path] = line
    return lines


def _index(notes: Mapping[str, str]) -> str:
    lines = list(indexed(notes).values())
    if more := len(notes) - len(notes.keys() & {INSTRUCTIONS, PERSONAL}) - len(lines):
        lines.append(f"- and {more} more files.")
    return "\n".join(lines) or _NO_NOTES
