"""A local image's /usr and /etc: unpacked Debian packages, with links to the host's files between.

So a package finds its data and libraries at the usual paths, and the host is never written to.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from selfwright_workers.sandboxes import layout
from selfwright_workers.sandboxes.bubblewrap import HOST, shared_etc

_ALTERNATIVE = re.compile(r"--(?:install|slave)\s+\"?(/[\w./+-]+)\"?\s+\S+\s+\"?(/[\w./+-]+)\"?\s")
# Python looks for its modules next to where its program really lies.
_FINDS_ITS_OWN_HOME = re.compile(r"/usr/bin/python3\.\d+")


def write_etc(root: Path) -> None:
    (root / "etc").mkdir(parents=True)
    for name, text in {
        **layout.accounts(),
        "hosts": "127.0.0.1 localhost selfwright\n::1 localhost\n",
        "nsswitch.conf": "hosts: files dns\n",
        "resolv.conf": "",
    }.items():
        (root / "etc" / name).write_text(text)


def link_alternatives(root: Path, scripts: str) -> None:
    """Make the links that packages' scripts ask of update-alternatives, such as libblas.so.3."""
    for link, target in _ALTERNATIVE.findall(scripts.replace("\\\n", " ")):
        place = Path(os.path.realpath(root / link[1:]))
        if place.is_relative_to(root) and os.path.lexists(root / target[1:]):
            with suppress(FileExistsError, FileNotFoundError):
                place.symlink_to(target)


def link_host(root: Path) -> None:
    """Fill the gaps with the host's files. Repeating this adds what the host has gained."""
    for path in shared_etc():
        own = root / path.relative_to("/")
        if not own.parent.is_symlink():
            own.parent.mkdir(parents=True, exist_ok=True)
            _merge(path, own, follow=True)
    if (root / "usr").is_dir():
        _merge(Path("/usr"), root / "usr")


def unlink_host(root: Path) -> None:
    """Take the links to the host's files out again, so that more packages can be unpacked."""
    for parent, folders, files in os.walk(root):
        for path in (Path(parent, name) for name in folders + files):
            if path.is_symlink() and str(path.readlink()).startswith(HOST):
                path.unlink()


def _merge(host: Path, own: Path, follow: bool = False) -> None:
    if not os.path.lexists(own):
        with suppress(FileExistsError):
            if host.is_symlink() and not follow:
                own.symlink_to(host.readlink())  # What it points to may now be a package's.
            elif _FINDS_ITS_OWN_HOME.fullmatch(str(host)):
                shutil.copy(host, own)
            else:
                own.symlink_to(f"{HOST}{host}")
    elif not own.is_symlink() and own.is_dir() and host.is_dir() and os.access(host, os.R_OK):
        for entry in host.iterdir():
            _merge(entry, own / entry.name)
