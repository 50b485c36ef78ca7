"""The same installation, whoever makes it."""

import os
import shlex
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from selfwright_workers.folders import UNPRIVILEGED_ID, Folders
from tests.installation import Installation
from tests.standins.model import call

USERS = [0, 1000, 1234] if os.geteuid() == 0 else [os.geteuid()]


def python_as(user, folder):
    """A command that runs this Python as that user.

    Where Python or the project lies in a closed folder, such as root's home, the user gets a mount
    namespace in which that folder holds those alone. Nothing changes for anyone else.
    """
    needed = {Path(each).resolve() for each in (sys.base_prefix, sys.prefix)}
    needed.add(Path(__file__).resolve().parents[3])
    stashes, covers, returns = [], {}, []
    for index, path in enumerate(sorted(needed)):
        if closed := [each for each in path.parents if not each.stat().st_mode & stat.S_IXOTH]:
            (stash := folder / f"stash{index}").mkdir()
            stashes.append(["mount", "--bind", path, stash])
            covers[closed[-1]] = ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", closed[-1]]
            returns += [["mkdir", "-p", path], ["mount", "--bind", stash, path]]
    step_down = ["exec", "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    steps = [*stashes, *covers.values(), *returns, [*step_down, sys.executable]]
    script = "; ".join(shlex.join(map(str, step)) for step in steps) + ' "$@"'
    command = folder / "python"
    command.write_text(f'#!/bin/sh\nexec unshare --mount sh -ec {shlex.quote(script)} sh "$@"\n')
    command.chmod(0o755)
    return str(command)


@pytest.mark.parametrize("user", USERS)
def test_memory_can_be_edited_from_the_host_and_nothing_is_world_writable(user, model):
    model.on("remember", call("bash", command="echo 'By the agent' > memory/fact.md; id -u"))
    model.on("add to it", call("write_file", path="memory/fact.md", content="More\n", append=True))
    model.on("edit it", call("edit_file", path="memory/fact.md", old="root", new="both"))

    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to others.
        os.chown(folder := Path(name), user, -1)
        settings = {**model.settings, "HOME": name}
        with Installation(folder, "local", **settings) as installation:
            if user != os.geteuid():
                installation.python = python_as(user, folder)
            chat = installation.chat()
            assert f"Result: {user or UNPRIVILEGED_ID}" in chat.say("remember")
            assert installation.home.stat().st_uid == user

            fact = installation.workspace / "memory/fact.md"
            assert fact.stat().st_uid == (user or UNPRIVILEGED_ID)
            fact.write_text("Edited in place\n")
            chat.say("add to it")
            assert "Edited in place" in model.requests[-1].prompt
            assert fact.read_text() == "Edited in place\nMore\n"

            # As an editor under sudo saves: a new file, which is root's.
            fact.unlink()
            fact.write_text("Replaced by root\n")
            fact.chmod(0o644)
            chat.say("add to it")
            assert "Replaced by root" in model.requests[-1].prompt
            chat.say("edit it")
            assert fact.read_text() == "Replaced by both\nMore\n"

            runtime = Folders(installation.home).runtime
            paths = [installation.home, *installation.home.rglob("*"), *runtime.rglob("*")]
            modes = {path: path.lstat().st_mode for path in paths if not path.is_symlink()}
            assert [path for path, mode in modes.items() if mode & stat.S_IWOTH] == []
            assert chat.finish() == 0
