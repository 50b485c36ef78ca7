"""Notes between spaces, with no process: the tests write the files that a call would."""

import asyncio
import random
import shutil
from contextlib import closing

import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.containers import memory as memory_module
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.merging import merge
from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.containers.workspaces import LocalWorkspaces
from selfwright_bot.domain.agents import MAIN, Space
from selfwright_bot.domain.chat import Place
from selfwright_bot.store.note_copies import NoteCopies
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_memory.notes import INSTRUCTIONS, LARGEST_NOTE, PERSONAL
from selfwright_memory.rules import LONGEST_RULES
from selfwright_memory.staging import Staging
from selfwright_workers.folders import Folders

TEAM, ANA, BEN = Space(MAIN), Space(MAIN, "telegram:1"), Space(MAIN, "telegram:2")
NOTE = "memory/log.md"


class World:
    def __init__(self, store, home):
        self.store, self.home = store, home
        self.restart()

    def restart(self, team_mode=True):
        self.memory = Memory(
            self.home,
            LocalWorkspaces(Folders(self.home)),
            self.store,
            Vault(self.home),
            team_mode=team_mode,
        )

    def file(self, space, path=NOTE):
        return Folders(self.home).workspace(space.agent, space.folder) / path

    def call(self, space, tool="bash", by=None, **given):
        return self.memory.call(space, by or f"Someone ({space.audience})", tool, given)

    async def write(self, space, files):
        async with self.call(space) as call:
            for path, text in files.items():
                self.file(space, path).parent.mkdir(exist_ok=True)
                if text is None:
                    self.file(space, path).unlink()
                else:
                    self.file(space, path).write_text(text)
        return call

    async def notes(self, space):
        """As its next call finds them."""
        async with self.call(space):
            root = self.file(space, "")
            files = [each for each in root.glob("memory/**/*") if each.is_file()]
            return {str(each.relative_to(root)): each.read_text() for each in files}

    async def prompt(self, space):
        return str((await self.memory.prompt(space, []))[0])


@pytest.fixture
async def world(tmp_path):
    with closing(Store(tmp_path)) as store:
        first = store.agents.add_revision(shipped_revision(), None)
        store.agents.add(MAIN, MAIN, first.id, "main", None)
        world = World(store, tmp_path)
        for space in (ANA, BEN):
            await world.memory.prepare(space, first.content)
        yield world


async def test_the_teams_notes_spread_and_a_spaces_own_never_do(world):
    own = ["memory/private/hr.md", "memory/Private/hr.md", "memory/ｐrivate./a", PERSONAL]  # noqa: RUF001
    await world.write(
        ANA, {NOTE: "Ours\n", INSTRUCTIONS: "Be brief.\n"} | dict.fromkeys(own, "zebra")
    )
    assert world.file(TEAM).read_text() == "Ours\n"
    async with world.call(ANA) as call:
        world.file(ANA, "memory/soft.md").symlink_to("private/hr.md")
        world.file(ANA, "memory/folder").symlink_to("private")
        world.file(ANA, "memory/hard.md").hardlink_to(world.file(ANA, own[0]))
    assert len(call.warnings) == 3
    memories = world.store.memories
    for space in (TEAM, BEN):
        assert await world.notes(space) == {NOTE: "Ours\n"}
        assert "zebra" not in await world.prompt(space)
        assert await memories.search_memory(MAIN, "zebra", space.audience, team=True) == []
        assert len(memories.recent(MAIN, 10, space.audience)) == 2
    assert len(await memories.search_memory(MAIN, "zebra", ANA.audience, team=True)) == 4
    prompt = await world.prompt(ANA)
    assert prompt.startswith("Be brief.\n\n# Personal instructions\n\nzebra")
    assert f"- {NOTE}: Ours" in prompt and "- memory/private/hr.md: zebra" in prompt


async def test_a_private_folder_in_the_teams_workspace_replaces_nobodys_own(world):
    await world.write(ANA, {"memory/private/a.md": "Mine"})
    await world.write(TEAM, {"memory/private/a.md": "Old"})
    assert await world.notes(ANA) == {"memory/private/a.md": "Mine"}
    assert await world.notes(BEN) == {}
    assert "- /team/memory/private/a.md: Old" in await world.prompt(BEN)


