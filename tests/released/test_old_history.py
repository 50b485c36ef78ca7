"""A store that version 0.1.0 wrote: 100 edits to memory, failed trials, an undo and an open card.

What the old tables hold is the measure of what the new ones must give back.
"""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.workspaces import LocalWorkspaces
from selfwright_bot.domain.agents import MAIN, Space
from selfwright_bot.domain.change import OPEN, State
from selfwright_bot.store.store import FILE_NAME, Store
from selfwright_bot.store.vault import Vault
from selfwright_memory.notes import INSTRUCTIONS
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.folders import Folders
from selfwright_workers.revision import Revision
from tests.support.stores import query

SAMPLE = Path(__file__).with_name("schema-1-history.db.xz")


@pytest.fixture
def old(tmp_path):
    data = lzma.decompress(SAMPLE.read_bytes())
    for name in (FILE_NAME, "old"):
        (tmp_path / name).write_bytes(data)
    with closing(sqlite3.connect(tmp_path / "old")) as db:
        yield lambda sql: db.execute(sql).fetchall()


@pytest.mark.parametrize("read_only", [False, True])
async def test_every_edit_and_revision_comes_back_as_it_was(old, tmp_path, read_only):
    with closing(Store(tmp_path, read_only=read_only)) as store:
        texts = {}
        for id, agent, path, content, author, at in old("SELECT * FROM memory_edits"):
            edit = store.memories.edit(agent, id)
            assert (edit.path, edit.author, edit.at) == (path, author, at)
            assert await store.memories.around(edit) == (texts.get(path), content)
            texts[path] = content
        assert {path: store.memories.text(MAIN, path) for path in texts} == texts
        for id, content, image in old("SELECT * FROM revisions"):
            revision = store.agents.revision(id)
            assert (revision.content, revision.image) == (
                parsed := Revision.model_validate_json(content),
                image,
            )
            assert list(revision.content.files) == list(parsed.files)
        [(digest, content)] = old("SELECT * FROM stocks")
        assert store.agents.stock(digest) == Revision.model_validate_json(content)
    size = sum(file.stat().st_size for file in tmp_path.glob(f"{FILE_NAME}*"))
    # Of what is left, 1.5 MB is notes that were written anew from end to end.
    assert size > 22_000_000 if read_only else size < 3_500_000


@pytest.mark.slow
async def test_it_can_be_searched_edited_and_pruned(old, tmp_path):
    with closing(Store(tmp_path)) as store:
        kept = store.memories
        assert [hit["path"] for hit in await kept.search_memory(MAIN, "เชียงใหม่")] == [
            "memory/trip.md"
        ]
        assert "北京" in (await kept.search_chat(store.conversations.get(1), "北京"))[0]["text"]

        [(id, first)] = old("SELECT min(id), content FROM memory_edits WHERE path GLOB '*log.md'")
        await kept.record(MAIN, "memory/log.md", "Rewritten", "Ana")
        assert await kept.around(kept.edit(MAIN, id)) == (None, first)

        await store.pruning.prune()
        left = query(tmp_path, "SELECT id FROM revisions")
        assert len(left) <= len(old("SELECT id FROM revisions")) - 3
        for change in store.changes.having([*OPEN, State.LIVE, State.UNDONE]):
            for id in filter(None, [change.candidate, change.replaced, change.revision]):
                assert store.agents.revision(id).content.files


async def test_a_specialist_that_was_never_written_to_raises_no_alarm(old, tmp_path):
    with closing(Store(tmp_path)) as store:
        [scout], memory = (
            store.agents.children(MAIN),
            Memory(tmp_path, LocalWorkspaces(Folders(tmp_path)), store, Vault(tmp_path)),
        )
        await memory.workspaces.of(Space(scout.id)).run(SpaceFiles.prepare)
        await memory.workspaces.of(Space(scout.id)).run(
            SpaceFiles.write, INSTRUCTIONS, b"Scout ahead."
        )
        assert await memory.record_outside_edits(Space(scout.id)) == ""
        assert store.memories.text(scout.id, INSTRUCTIONS) == "Scout ahead."
