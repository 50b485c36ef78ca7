import asyncio
import os
import random
import shutil
import signal
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from selfwright_bot.app import control
from selfwright_bot.cluster import volumes
from selfwright_bot.cluster.feature import volumes_feature
from selfwright_bot.cluster.volumes import VolumeWorkspaces
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.domain.agents import MAIN, Space
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_memory.folder import FileRefused, Folder
from selfwright_memory.moving import unpack_space
from selfwright_memory.notes import INSTRUCTIONS
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.folders import agent_owner
from selfwright_workers.jobs import (
    JobFailed,
    ListVolumes,
    OpenVolume,
    Outage,
    VolumeList,
    VolumeName,
)

TEAM, ANA, BEN = Space(MAIN), Space(MAIN, "telegram:1"), Space(MAIN, "telegram:2")


class Nodes:
    """Does the volumes' jobs with folders and processes."""

    def __init__(self, loopback):
        self.loopback, self.keepers, self.down = loopback, {}, set()
        self.workspaces = VolumeWorkspaces(
            loopback.folders, self, loopback.gateway, shares_team=False
        )

    def volume(self, folder):
        return self.loopback.folder / "volumes" / (folder or "team")

    async def run(self, job):
        if isinstance(job, ListVolumes):
            names = (each.name for each in self.volume(None).parent.glob("telegram-*"))
            return VolumeList(volumes=[VolumeName(agent=MAIN, space=name) for name in names])
        if (folder := job.volume.space) in self.down:
            raise Outage("Its node is down.")
        if old := self.keepers.pop(folder, None):
            await old.wait()
        if isinstance(job, OpenVolume):
            self.keepers[folder] = await self.loopback.start(
                "keeper", self.volume(folder), job.access
            )
        elif job.delete:
            shutil.rmtree(self.volume(folder))
        return None


@pytest.fixture
def nodes(loopback):
    return Nodes(loopback)


@pytest.fixture
def memory(nodes):
    home = nodes.loopback.folders.home
    with closing(Store(home)) as store:
        first = store.agents.add_revision(shipped_revision(), None)
        store.agents.add(MAIN, MAIN, first.id, "main", None)
        yield Memory(home, nodes.workspaces, store, Vault(home), team_mode=True)


async def shell(nodes, memory, space, command):
    await memory.prepare(space, shipped_revision())
    async with memory.call(space, "Someone", "bash", {}):
        folder = nodes.volume(space.folder) / "workspace"
        process = await asyncio.create_subprocess_shell(command, cwd=folder, stdout=-1)
        return (await process.communicate())[0].decode()


async def test_files_come_and_go_and_links_are_not_followed(nodes):
    ana, data = nodes.workspaces.of(ANA), random.Random(1).randbytes(5 * 2**20)
    assert not (ana.exists or ana.is_open)
    paths = await asyncio.gather(*(ana.run(SpaceFiles.add_upload, "é.bin", data) for _ in "12"))
    assert sorted(paths) == ["/workspace/uploads/é-2.bin", "/workspace/uploads/é.bin"]
    assert await ana.run(SpaceFiles.read, "uploads/é.bin", len(data)) == data

    root = nodes.volume(ANA.folder) / "workspace"
    (root / "link").symlink_to(nodes.loopback.folders.home / "proxy-ca.pem")
    (root / (odd := os.fsdecode(b"\xff"))).touch()
    with pytest.raises(FileRefused, match="links are not followed"):
        await ana.run(SpaceFiles.read, "link", 10_000)
    assert odd in (await ana.run(SpaceFiles.entries, "", 10)).modes

    await ana.run(SpaceFiles.lay_out_draft, {"small": "ok", "large": "too large"})
    draft = await ana.run(SpaceFiles.read_draft, ["small", "large"], 2)
    assert draft == {"small": b"ok", "large": "large is larger than 2 bytes."}

    await nodes.workspaces.remove(TEAM)
    assert not nodes.volume(ANA.folder).exists() and not nodes.workspaces.of(ANA).exists


async def test_a_keeper_ends_when_idle_unless_a_container_has_its_volume(nodes, monkeypatch):
    monkeypatch.setattr(volumes, "IDLE_SECONDS", 0)
    for space in (ANA, BEN):
        await nodes.workspaces.of(space).run(SpaceFiles.add_upload, "a", b"kept")
    await nodes.workspaces.close_idle([Space(MAIN, BEN.audience, "crm")])
    assert list(nodes.keepers) == [BEN.folder]
    assert await nodes.workspaces.of(ANA).run(SpaceFiles.read, "uploads/a", 10) == b"kept"


async def test_notes_spread_and_others_carry_on_without_the_teams_node(nodes, memory):
    await shell(nodes, memory, ANA, "echo Ours >memory/a.md; mkdir memory/private")
    await shell(nodes, memory, ANA, "echo zebra >memory/private/b.md")
    assert not nodes.workspaces.of(TEAM).exists  # No prompt or private call needs it.
    prompt = str((await memory.prompt(BEN, []))[0])
    assert "- memory/a.md: Ours" in prompt and "There is no `/team`" in prompt
    assert await shell(nodes, memory, TEAM, f"cat memory/*; echo Brief >{INSTRUCTIONS}") == "Ours\n"

    nodes.down.add(None)
    nodes.keepers[None].send_signal(signal.SIGSTOP)
    with pytest.raises(Outage, match="node does not answer"):
        await shell(nodes, memory, TEAM, "true")
    assert await shell(nodes, memory, BEN, f"cat memory/* {INSTRUCTIONS}") == "Ours\nBrief\n"
    assert str((await memory.prompt(BEN, []))[0]).startswith("Brief\n")
    with pytest.raises(JobFailed, match="node is down"):
        await shell(nodes, memory, TEAM, "true")
    with pytest.raises(JobFailed, match="node is down"):
        await memory.require(TEAM)