@pytest.mark.parametrize(
    ("anas", "bens", "kept", "is_told"),
    [
        ("a\nAna\n", "a\nBen\n", {NOTE: "a\nAna\nBen\n"}, False),
        ("Ana\n", "Ben\n", {NOTE: "Ana\n", "memory/log.conflict-1.md": "Ben\n"}, True),
        (None, "Ben\n", {NOTE: "Ben\n"}, True),
        ("Ana\n", None, {NOTE: "Ana\n"}, True),
    ],
)
async def test_edits_at_once_merge_or_are_both_kept(world, anas, bens, kept, is_told):
    await world.write(TEAM, {NOTE: "a\n"})
    async with world.call(BEN) as call:
        await world.write(ANA, {NOTE: anas})
        world.file(BEN).write_text(bens) if bens else world.file(BEN).unlink()
    assert bool(call.warnings) is is_told
    assert [await world.notes(space) for space in (TEAM, ANA, BEN)] == [kept] * 3


async def test_a_space_that_slept_undoes_nothing_and_is_not_held(world, monkeypatch):
    await world.write(ANA, {NOTE: "Old\n", "memory/gone.md": "Gone\n"})
    world.file(ANA, "memory/late.md").write_text("Late\n")
    monkeypatch.setattr(memory_module, "IDLE_SECONDS", -1)
    await world.memory.release(ANA)
    assert world.store.memories.recent(MAIN, 1)[0].author.endswith("turn (telegram:1)")
    await world.write(BEN, {NOTE: "New\n", "memory/gone.md": None})
    await world.prompt(ANA)
    assert world.memory.idle() == [BEN] and world.file(ANA).read_text() == "Old\n"
    world.restart()
    assert await world.notes(ANA) == {NOTE: "New\n", "memory/late.md": "Late\n"}


async def test_a_restore_says_so_if_its_file_has_to_wait(world):
    for text in ("a\n", "b\n"):
        await world.write(TEAM, {NOTE: text})
    with world.file(TEAM).open("a"), pytest.raises(Refused, match="can't be replaced yet"):
        await world.memory.restore(world.store.memories.recent(MAIN, 1)[0], "Ana")
    assert await world.notes(TEAM) == {NOTE: "a\n"}


async def test_a_process_that_holds_a_note_open_loses_no_line(world):
    await world.write(ANA, {NOTE: "a\n"})
    with world.file(ANA).open("a") as log:
        await world.write(BEN, {NOTE: "a\nBen\n"})
        await world.notes(ANA)
        log.write("Ana\n")
    assert await world.notes(ANA) == await world.notes(BEN) == {NOTE: "a\nBen\nAna\n"}


@pytest.mark.parametrize("text", ["x" * (LARGEST_NOTE + 1), "a\0\0\0\1b"], ids=["large", "binary"])
@pytest.mark.parametrize("space", [ANA, TEAM])
async def test_a_large_or_binary_note_is_neither_cut_nor_spread(world, space, text):
    await world.write(BEN, {NOTE: "a\n"})
    assert "other spaces get no copy" in (await world.write(space, {NOTE: text})).warnings[0]
    assert await world.notes(BEN) in ({}, {NOTE: "a\n"})
    await world.write(BEN, {NOTE: "b\n"})
    assert (await world.notes(space))[NOTE] == text


@pytest.mark.parametrize("space", [ANA, TEAM])
async def test_a_wiped_copy_is_put_back(world, space):
    notes = {NOTE: "a\n", "memory/b.md": "b\n"}
    await world.write(BEN, notes | {INSTRUCTIONS: "Be brief."})
    async with world.call(space) as call:
        shutil.rmtree(world.file(space, "memory"))
        world.file(space, INSTRUCTIONS).unlink()
    assert "are put back" in call.warnings[0]
    assert await world.notes(space) == await world.notes(BEN) == notes
    assert world.file(space, INSTRUCTIONS).read_text() == "Be brief."
    async with world.call(space):
        world.file(space, "memory/old").mkdir()
        for path in notes:
            world.file(space, path).rename(world.file(space, path.replace("/", "/old/")))
    assert set(await world.notes(BEN)) == {"memory/old/log.md", "memory/old/b.md"}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
async def test_every_appended_line_stays_once_through_crashes(world, monkeypatch, seed):
    chance, lines = random.Random(seed), []

    def crashing(function):
        def run(*arguments, **more):
            if risk and chance.random() < risk:
                raise InterruptedError
            result = function(*arguments, **more)
            if risk and chance.random() < risk:
                raise InterruptedError
            return result

        return run

    def append(space):
        lines.append(f"line {len(lines)}")
        with world.file(space).open("a") as file:
            file.write(f"{lines[-1]}\n")

    async def call(space):
        async with world.call(space):
            await asyncio.sleep(0)
            append(space)

    for name in ("stage", "place", "clear"):
        monkeypatch.setattr(Staging, name, crashing(getattr(Staging, name)))
    for name in ("set_base", "intend", "settle"):
        monkeypatch.setattr(NoteCopies, name, crashing(getattr(NoteCopies, name)))
    risk = 0.02
    for _ in range(25):
        append(chance.choice([TEAM, ANA, BEN]))  # As a background process.
        calls = map(call, chance.choices([TEAM, ANA, BEN], k=2))
        if errors := [e for e in await asyncio.gather(*calls, return_exceptions=True) if e]:
            assert all(isinstance(error, InterruptedError) for error in errors), errors
            world.restart()
    risk = 0
    found = [await world.notes(space) for space in (TEAM, ANA, BEN) * 2][3:]
    assert found[0] == found[1] == found[2] and list(found[0]) == [NOTE]
    assert sorted(found[0][NOTE].splitlines()) == sorted(lines)


