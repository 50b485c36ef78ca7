import os
import random
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfwright_memory.document import compose, indexed
from selfwright_memory.folder import FileRefused, Folder
from selfwright_memory.notes import INSTRUCTIONS, LARGEST_NOTE, Notes
from selfwright_memory.space_files import SpaceFiles


def files_in(folder):
    files = SpaceFiles(folder, (os.geteuid(), os.getegid()))
    files.prepare()
    return files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_instructions_are_read_as_editors_save_them(tmp_path, encoding, newline):
    files = files_in(tmp_path)
    (files.workspace.root / INSTRUCTIONS).write_bytes(f"Be brief.{newline}Café".encode(encoding))
    assert compose(Notes(files.workspace).read(), []).standing.startswith("Be brief.\nCafé\n\n")


def test_links_pipes_and_huge_files_bring_in_nothing_and_hang_nothing(tmp_path):
    files = files_in(tmp_path)
    root = files.workspace.root
    (tmp_path / "host").mkdir()
    (tmp_path / "host/key.md").write_text("the host's own")
    (root / INSTRUCTIONS).unlink()
    (root / INSTRUCTIONS).symlink_to(tmp_path / "host/key.md")
    (root / "memory/folder").symlink_to(tmp_path / "host")
    (root / "uploads").symlink_to(tmp_path / "host")
    (root / "CLAUDE.md").symlink_to(tmp_path / "host/key.md")
    os.mkfifo(root / "memory/pipe.md")
    with (root / "memory/huge.md").open("w") as huge:
        huge.write("x" * LARGEST_NOTE)
        huge.truncate(2**40)

    files.prepare()
    files.publish("composed")
    assert Notes(files.workspace).read() == {"memory/huge.md": "x" * LARGEST_NOTE}
    with pytest.raises(FileRefused):
        files.add_upload("key.md", b"planted")
    assert [path.read_text() for path in (tmp_path / "host").iterdir()] == ["the host's own"]


def test_the_index_is_bounded_and_says_what_it_left_out():
    notes = {f"memory/{number:04}.md": "A subject\nand more" for number in range(1000)}
    document = str(compose(notes, []))
    assert len(document) - len(str(compose({}, []))) < 4100
    assert f"and {1000 - document.count(': A subject')} more files" in document


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text() | st.sampled_from(["../x", "..", ".env", "-rf", "a\\..\\b", "𠀀" * 300 + ".𠀀"]))
def test_an_upload_gets_a_safe_name_of_its_own(tmp_path_factory, name):
    files = files_in(tmp_path_factory.mktemp("w"))
    paths = [files.add_upload(name, data) for data in (b"1", b"2")]
    names = [path.removeprefix("/workspace/uploads/") for path in paths]
    assert [(files.workspace.root / "uploads" / n).read_bytes() for n in names] == [b"1", b"2"]
    assert not any("/" in each or each[0] in ".-" for each in names)


@pytest.mark.parametrize("data", [b"One\0\nTwo", "One\r\nTwo".encode("utf-16-le")])
def test_a_nul_does_not_lose_the_instructions(tmp_path, data):
    (tmp_path / "instructions.prepend.md").write_bytes(data)
    notes = Notes(Folder(tmp_path, (os.geteuid(), os.getegid()))).read()
    assert notes == {"instructions.prepend.md": "One\nTwo"}


@pytest.mark.slow
def test_a_glance_gives_the_same_prompt_as_reading_everything(tmp_path):
    folder, chance = Folder(tmp_path, (os.geteuid(), os.getegid())), random.Random(1)
    paths = [INSTRUCTIONS, *(f"memory/{number % 3}/{number}.md" for number in range(90))]
    for path in paths:
        folder.write(path, b"x" * 60)
    notes, unread = Notes(folder), 0
    for number in range(100):
        file = tmp_path / chance.choice(paths)
        if chance.random() < 0.1:
            file.unlink(missing_ok=True)
        else:
            file.write_text(f"Edit {number} " + "x" * (60 + number))
        time.sleep(chance.choice([0, 0.025]))  # Within a tick of the files' clock, or beyond it.
        glanced, whole = notes.glance(indexed(notes.latest.texts)), Notes(folder).read()
        assert compose(glanced, []) == compose(whole, [])
        unread += glanced != whole
    assert unread > 0


def test_reading_again_finds_every_kind_of_change(tmp_path):
    folder = Folder(tmp_path, (os.geteuid(), os.getegid()))
    for path in (INSTRUCTIONS, "memory/a/one.md", "memory/a/two.md"):
        folder.write(path, b"old")
    notes, memory = Notes(folder), tmp_path / "memory"
    for change in (
        lambda: (memory / "a/one.md").write_text("new"),
        lambda: (tmp_path / INSTRUCTIONS).write_text("new"),
        lambda: (memory / "a/empty").mkdir(),
        lambda: (memory / "a/empty/three.md").write_text("new"),
        lambda: os.link(memory / "a/one.md", tmp_path / "elsewhere"),
        lambda: (tmp_path / "elsewhere").write_text("end"),
        lambda: (memory / "a").rename(memory / "b"),
        lambda: (memory / "b/two.md").unlink(),
        lambda: (memory / "link.md").symlink_to("b/one.md"),
    ):
        time.sleep(0.05)  # Files that are newer than this are always read again.
        notes.read()
        change()
        fresh = Notes(folder)
        assert (notes.read(), notes.latest.unfit) == (fresh.read(), fresh.latest.unfit)


@pytest.fixture
def files(tmp_path):
    return files_in(tmp_path)


@pytest.mark.parametrize(
    "name", ["रिपोर्ट.pdf", "ใบเสร็จ.pdf", "تَقْرِير.txt", "見積書.xlsx", "می\u200cروم.txt", "𠮷" * 50]
)
def test_an_upload_keeps_its_name_in_any_script(files, name):
    assert files.add_upload(name, b"1") == f"/workspace/uploads/{name}"


def test_an_upload_from_a_mac_gets_the_name_that_people_type(files):
    assert files.add_upload("re\u0301sume\u0301.pdf", b"1") == "/workspace/uploads/résumé.pdf"