@pytest.mark.parametrize(("space", "team_mode"), [(TEAM, True), (TEAM, False), (ANA, True)])
async def test_notes_outlast_the_loss_of_their_volume(nodes, memory, space, team_mode):
    memory.team_mode, note = team_mode, "memory/private/a.md"
    await shell(nodes, memory, space, f"mkdir memory/private; echo Kept >{note}")
    await nodes.workspaces.of(space).close()
    shutil.rmtree(nodes.volume(space.folder))
    assert await shell(nodes, memory, space, f"cat {note}; rm {note}") == "Kept\n"
    assert await shell(nodes, memory, space, f"cat {note} 2>&-") == ""


async def test_no_turn_goes_on_while_work_on_its_volume_fails(nodes, memory):
    await shell(nodes, memory, ANA, "true")
    await shell(nodes, memory, BEN, "echo News >memory/a.md")
    (obstacle := nodes.volume(ANA.folder) / "staged").symlink_to("nowhere")
    for attempt in (lambda: shell(nodes, memory, ANA, "true"), lambda: memory.require(ANA)):
        with pytest.raises(JobFailed, match="Its volume can't be used"):
            await attempt()
    obstacle.unlink()
    await memory.require(ANA)
    assert await shell(nodes, memory, ANA, "cat memory/a.md") == "News\n"


async def test_a_purge_waits_for_no_closed_volume_and_misses_none(nodes, memory):
    await shell(nodes, memory, ANA, "echo zebra >memory/a.md")
    await shell(nodes, memory, BEN, "true")
    await nodes.workspaces.of(BEN).close()
    copies = [nodes.volume(each.folder) / "workspace/memory/a.md" for each in (ANA, BEN)]
    assert await memory.purge(TEAM, "memory/a.md", "An admin") == 1
    assert [each.exists() for each in copies] == [False, True] and memory.can_finish_a_purge()
    await memory.finish_purges()
    assert not copies[1].exists() and not memory.can_finish_a_purge()


async def backup(nodes, name):
    """The command's exit status, its errors, and the uploads in its file."""
    folder, folders = nodes.loopback.folder, nodes.loopback.folders
    settings = {"SELFWRIGHT_HOME": str(folders.home), "SELFWRIGHT_SANDBOX": "kubernetes"}
    command = (sys.executable, "-m", "selfwright_bot", "backup", name)
    folders.runtime.mkdir(exist_ok=True)
    async with control.answering(folders, volumes_feature(nodes.workspaces, list, None).controls):
        process = await asyncio.create_subprocess_exec(
            *command, cwd=folder, env=settings, stderr=asyncio.subprocess.PIPE
        )
        errors = (await process.communicate())[1].decode()
    shutil.rmtree(folders.runtime)
    with tarfile.open(folder / name) as tar:
        uploads = [Path(each).name for each in tar.getnames() if "/uploads/" in each]
    return process.returncode, errors, uploads


async def test_a_backup_that_lacks_a_workspace_is_kept_but_fails(nodes, memory):
    for space, name in ((ANA, "anas"), (BEN, "bens")):
        await nodes.workspaces.of(space).run(SpaceFiles.add_upload, name, b"kept")
    assert await backup(nodes, "complete") == (0, "", ["anas", "bens"])

    await nodes.workspaces.of(ANA).close()
    nodes.down.add(ANA.folder)
    status, errors, uploads = await backup(nodes, "incomplete")
    assert (status, uploads) == (1, ["bens"])
    assert f"Left out 'agents/main/spaces/{ANA.folder}': Its node is down." in errors
    assert "it lacks 1 workspace" in errors and "back up again" in errors


async def test_a_restore_sets_aside_a_volume_that_its_backup_lacks(nodes):
    (old := nodes.volume(ANA.folder) / "workspace").mkdir(parents=True)
    (old / "later").touch()
    (agents := nodes.loopback.folders.agents).mkdir()
    (agents / volumes.RESTORED).touch()
    await nodes.workspaces.open()
    assert await nodes.workspaces.of(ANA).run(SpaceFiles.existing, ["later"]) == []
    assert list(old.parent.glob("replaced/*/workspace/later"))
    assert not (agents / volumes.RESTORED).exists()


async def test_files_in_the_data_folder_move_to_their_volume_and_can_be_fetched(nodes):
    here, data = (
        nodes.loopback.folders.agent(MAIN, ANA.folder),
        random.Random(2).randbytes(9 * 2**20),
    )
    for path in ("workspace/big", "draft/src/a.py", "servers/crm/state/token"):
        (here / path).parent.mkdir(parents=True)
        (here / path).write_bytes(data)
    (here / "workspace/link").symlink_to("/etc/passwd")
    (old := nodes.volume(ANA.folder) / "workspace").mkdir(parents=True)
    (old / "earlier").touch()
    assert nodes.workspaces.spaces_of(MAIN) == [Space(MAIN, ANA.folder)]

    tar, copy = nodes.loopback.folder / "tar", nodes.loopback.folder / "copy"
    assert await nodes.workspaces.of(ANA).download(tar) == ([], [])
    assert list(here.iterdir()) == []
    assert list(old.parent.glob("replaced/*/workspace/earlier"))
    unpack_space(tar, Folder(copy, agent_owner()))
    assert sorted(each.name for each in (copy / "workspace").iterdir()) == ["big", "link"]
    assert (copy / "workspace/link").is_symlink()
    assert (copy / "draft/src/a.py").read_bytes() == data
    assert (copy / "servers/crm/state/token").read_bytes() == data
