import os
from types import SimpleNamespace

import pytest

from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.chat import Message, Person, Place
from selfwright_bot.store.store import Store
from selfwright_bot.turns.reader import over_limit
from selfwright_memory.folder import FileRefused
from selfwright_memory.space_files import SpaceFiles
from selfwright_memory.workspace import LARGEST_FILE, LARGEST_WORKSPACE
from selfwright_workers.folders import agent_owner
from selfwright_workers.revision import Revision


@pytest.fixture
def files(tmp_path):
    files = SpaceFiles(tmp_path / "agent", agent_owner())
    files.prepare()
    return files


def sparse(path, size):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)
    return path


def test_a_message_is_refused_just_past_each_limit():
    def refusal(length=1, files=0, waiting=0):
        message = SimpleNamespace(text="x" * length, quote="", attachments=[None] * files)
        return over_limit(message, waiting)

    assert not refusal(100_000, 20, 49)
    assert "as a file" in refusal(length=100_001)
    assert "over 20 files" in refusal(files=21)
    assert "50 messages are waiting" in refusal(waiting=50)


def test_only_peoples_messages_that_start_a_turn_count_as_waiting(tmp_path):
    store, place = Store(tmp_path), Place("telegram", "1")
    store.agents.add(MAIN, MAIN, store.agents.add_revision(Revision(files={}), None).id, MAIN, None)
    id = store.conversations.add(MAIN, place, True).id
    message = Message(place, "1", Person("telegram:1", "Ana"), "hello", True)
    for note, wakes in [("", True), ("", False), ("Live.", True)]:
        store.conversations.add_pending(id, message, note, wakes)
    assert store.conversations.count_waiting(id) == 1  # Or /stop would lock the conversation.


def test_uploads_are_refused_while_workspace_and_draft_are_too_large(files):
    big = sparse(files.root / "draft/big", LARGEST_WORKSPACE)
    files.measure()
    with pytest.raises(FileRefused, match="over its limit of 10 GB"):
        files.add_upload("a.txt", b"a")
    big.unlink()
    files.measure()
    assert files.add_upload("a.txt", b"a") == "/workspace/uploads/a.txt"
    with pytest.raises(FileRefused, match="larger than 50 MB"):
        files.add_upload("b.txt", bytes(LARGEST_FILE + 1))


def test_measuring_follows_no_link_opens_no_pipe_and_counts_a_file_once(files, tmp_path):
    root = files.workspace.root
    (root / "out").symlink_to(sparse(tmp_path / "outside/big", 10**9).parent)
    os.mkfifo(root / "pipe\n1 2 3")
    (root / "again").hardlink_to(sparse(root / "once", 10**8))
    assert 10**8 < files.measure() < 10**8 + 10**5
