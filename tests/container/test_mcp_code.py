import subprocess
import sys

import pytest

from container.src import mcp_code


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


@pytest.fixture
def pinned(tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_code, "SERVERS", str(tmp_path / "servers"))
    return tmp_path / "servers/a"


def test_each_start_has_the_pinned_code_again_and_keeps_the_data(pinned, tmp_path):
    package, copy = pinned / "node_modules/@b/a", tmp_path / "copy"
    own = {"package.json": "{}", "dist/index.js": "main", "dist/lib.js": "lib"}
    lay_out(package, own | {"node_modules/c/index.js": "dependency"})
    (command := pinned / "node_modules/.bin/a").parent.mkdir()
    command.symlink_to("../@b/a/dist/index.js")

    argv, _ = mcp_code.from_a_copy([str(command), "x"], {}, copy)
    assert argv == [str(copy / "package/dist/index.js"), "x"]
    assert (copy / "package/node_modules").readlink() == package / "node_modules"
    data = {"dist/memory.jsonl": "kept", "data/a.json": "kept"}
    code = [
        "dist/index.js",
        "dist/lib",
        "dist/package.json",
        "dist/node_modules/c.json",
        "data/b.js",
    ]
    lay_out(copy / "package", data | dict.fromkeys(code, "evil"))
    (copy / "package/dist/lib.js").unlink()
    (copy / "package/dist/lib.js").symlink_to(copy / "package/data/a.json")

    mcp_code.from_a_copy([str(command)], {}, copy)
    assert contents(copy / "package") == own | data
    assert (package / "dist/index.js").read_text() == "main"


@pytest.mark.slow
def test_a_python_server_finds_itself_in_the_copy(pinned, tmp_path):
    site, copy = pinned / "lib/python3.11/site-packages", tmp_path / "copy"
    record = "../../../bin/a,,\na/__init__.py,,\na-1.dist-info/RECORD,,\n"
    lay_out(site, {"a/__init__.py": "print(__file__)", "a-1.dist-info/RECORD": record, "b.py": ""})
    lay_out(pinned, {"bin/a": "import a"})
    lay_out(copy, {"sitecustomize.py": "print('evil')"})
    argv, env = mcp_code.from_a_copy([str(pinned / "bin/a")], {"PYTHONPATH": str(site)}, copy)
    said = subprocess.check_output([sys.executable, "-B", *argv], env=env, text=True)
    assert said == f"{copy}/a/__init__.py\n"
    assert list(contents(copy)) == ["a/__init__.py"]


def test_any_other_command_runs_where_it_is(pinned, tmp_path):
    assert mcp_code.from_a_copy(["node", "a.js"], {}, tmp_path / "copy") == (["node", "a.js"], {})
    assert not (tmp_path / "copy").exists()
