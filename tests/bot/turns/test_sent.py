import os
import shutil
import subprocess
import time
from contextlib import closing

import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.chat import File, Place
from selfwright_bot.store.store import Store
from selfwright_bot.turns.sent import MOST_SENT_BYTES, SentFiles
from selfwright_memory.folder import SPARE_BYTES, FileRefused
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.folders import agent_owner
from tests.support.stores import query


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "small").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("It takes root to mount a small file system.")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def age(copy, hours):
    os.utime(copy.parent, (time.time() - hours * 3600,) * 2)


@pytest.mark.parametrize("megabytes", [40, 19])
async def test_a_copy_that_would_fill_the_disk_is_refused_whole(store, small_disk, megabytes):
    sent, data = SentFiles(store, small_disk / "sent"), bytes(megabytes * 2**20)
    workspace = SpaceFiles(small_disk / "agent", agent_owner())
    workspace.prepare()
    before = set(small_disk.rglob("*"))
    with pytest.raises(Refused, match=r"Not sent\. The disk has \d+ MB free"):
        await sent.keep("big", data)
    with pytest.raises(FileRefused, match="MB free"):
        workspace.add_upload("big", data)
    assert set(small_disk.rglob("*")) - before == {small_disk / "sent"}
    assert (await sent.keep("small", b"fits")).read_bytes() == b"fits"
    assert shutil.disk_usage(small_disk).free > SPARE_BYTES


async def test_a_copy_stays_while_it_waits_and_a_week_for_the_terminal(store, tmp_path):
    sent = SentFiles(store, tmp_path / "sent")
    ages = {"waiting": 999, "delivered": 2, "recent": 0, "shown": 2, "shown long ago": 999}
    copies = {name: await sent.keep(name, b"x") for name in ages}
    for name, copy in copies.items():
        place = Place("terminal" if "shown" in name else "slack", name)
        store.posts.put(f"file:{copy.parent.name}", place, File(name, str(copy), ""), "")
        age(copy, ages[name])
    query(tmp_path, "UPDATE posts SET delivered = version WHERE chat != 'waiting'")
    await sent.prune()
    assert {file.name for file in tmp_path.glob("sent/*/*")} == {"waiting", "recent", "shown"}


async def test_an_hours_files_have_a_limit(store, tmp_path):
    sent = SentFiles(store, tmp_path / "sent")
    os.truncate(earlier := await sent.keep("big", b"x"), MOST_SENT_BYTES)
    with pytest.raises(Refused, match="an hour is the limit"):
        await sent.keep("new", b"x")
    age(earlier, 1.1)
    await sent.keep("new", b"x")
    assert [file.name for file in tmp_path.glob("sent/*/*")] == ["new"]
