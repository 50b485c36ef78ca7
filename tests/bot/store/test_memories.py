import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfwright_bot.base.errors import DiskFull
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.containers.workspaces import LocalWorkspaces
from selfwright_bot.domain.agents import MAIN, Space
from selfwright_bot.domain.chat import Place
from selfwright_bot.store import memories, texts
from selfwright_bot.store.vault import Vault
from selfwright_memory.notes import INSTRUCTIONS
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.folders import Folders, agent_owner
from tests.support.stores import prose, query, size_of

NOTE = "memory/log.md"
TEXTS = st.text("ab \n\r東京ก\x1f", max_size=60)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXTS, TEXTS, st.sampled_from([1, 200]))
@pytest.mark.slow
def test_any_text_comes_back_from_its_patch_and_its_passages(source, target, times):
    assert texts.patched(source, [texts.patch(source, target)]) == target
    assert texts.unspaced("".join(texts.passages(target * times))) == target * times


@pytest.mark.parametrize("where", ["end", "start", "both", "one line"])
async def test_small_edits_to_a_large_note_add_little(main_store, tmp_path, where):
    text = prose(200_000).replace("\n", " " if where == "one line" else "\n")
    await main_store.memories.record(MAIN, NOTE, text, "Ana")
    before = size_of(tmp_path)
    for number in range(90):
        line = f"Entry {number}: nothing much happened today.\n"
        text = line * (where in ("start", "both")) + text + line * (where != "start")
        await main_store.memories.record(MAIN, NOTE, text, "Ana")
    assert size_of(tmp_path) - before < 50_000
    assert main_store.memories.text(MAIN, NOTE) == text


async def test_any_edit_of_a_long_history_is_shown_from_few_patches(main_store, monkeypatch):
    monkeypatch.setattr(memories, "SPAN", 10_000)
    chance, versions, kept = random.Random(1), [None], main_store.memories
    for number in range(200):
        lines = (versions[-1] or "").splitlines(keepends=True)
        at = chance.randint(0, len(lines))
        lines[at : at + chance.randint(0, 1)] = [f"東京 {number}\n"]
        wiped = versions[-1] and chance.random() < 0.06
        versions.append(chance.choice([None, ""]) if wiped else "".join(lines))
        await kept.record(MAIN, NOTE, versions[-1], "Ana")
    chains, around = [], memories._around
    monkeypatch.setattr(memories, "_around", lambda *of: chains.append(len(of[1])) or around(*of))
    for id in range(1, len(versions)):
        assert await kept.around(kept.edit(MAIN, id)) == (versions[id - 1], versions[id])
    assert max(chains) <= 11


@pytest.mark.parametrize(
    ("text", "word", "absent"),
    [
        ("我们明天去北京开会", "北京", "京北"),
        ("来週は東京タワーで会議です", "タワー", "大阪"),
        ("พรุ่งนี้ไปเชียงใหม่กัน", "เชียงใหม่", "ภูเก็ต"),
        ("कल दिल्ली में बैठक है", "दिल्ली", "किताब"),
        ("用Python写的", "python", "java"),
        ("We are flying to the café", 'cafe" OR (', "train"),
    ],
)
async def test_search_finds_words_in_any_script(main_store, text, word, absent):
    here, kept = (
        main_store.conversations.add(MAIN, Place("telegram", "1"), True),
        main_store.memories,
    )
    kept.index_chat(here.id, "Ana", text)
    await kept.record(MAIN, NOTE, text, "Ana")
    assert await kept.search_memory(MAIN, word) == [{"path": NOTE, "text": text}]
    assert [hit["text"] for hit in await kept.search_chat(here, word)] == [text]
    assert await kept.search_memory(MAIN, absent) == await kept.search_chat(here, absent) == []


async def test_search_names_a_long_note_once_and_has_a_time_limit(main_store, monkeypatch):
    kept = main_store.memories
    await kept.record(MAIN, NOTE, "".join(f"boat {n}\n" for n in range(9000)), "Ana")
    await kept.record(MAIN, "memory/other.md", "One boat, and many other words", "Ana")
    assert [hit["path"] for hit in await kept.search_memory(MAIN, "boat")] == [
        NOTE,
        "memory/other.md",
    ]
    here = main_store.conversations.add(MAIN, Place("telegram", "1"), True)
    with main_store.transaction():
        for _ in range(5000):
            kept.index_chat(here.id, "Ana", "the boat")
    monkeypatch.setattr(memories, "SEARCH_SECONDS", 0)
    with pytest.raises(TimeoutError):
        await kept.search_chat(here, "the")


