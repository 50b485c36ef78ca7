"""What goes wrong on a machine ends in a sentence and a fix, from every command."""

import errno
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

from selfwright_bot.base.errors import CannotStart, Refused
from selfwright_bot.base.faults import explain
from selfwright_bot.cli import main
from selfwright_bot.store.store import FILE_NAME, Store
from selfwright_bot.store.vault import Vault
from tests.standins.telegram import TelegramStandIn

READERS = ["agents", "status", "changes", "audit", "audit verify", "logs", "backup out.tar.gz"]
ALL = [*READERS, "serve", "chat", "undo", "doctor", "init --no-input", "secret list", "worker"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.endswith(("_TOKEN", "_KEY", "_URL"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SELFWRIGHT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SELFWRIGHT_SANDBOX", "local")
    return tmp_path / "home"


def fails(command):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code == 1, result.output
    return result.output


@pytest.mark.parametrize("command", ALL)
def test_a_data_folder_that_is_a_file(home, command):
    home.touch()
    assert f"Cannot use {home}: Not a directory. Set SELFWRIGHT_HOME" in fails(command)


@pytest.mark.parametrize("command", ALL)
def test_a_deleted_working_folder(home, command):
    home.parent.rmdir()
    assert "has been deleted. Change to another" in fails(command)


@pytest.mark.parametrize("name", ["logs", "cache", "agents", "secrets", "agents/main"])
def test_a_file_where_a_folder_should_be(home, name):
    (home / name).parent.mkdir(parents=True)
    (home / name).touch()
    assert "Cannot use" in (said := fails("chat")) and "Move it away" in said


@pytest.mark.parametrize("name", [".", FILE_NAME, "cache", "agents"])
def test_what_cannot_be_written(home, name):
    for folder in (home, home / "cache", home / "agents"):
        folder.mkdir(0o700)
    Store(home).close()
    (home / name).chmod(0o500)
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    argv = [*as_a_user, sys.executable, "-m", "selfwright_bot", "undo"]
    said = subprocess.run(argv, capture_output=True, text=True).stderr
    assert said.startswith(f"Error: Cannot use {home / name}") and "Permission denied. " in said


@pytest.mark.parametrize(
    "command", ["agents", "changes", "audit", "backup out.tar.gz", "doctor", "undo"]
)
def test_a_partly_damaged_store(home, command):
    damage_a_store(home)
    assert "damaged" in (said := fails(command)) and "restore" in said


def test_serve_on_a_partly_damaged_store(selfwright):
    damage_a_store(selfwright.home)
    with TelegramStandIn() as telegram:
        said = selfwright.run("serve", status=1, **telegram.settings)
    said += selfwright.run("status", status=1)
    assert "is damaged" in said and "Traceback" not in said


def damage_a_store(home):
    home.mkdir(0o700)
    Store(home).close()
    with closing(sqlite3.connect(home / FILE_NAME)) as connection:
        [size] = connection.execute("PRAGMA page_size").fetchone()
        pages = connection.execute("SELECT rootpage FROM sqlite_schema WHERE rootpage").fetchall()
    with (home / FILE_NAME).open("r+b") as file:
        for [page] in pages:
            file.seek((page - 1) * size)
            file.write(b"\xff" * size)


def test_a_damaged_secret_stops_only_what_needs_it(home):
    vault = Vault(home)
    vault.set("GOOD", "a good value")
    (home / "secrets/BAD").write_bytes(b"\xff\xfe")
    assert vault.hide("a good value") == "${GOOD}"
    with pytest.raises(Refused, match="selfwright secret set BAD"):
        vault.fill("${BAD}")
    assert "The secret BAD is damaged" in fails("doctor")


@pytest.mark.parametrize("name", ["SELFWRIGHT_CA_BUNDLE", "SSL_CERT_FILE"])
@pytest.mark.parametrize("command", ["serve", "chat", "doctor", "init --no-input"])
def test_a_bundle_with_no_certificate(home, monkeypatch, name, command):
    (bundle := home.parent / "bundle.crt").write_text("<html>")
    monkeypatch.setenv(name, str(bundle))
    assert f"Set {name} to a file of PEM" in fails(command)


@pytest.mark.parametrize(
    "url", ["redis://a:b", "unix://{}/none", "unix://{}/none?db=x", "unix://{}/none?nonsense=1"]
)
def test_a_bad_redis_url(home, monkeypatch, url):
    monkeypatch.setenv("REDIS_URL", url.format(home))
    assert "REDIS_URL" in fails("chat")


def test_a_port_in_use(selfwright):
    with socket.create_server(("127.0.0.1", 0)) as taken, TelegramStandIn() as telegram:
        address = {"SELFWRIGHT_MONITOR_ADDRESS": f"127.0.0.1:{taken.getsockname()[1]}"}
        said = selfwright.run("serve", status=1, **telegram.settings, **address)
    assert "to a free address" in said and "Traceback" not in said


@pytest.mark.parametrize("command", ["status", "doctor", "chat"])
def test_a_closed_pipe_ends_it_quietly(home, command):
    reading, writing = os.pipe()
    os.close(reading)
    argv = [sys.executable, "-m", "selfwright_bot", command]
    ran = subprocess.run(argv, input="/help\n", stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert ran.stderr == ""


def test_faults_are_explained_inside_a_group_and_bugs_are_not():
    read_only = OSError(errno.EROFS, "Read-only file system", "/data")
    assert explain(ExceptionGroup("", [read_only, CannotStart("No.")])).splitlines() == [
        "Cannot use /data: Read-only file system. "
        "Mount it for writing, or set SELFWRIGHT_HOME to a folder that you can write.",
        "No.",
    ]
    assert "as its owner" in explain(PermissionError(errno.EACCES, "Permission denied", "/data"))
    assert explain(ExceptionGroup("", [read_only, KeyError()])) is None
