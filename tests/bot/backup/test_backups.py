import io
import json
import os
import random
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from datetime import UTC, datetime

import pytest

from selfwright_bot.backup import archive
from selfwright_bot.backup.create import create_backup
from selfwright_bot.backup.restore import restore
from selfwright_bot.base.errors import Refused
from selfwright_bot.store.store import FILE_NAME, Store
from selfwright_memory.folder import SPARE_BYTES
from selfwright_workers.folders import Folders, agent_owner
from tests.installation import Installation
from tests.standins.model import Held, ModelStandIn, call

VERSION = "python3 -c 'import cowsay; print(cowsay.__version__)'"
SECRET = "tracker-secret-5f1c"


@pytest.fixture(scope="module")
def used_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("used")
    with ModelStandIn() as model, Installation(folder, "local", **model.settings) as installation:
        installation.run("chat", input="Remember the lighthouse\n")
    assert not model.refusals
    return installation.home


@pytest.fixture
def used(used_home, selfwright):
    """An installation that has run once."""
    subprocess.run(["cp", "-a", used_home, selfwright.home], check=True)  # With its owners.
    return selfwright


@pytest.fixture
def elsewhere(tmp_path_factory, model):
    with Installation(tmp_path_factory.mktemp("elsewhere"), "local", **model.settings) as other:
        yield other


def backup_of(installation, *options):
    file = installation.folder / f"backup{len(options)}.tar.gz"
    installation.run("backup", str(file), *options)
    return file


def test_a_running_bot_comes_back_elsewhere_with_its_approved_versions(
    sandboxed, model, tmp_path_factory
):
    model.on("take a note", call("write_file", path="memory/boat.md", content="The boat is red."))
    chat = sandboxed.chat()
    chat.say("take a note", "/install pip cowsay==6.0", "/approve", "/install npm ms")
    file = backup_of(sandboxed)
    assert chat.finish() == 0

    with Installation(tmp_path_factory.mktemp("new"), sandboxed.kind, **model.settings) as new:
        assert "Restored the backup" in new.run("restore", str(file))
        assert new.image() is None
        model.on("look around", call("bash", command=f"{VERSION}; cat memory/boat.md"))
        chat = new.chat()
        chat.say("look around")
        assert model.requests[-1].results[0].split("\n")[:2] == ["6.0", "The boat is red."]
        assert "take a note" in model.requests[-1].history
        assert "Live" in chat.say("/approve")  # The card that was open.
        assert "intact" in new.run("audit", "verify")


def test_work_that_was_under_way_is_not_done_a_second_time(selfwright, elsewhere, model):
    model.on("pay the invoice", held := Held(call("bash", command="touch paid")))
    chat = selfwright.chat()
    chat.type("pay the invoice")
    assert held.reached.wait(60)
    file = backup_of(selfwright)
    held.release()
    assert chat.finish() == 0

    assert "Work under way in 1 conversation" in elsewhere.run("restore", str(file))
    asked = len(model.requests)
    assert "I was restored from a backup" in elsewhere.run("chat", input="/status\n")
    assert len(model.requests) == asked and not (elsewhere.workspace / "paid").exists()


def test_secrets_come_along_only_when_asked_for(used, elsewhere):
    used.run("secret", "set", "TRACKER", input=SECRET)
    without, with_them = backup_of(used), backup_of(used, "--with-secrets")
    with tarfile.open(without) as tar:
        contents = b"".join(tar.extractfile(each).read() for each in tar if each.isreg())
    assert b"lighthouse" in contents and SECRET.encode() not in contents
    assert with_them.stat().st_mode & 0o777 == 0o600

    assert "selfwright secret set TRACKER" in elsewhere.run("restore", str(without))
    assert elsewhere.run("secret", "list") == ""
    elsewhere.run("restore", str(with_them), "--replace")
    assert (elsewhere.home / "secrets/TRACKER").read_text() == SECRET


def test_nothing_is_overwritten_unasked_and_what_is_replaced_is_kept(used):
    file = backup_of(used)
    assert "exists already" in used.run("backup", str(file), status=1)
    (used.workspace / "newer.txt").write_text("since the backup")
    assert "holds data already" in used.run("restore", str(file), status=1)
    chat = used.chat()
    assert "Another Selfwright" in used.run("restore", str(file), "--replace", status=1)
    assert chat.finish() == 0 and (used.workspace / "newer.txt").exists()

    used.run("restore", str(file), "--replace")
    assert not (used.workspace / "newer.txt").exists()
    [kept] = used.home.glob("replaced-*/agents/main/workspace/newer.txt")
    assert kept.read_text() == "since the backup"


def test_a_damaged_archive_is_refused_whole(used, tmp_path):
    whole, chance = backup_of(used).read_bytes(), random.Random(1)
    damaged = [b"", b"not a backup", whole + b"\0", whole[:-1]]
    for at in [0, len(whole) - 1, *(chance.randrange(len(whole)) for _ in range(30))]:
        damaged += [whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]]
    for data in damaged:
        (tmp_path / "damaged").write_bytes(data)
        with pytest.raises(Refused, match=r"Nothing was restored.*another backup"):
            restore(Folders(tmp_path / "new/home"), tmp_path / "damaged", replace=False)
        assert not (tmp_path / "new").exists()


