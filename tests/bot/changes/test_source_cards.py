"""The file that goes with a source card is a patch that git applies."""

import subprocess

from selfwright_bot.changes.cards import card
from selfwright_bot.domain.change import OPERATOR, Asker, Authorship, Change
from selfwright_bot.domain.chat import Message, Place
from selfwright_bot.domain.edits import between
from selfwright_bot.domain.text import in_full
from selfwright_workers.revision import Revision

LONG = "".join(f"line {number}\n" for number in range(30))
FILES = {
    "src/new.py": (None, "A = 1\n"),
    "src/empty.py": (None, ""),
    "src/gone.py": ("A = 1\n", None),
    "src/gains_an_end.py": ("A\nB", "A\nB\n"),
    "src/loses_its_end.py": ("A\nB\n", "A\nC"),
    "src/never_ends.py": ("A\nB", "C\nB"),
    "src/far_from_its_end.py": (f"{LONG}end", f"first\n{LONG}end"),
    "src/like_a_diff.py": ("-- a\n\n@@ -1 +1 @@\n", "++ b\n\n@@ -1 +1 @@\n\tx\n"),
}


def test_the_attached_diff_turns_the_old_source_into_the_new(tmp_path):
    old, new = (
        {path: texts[side] for path, texts in FILES.items() if texts[side] is not None}
        for side in (0, 1)
    )
    edits = between(Revision(files=old), Revision(files=new))
    cause = Message(Place("terminal", ""), "1", OPERATOR, "Do it.", private=True)
    change = Change(
        id=7,
        agent="main",
        at=0,
        askers=[Asker(conversation=1, cause=cause, resumes=True)],
        reason="So that\n--- a/src/new.py",
        asked=edits,
        edits=edits,
        authorship=Authorship(builder="builder", name="Builder", scope=()),
        card="change:7:abc",
    )
    name, patch = in_full(card(change, skills=None))
    (tmp_path / "src").mkdir()
    for path, text in old.items():
        (tmp_path / path).write_text(text)
    subprocess.run(["git", "apply"], input=patch, cwd=tmp_path, check=True)
    assert {f"src/{each.name}": each.read_text() for each in (tmp_path / "src").iterdir()} == new
    assert name == "change-7.diff"