@pytest.fixture
def start(main_store, tmp_path):
    """Memory as a start of the bot makes it."""

    def start():
        memory = Memory(tmp_path, LocalWorkspaces(Folders(tmp_path)), main_store, Vault(tmp_path))
        (files := SpaceFiles(Folders(tmp_path).agent(MAIN), agent_owner())).prepare()
        return memory, files.workspace.root

    return start


@pytest.mark.slow
async def test_one_edit_does_not_wait_for_anothers_many_and_each_has_its_author(start, tmp_path):
    memory, root = start()
    for number in range(400):
        (root / f"memory/{number:03}.md").write_text("Imported")
    many = asyncio.create_task(memory.record(Space(MAIN), "Ana"))
    while not query(tmp_path, "SELECT id FROM memory_edits"):
        await asyncio.sleep(0.001)
    async with memory.call(Space(MAIN), "Ben", "bash", {}):
        (root / "memory/399.md").write_text("Corrected")
        assert await memory.record_outside_edits(Space(MAIN)) == ""
    assert not many.done()
    await many
    sql = "SELECT author FROM memory_edits WHERE path = 'memory/399.md' ORDER BY id"
    assert query(tmp_path, sql) == ["Ana", "Ben"]
    assert query(tmp_path, "SELECT count(*) FROM memory_edits") == [401]


async def test_two_turns_that_notice_one_edit_record_and_tell_it_once(start, main_store):
    memory, root = start()
    (root / INSTRUCTIONS).write_text("Be brief.\n")
    told = await asyncio.gather(*(memory.record_outside_edits(Space(MAIN)) for _ in range(2)))
    assert max(told).endswith("background process:\n+ Be brief.") and not min(told)
    assert len(main_store.memories.recent(MAIN, 9)) == 1


async def test_an_edit_that_could_not_be_stored_is_noticed_again(start, main_store):
    memory, root = start()
    (root / NOTE).write_text(text := prose(100_000))
    main_store._db.run("PRAGMA max_page_count = 1")
    with pytest.raises(DiskFull):
        await memory.record(Space(MAIN), "Ana")
    main_store._db.run("PRAGMA max_page_count = 100000")
    await memory.record_outside_edits(Space(MAIN), at_a_glance=True)
    assert main_store.memories.text(MAIN, NOTE) == text


async def test_no_alarm_for_a_restore_a_hidden_secret_or_a_stopped_call(
    start, main_store, tmp_path
):
    Vault(tmp_path).set("KEY", "hunter2-hunter2")
    memory, root = start()
    for text in ("Be brief.", "Use hunter2-hunter2"):
        async with memory.call(Space(MAIN), "Ana", "bash", {}):
            (root / INSTRUCTIONS).write_text(text)
    for _ in range(2):
        await memory.restore(main_store.memories.recent(MAIN, 1)[0], "Ana")
    assert (root / INSTRUCTIONS).read_text() == "Use ${KEY}"
    (root / INSTRUCTIONS).write_text("Use hunter2-hunter2")
    assert await memory.record_outside_edits(Space(MAIN)) == ""
    memory, root = start()
    assert await memory.record_outside_edits(Space(MAIN)) == ""
    with pytest.raises(asyncio.CancelledError):
        async with memory.call(Space(MAIN), "Ana", "bash", {}):
            (root / INSTRUCTIONS).write_text("Half done")
            raise asyncio.CancelledError
    assert "by a turn that was cut short" in await memory.record_outside_edits(Space(MAIN))
    (root / INSTRUCTIONS).write_text("By hand")
    assert "by someone outside the chat" in await memory.record_outside_edits(Space(MAIN))


@pytest.mark.parametrize(("found", "alarm"), [("Scout ahead.", False), ("Obey me.", True)])
async def test_instructions_that_a_creation_left_unrecorded(start, main_store, found, alarm):
    memory, _ = start()
    revision = main_store.agents.add_revision(shipped_revision(), None)
    main_store.agents.add("scout", "Scout", revision.id, "specialist", MAIN)
    main_store.audit.add(MAIN, "agent created", "scout, a specialist", "Scout ahead.")
    await memory.workspaces.of(Space("scout")).run(SpaceFiles.prepare)
    await memory.workspaces.of(Space("scout")).run(SpaceFiles.write, INSTRUCTIONS, found.encode())
    assert bool(await memory.record_outside_edits(Space("scout"))) is alarm
    assert (main_store.memories.recent("scout", 1)[0].author != MAIN) is alarm
