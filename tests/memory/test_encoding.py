import os

import pytest

from container.src.tests.harness import Runner
from selfwright_memory.encoding import decode
from selfwright_memory.folder import Folder
from selfwright_memory.notes import Notes

TEXTS = ["café", "José", "£100", "yes", "Say „Gruß“ for €5\n", "x$#@!%^&*()é", "a" * 9000 + "é"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.fixture(scope="module")
def runner():
    with Runner() as runner:
        (runner.workspace / "memory").mkdir()
        yield runner.connect()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_note_reads_the_same_in_the_prompt_and_in_read_file(runner, encoding):
    notes = Notes(Folder(runner.workspace, (os.geteuid(), os.getegid())))
    for text in TEXTS:
        (runner.workspace / "memory/note.md").write_bytes(text.encode(encoding))
        assert notes.read()["memory/note.md"] == text
        assert runner.ok("read_file", path="memory/note.md") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text_that_was_cut_loses_only_its_last_character(encoding):
    assert decode("Zoë née 日本".encode(encoding)[:-1]) == "Zoë née 日\ufffd"
