"""Lets a pinned server write beside its own code, which is read-only and shared.

It runs from a copy of its own package, without what that depends on. Each start makes the copy's
code what was pinned again, and keeps the other files that the server has added.
"""

import csv
import filecmp
import os
import shutil
import sys
from pathlib import Path

SERVERS = "/opt/mcp/servers"
_LARGEST_BYTES = 20_000_000
_CODE_ENDINGS = (".js", ".cjs", ".mjs", ".node", ".wasm", ".py", ".pyc", ".pth", ".so", "-info")
_CODE_NAMES = ("node_modules", "package.json")


def from_a_copy(
    argv: list[str], env: dict[str, str], copy: Path
) -> tuple[list[str], dict[str, str]]:
    """The command and variables that run it so. Unchanged if it is not pinned, or is too large."""
    command = next((Path(word) for word in argv if word.startswith(f"{SERVERS}/")), None)
    if command is None or not command.exists():
        return argv, env
    if command.parent.name == ".bin":
        modules, script = command.parent.parent, command.resolve()
        parts = script.relative_to(modules.resolve()).parts
        package = modules.joinpath(*parts[: 2 if parts[0].startswith("@") else 1])
        own = {each.name: each for each in package.iterdir()}
        if _fits(own):
            _restore(copy, {"node_modules": modules, "package": package})
            moved = copy / "package" / script.relative_to(package.resolve())
            return [str(moved) if word == str(command) else word for word in argv], env
    elif _fits(own := _python_modules(command)):
        _restore(copy, own)
        path = [str(copy), *filter(None, [env.get("PYTHONPATH")])]
        return argv, env | {"PYTHONPATH": ":".join(path)}
    return argv, env


def _python_modules(command: Path) -> dict[str, Path]:
    """The top-level files and folders of the distribution that brought this command."""
    for record in command.parent.parent.glob("lib/*/site-packages/*.dist-info/RECORD"):
        if f"/bin/{command.name}," in (text := record.read_text("utf-8")):
            tops = {row[0].partition("/")[0] for row in csv.reader(text.splitlines()) if row}
            return {
                top: record.parent.parent / top
                for top in tops - {"..", "__pycache__", record.parent.name}
                if top.partition(".")[0] not in sys.stdlib_module_names  # It would come first.
            }
    return {}


def _fits(own: dict[str, Path]) -> bool:
    size = sum(path.lstat().st_size for path in own.values())
    for top in (path for name, path in own.items() if name != "node_modules"):
        for folder, folders, files in os.walk(top):
            folders[:] = [name for name in folders if name != "node_modules"]
            size += sum(Path(folder, name).lstat().st_size for name in files)
    return 0 < size <= _LARGEST_BYTES


def _restore(copy: Path, pinned: dict[str, Path]) -> None:
    if copy.is_symlink() or copy.is_file():
        copy.unlink()
    copy.mkdir(parents=True, exist_ok=True)
    stems = {Path(name).stem for name in pinned}  # Node takes a file `a` before `a.js`.
    for added in [each for each in copy.iterdir() if each.name not in pinned]:
        name = added.name
        if name.endswith(_CODE_ENDINGS) or name in _CODE_NAMES or added.is_symlink():
            _remove(added)
        elif added.is_dir():
            _restore(added, {})
        elif name in stems:
            added.unlink()
    for name, source in pinned.items():
        target = copy / name
        if name == "node_modules" or source.is_symlink():
            if not (target.is_symlink() and target.readlink() == source):
                _remove(target)
                target.symlink_to(source)
        elif source.is_dir():
            _restore(target, {each.name: each for each in source.iterdir()})
        elif not _is_same(source, target):
            _remove(target)
            shutil.copy2(source, target)


def _is_same(source: Path, target: Path) -> bool:
    if target.is_symlink() or not target.is_file():
        return False
    filecmp.clear_cache()  # It would believe a file's size and time.
    return source.stat().st_mode == target.stat().st_mode and filecmp.cmp(source, target, False)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