def test_a_merge_keeps_what_each_side_added_and_drops_what_either_removed():
    chance, merges = random.Random(1), 0
    for _ in range(500):
        base = [f"{n}\n" for n in range(chance.randrange(8))]
        ours, theirs = sides = [[each for each in base if chance.random() > 0.2] for _ in "ab"]
        for name, side in zip("ab", sides, strict=True):
            for n in range(chance.randrange(3)):
                side.insert(chance.randint(0, len(side)), f"{name}{n}\n")
        if (text := merge(*map("".join, (base, ours, theirs)))) is not None:
            merges += 1
            wanted = {*ours} & {*theirs} | {*ours, *theirs} - {*base}
            assert sorted(text.splitlines(True)) == sorted(wanted)
    assert merges > 300
    assert merge("a", "a\nours", "a\ntheirs") == "a\ntheirs\nours"


@pytest.mark.parametrize(("tool", "named"), [("write_file", "Ana"), ("bash", "one of several")])
async def test_an_edit_during_anothers_command_is_not_put_under_their_name(world, tool, named):
    world.restart(team_mode=False)
    path = f"/workspace/./{INSTRUCTIONS}"
    async with world.call(TEAM, tool, "Ana", path=path) as anas, world.call(TEAM, by="Ben") as bens:
        world.file(TEAM, INSTRUCTIONS).write_text("Be brief.\n")
    assert "+ Be brief." in anas.news[0]
    assert bens.news == (anas.news if tool == "bash" else [])
    [entry] = world.store.audit.entries()
    assert entry.action == "instructions edited" and entry.who.startswith(named)
    assert world.store.reviews.open() == []


async def test_a_private_agents_instructions_reach_neither_admins_nor_the_audit_log(world):
    world.store._db.run("UPDATE agents SET audience = ?", ANA.audience)
    await world.write(ANA, {INSTRUCTIONS: "zebra"})
    assert [entry.subject for entry in world.store.audit.entries()] == ["a private agent"]
    assert world.store.reviews.open() == []


@pytest.mark.parametrize("team", [False, True])
async def test_chat_is_found_only_by_its_audience(world, team):
    def chat(name, audience, own):
        return world.store.conversations.add(MAIN, Place("slack", name), False, audience, own)

    chats = {"open": chat("C1", "", False), "own": chat("G2", "slack:G2", True)}
    chats["unknown"] = chat("C3", None, False)
    for name, each in chats.items():
        world.store.memories.index_chat(each.id, name, "a boat")
    for name, here in chats.items():
        found = await world.store.memories.search_chat(here, "boat ship", team=team)
        assert {hit["author"] for hit in found} == {"open", name, "open" if team else "unknown"}


async def test_what_others_write_does_not_change_the_order_of_hits(world):
    await world.write(TEAM, {"memory/a.md": "layoffs", "memory/b.md": "picnic"})
    search = world.store.memories.search_memory
    before = await search(MAIN, "layoffs picnic", BEN.audience, team=True)
    await world.write(ANA, {f"memory/private/{n}.md": before[0]["text"] for n in range(2)})
    assert await search(MAIN, "layoffs picnic", BEN.audience, team=True) == before


async def test_a_purge_that_a_crash_cut_short_is_not_undone_by_a_copy(world):
    await world.write(ANA, {NOTE: "zebra crossing\n"})
    world.file(ANA).write_text("zebra crossing\nMore\n")
    await world.memory._history.purge(TEAM, NOTE, "An admin")
    world.restart()
    assert await world.notes(ANA) == await world.notes(TEAM) == {}
    assert world.store.memories.recent(MAIN, 9) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_the_operators_rules_come_first(world, encoding):
    await world.write(ANA, {INSTRUCTIONS: "Be brief."})
    (world.home / "rules.md").write_bytes("No café.\r\nEver.\r\n".encode(encoding))
    for space in (TEAM, ANA):
        assert (await world.prompt(space)).startswith("# The operator's rules\n\nNo café.\nEver.\n")
    (world.home / "rules.md").write_bytes(("x\n" * LONGEST_RULES).encode(encoding))
    assert "From line 10001 on" in (await world.memory.prompt(ANA, []))[1]
