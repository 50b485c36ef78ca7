import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.settings import Settings
from selfwright_bot.services import ensure_programs

ROOT = Path(__file__).parents[3]
ENSURE = """
from selfwright_bot.services import ensure_programs
from selfwright_bot.base.settings import Settings
ensure_programs(Settings(sandbox="local", redis_url=None))
"""


@pytest.fixture
def add_program(tmp_path, monkeypatch):
    """A machine with no programs but those that the test adds."""

    def add(name, script="exit 1"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    return add


@pytest.mark.parametrize(
    ("manager", "ending"),
    [
        ("apt-get", "&& sudo apt-get install -y --no-install-recommends redis-server bubblewrap"),
        ("dnf", "sudo dnf install -y /usr/bin/redis-server bubblewrap"),
        ("pacman", "sudo pacman -S --needed --noconfirm valkey bubblewrap"),
        ("zypper", "sudo zypper --non-interactive install redis bubblewrap"),
        ("apk", "sudo apk add redis bubblewrap"),
    ],
)
def test_away_from_a_terminal_the_line_to_run_is_given(add_program, monkeypatch, manager, ending):
    add_program(manager)
    add_program("sudo")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(CannotStart) as caught:
        ensure_programs(Settings(sandbox="local", redis_url=None))
    assert str(caught.value).endswith(ending)


def test_bubblewrap_is_needed_only_where_docker_is_not_used(add_program):
    add_program("valkey-server")
    ensure_programs(Settings(sandbox="docker", redis_url=None))
    with pytest.raises(CannotStart, match=r"needs bubblewrap\."):
        ensure_programs(Settings(sandbox="auto", redis_url=None))


@pytest.mark.parametrize(("typed", "installs"), [(b"\n", True), (b"n\n", False), (b"\x04", False)])
def test_at_a_terminal_nothing_is_installed_without_a_yes(add_program, tmp_path, typed, installs):
    add_program("bwrap")
    add_program("sudo", 'exec "$@"')
    add_program("apk", f'/bin/cp "$0" {tmp_path}/redis-server')
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    ran = subprocess.run([sys.executable, "-c", ENSURE], stdin=terminal, stdout=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert (tmp_path / "redis-server").exists() is installs
    assert (ran.returncode == 0) is installs


def test_make_says_what_to_do_without_a_new_enough_python(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    ran = subprocess.run(["make", "run", "PYTHON=false"], cwd=tmp_path, capture_output=True)
    assert ran.returncode != 0
    assert b"needs Python 3.11 or newer" in ran.stderr