def sealed(file, *members, format=archive.FORMAT):
    manifest = archive.Manifest(format=format, version="9", taken=datetime.now(UTC), secrets=[])
    with archive.writing(file, manifest) as tar:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            tar.addfile(member, io.BytesIO())
    return file


WORKSPACE = ("agents/main/workspace", tarfile.DIRTYPE, "")


@pytest.mark.parametrize(
    "members",
    [
        [("../out", tarfile.REGTYPE, "")],
        [("cache/docker/records/x.json", tarfile.REGTYPE, "")],
        [WORKSPACE, ("agents/main/workspace/pipe", tarfile.FIFOTYPE, "")],
        [WORKSPACE, ("agents/main/workspace/db", tarfile.LNKTYPE, FILE_NAME)],
        [
            WORKSPACE,
            ("agents/main/workspace/up", tarfile.SYMTYPE, "../../../../../.."),
            ("agents/main/workspace/up/out", tarfile.REGTYPE, ""),
        ],
    ],
)
def test_an_archive_cannot_put_a_file_where_no_backup_has_one(tmp_path, members):
    file = sealed(tmp_path / "file", *members)
    with pytest.raises(Refused, match="which no backup can hold"):
        restore(Folders(tmp_path / "home"), file, replace=False)
    assert list(tmp_path.iterdir()) == [file]


def test_a_newer_format_or_schema_says_to_upgrade(used, tmp_path):
    with closing(sqlite3.connect(used.home / FILE_NAME)) as store:
        store.execute("PRAGMA user_version = 999")
    for file in (backup_of(used), sealed(tmp_path / "file", format=archive.FORMAT + 1)):
        with pytest.raises(Refused, match=r"newer Selfwright.*Upgrade this one"):
            restore(Folders(tmp_path / "new"), file, replace=False)


def test_a_workspace_comes_back_as_it_was_and_brings_nothing_of_the_host(used, tmp_path):
    old, new = used.workspace, Folders(tmp_path / "new")
    (tmp_path / "host.txt").write_text("the host's own")
    (old / "link").symlink_to(tmp_path / "host.txt")
    odd = os.fsdecode(b"caf\xe9\n.sh")
    (old / odd).write_text("echo hi")
    (old / odd).chmod(0o4755)
    (old / "twin").hardlink_to(old / odd)
    os.mkfifo(old / "pipe")
    with (old / "sparse").open("wb") as sparse:
        sparse.seek(2**36)
        sparse.write(b"end")

    create_backup(Folders(used.home), tmp_path / "file", with_secrets=False)
    restore(new, tmp_path / "file", replace=False)
    back = new.workspace("main")
    assert (back / "link").readlink() == tmp_path / "host.txt"
    assert (back / odd).read_text() == "echo hi" and (back / odd).samefile(back / "twin")
    assert (back / odd).stat().st_mode & 0o7777 == 0o755
    assert not (back / "pipe").exists()
    status = (back / "sparse").stat()
    assert (status.st_size, status.st_blocks < 100) == (2**36 + 3, True)
    with closing(Store(new.home, read_only=True)) as store:
        assert "lighthouse" in json.dumps(store.transcripts.messages(1))


def test_private_spaces_and_the_rules_come_back(used, tmp_path):
    old, new = Folders(used.home), Folders(tmp_path / "new")
    for folder in (old.workspace("main", "slack-u1"), old.draft("main", "telegram--5")):
        folder.mkdir(parents=True)
        (folder / "mine").write_text(folder.parent.name)
    (old.home / "rules.md").write_text("Be kind.")

    create_backup(old, tmp_path / "file", with_secrets=False)
    restore(new, tmp_path / "file", replace=False)
    assert (new.home / "rules.md").read_text() == "Be kind."
    for folder in (new.workspace("main", "slack-u1"), new.draft("main", "telegram--5")):
        assert (folder / "mine").read_text() == folder.parent.name
        assert {each.stat().st_uid for each in (folder, folder / "mine")} == {agent_owner()[0]}
        assert folder.parent.stat().st_mode & 0o777 == 0o700
    assert not list(new.workspace("main").rglob("mine"))


@pytest.mark.parametrize("free", [SPARE_BYTES, SPARE_BYTES + 2**23])
def test_a_backup_that_would_fill_the_disk_is_refused(used, tmp_path, monkeypatch, free):
    (used.workspace / "large").write_bytes(bytes(2**23))
    (out := tmp_path / "out").mkdir()
    usage = shutil.disk_usage(out)._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(Refused, match="No backup was made: No space left"):
        create_backup(Folders(used.home), out / "file", with_secrets=False)
    assert list(out.iterdir()) == []
