"""The operator's rules: a file in the data folder, which no container can see."""

from pathlib import Path

from selfwright_memory.notes import as_note

RULES = "rules.md"
LONGEST_RULES = 20_000
_MOST_BYTES = 4 * 2 * LONGEST_RULES + 8  # In UTF-32, with Windows line ends.


def read_rules(home: Path) -> tuple[str, str]:
    """The rules, and a sentence if some are not in force."""
    file = home / RULES
    try:
        if not (file.is_symlink() or file.exists()):
            return "", ""
        if not file.is_file():
            raise OSError(0, "It is not a file")
        with file.open("rb") as opened:
            data = opened.read(_MOST_BYTES)
    except OSError as error:
        return "", (
            f"{RULES} can't be read, so it is not in force. {error.strerror}. "
            "Tell whoever runs Selfwright."
        )
    text = as_note(data).replace("\0", "").rstrip()
    if len(text) <= LONGEST_RULES:
        return text.strip(), ""
    line = text.count("\n", 0, LONGEST_RULES) + 1
    return text[:LONGEST_RULES].strip(), (
        f"{RULES} is over its limit of {LONGEST_RULES:,} characters. From line {line} on, it is "
        "not in force. Ask whoever runs Selfwright to shorten it."
    )
