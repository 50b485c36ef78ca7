"""The bubblewrap command that confines a program, showing it only what it needs of the host."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from selfwright_workers.folders import Folders, agent_owner
from selfwright_workers.jobs import JobFailed
from selfwright_workers.sandboxes import layout
from selfwright_workers.sandboxes.layout import Mount

HOST = "/.host"  # The image's /usr and /etc are links into this, but for the files of its own.
USR_ALIASES = ("bin", "sbin", "lib", "lib32", "lib64", "libx32")
# Much of /etc is private. These are what the host's programs and libraries need of it.
_SHARED_ETC = (
    *("alternatives", "ld.so.*", "localtime", "os-release", "debian_version", "mime.types"),
    *("protocols", "services", "ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust"),
    *("crypto-policies", "ca-certificates", "fonts", "magic", "terminfo", "groff", "papersize"),
    *("python3*", "perl", "java-*", "ImageMagick-*", "ghostscript", "texmf", "libreoffice"),
)
_NETWORK_ETC = ("resolv.conf", "hosts")
# The kernel counts processes by user namespace, so with one each, no agent can starve the others.
_OWN_USER_NAMESPACE = 'if "$0" -Uc /bin/sh -c : 2>&-; then exec "$0" -Uc "$@"; fi; exec "$@"'


def python_prefix() -> Path:
    return Path(sys.base_prefix).resolve()


def _outside_tools() -> list[Path]:
    """The prefixes of a Python or Node that is not the system's, such as pyenv's or nvm's."""
    prefixes = [python_prefix()]
    if node := shutil.which("node"):
        prefixes.append(Path(node).resolve().parent.parent)
    return [prefix for prefix in dict.fromkeys(prefixes) if prefix not in (Path("/usr"), Path("/"))]


def system_path() -> str:
    ours = [f"{prefix}/bin" for prefix in _outside_tools()]
    if python_prefix() == Path("/usr"):  # It must come before a python3 in /usr/local.
        ours.append("/usr/bin")
    return ":".join(dict.fromkeys([*ours, *layout.SYSTEM_PATH.split(":")]))


def shared_etc() -> list[Path]:
    return [path for pattern in _SHARED_ETC for path in Path("/etc").glob(pattern) if path.exists()]


def system_tool(name: str, package: str) -> str:
    """By its full path, so that no package's command can stand in for it."""
    if found := shutil.which(name, path=layout.SYSTEM_PATH):
        return found
    raise JobFailed(f"The local sandbox needs {name}. Run: sudo apt-get install {package}")


def how_to_allow(complaint: str) -> str:
    """The commands that mend what bubblewrap complained of, where we know them."""
    # AppArmor lets it make the namespace, and then denies it every capability there.
    if re.search(r"setting up [ug]id map: Permission denied|loopback: Failed RTM_", complaint):
        profile = "bwrap-userns-restrict"
        return (
            "On Ubuntu 24.04 and later, AppArmor stops it until it has a profile. Run:\n"
            "  sudo apt-get install apparmor-profiles\n"
            f"  sudo cp /usr/share/apparmor/extra-profiles/{profile} /etc/apparmor.d/\n"
            f"  sudo apparmor_parser -r /etc/apparmor.d/{profile}"
        )
    if "namespace" in complaint:
        return (
            "Outside a container, run these, and keep the ones that exist in /etc/sysctl.d:\n"
            "  sudo sysctl user.max_user_namespaces=15000\n"
            "  sudo sysctl kernel.unprivileged_userns_clone=1"
        )
    return ""


def confine(
    folders: Folders,
    image: Path,
    mounts: Sequence[Mount],
    argv: Sequence[str],
    *,
    cwd: str,
    network: bool = False,
) -> list[str]:
    """`/tmp` and `cwd` are empty and in memory, unless they are among the `mounts`."""
    bwrap = shutil.which("bwrap") or system_tool("bwrap", "bubblewrap")
    command = [bwrap, "--die-with-parent", "--unshare-pid", "--unshare-ipc", "--unshare-uts"]
    command += ["--unshare-cgroup-try", "--hostname", "selfwright", "--cap-drop", "ALL"]
    command += [] if network else ["--unshare-net"]
    command += ["--proc", "/proc", "--dev", "/dev"]
    for scratch in sorted({"/dev/shm", "/tmp", cwd} - {mount.target for mount in mounts}):
        command += ["--perms", "1777", "--size", str(layout.SCRATCH_BYTES), "--tmpfs", scratch]
    command += _system(folders, image)
    if network:
        files = (Path("/etc", name) for name in _NETWORK_ETC)
        mounts = [*(Mount(file, str(file)) for file in files if file.exists()), *mounts]
    for mount in mounts:
        command += _bind(mount)
    command += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", cwd]

    # Its own session, so that a signal to its process group reaches nothing outside.
    limited = [system_tool("setsid", "util-linux"), system_tool("nice", "coreutils")]
    limited += [system_tool("prlimit", "util-linux"), f"--nproc={layout.PROCESSES}", "--core=0"]
    limited += [f"--data={layout.MEMORY_BYTES}", "--", *argv]
    if os.geteuid() != 0:
        return [*command, "--unshare-user", "--", *limited]
    # A user namespace of root's would only disguise root. So mount as root, then switch user.
    for capability in ("CAP_SETUID", "CAP_SETGID", "CAP_SETPCAP"):
        command += ["--cap-add", capability]
    user, group = agent_owner()
    command += ["--", system_tool("setpriv", "util-linux"), f"--reuid={user}", f"--regid={group}"]
    command += ["--clear-groups", "--inh-caps=-all", "--bounding-set=-all", "--no-new-privs"]
    return [
        *command,
        "/bin/sh",
        "-c",
        _OWN_USER_NAMESPACE,
        system_tool("unshare", "util-linux"),
        *limited,
    ]


def _bind(mount: Mount) -> list[str]:
    # bubblewrap would make the missing parents readable by their owner alone.
    parents = reversed(Path(mount.target).parents[:-1])
    words = [word for parent in parents for word in ("--dir", str(parent))]
    return [*words, "--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]


def _system(folders: Folders, image: Path) -> list[str]:
    own_usr = image / "root/usr"
    mounts = [
        Mount(Path("/usr"), f"{HOST}/usr"),
        Mount(own_usr if own_usr.is_dir() else Path("/usr"), "/usr"),
        Mount(image / "root/etc", "/etc"),
        Mount(image / "packages", layout.PACKAGES),
        *(Mount(path, f"{HOST}{path}") for path in shared_etc()),
    ]
    for prefix in _outside_tools():
        parts = [prefix / name for name in ("bin", "lib", "lib64", "include")]
        if not prefix.is_relative_to("/usr"):
            mounts += [Mount(part, str(part)) for part in parts if part.is_dir()]
    mounts += [Mount(path, f"/opt/{path.name}") for path in image.glob("root/opt/*")]
    words = []
    for alias in (Path("/", name) for name in USR_ALIASES):
        if alias.is_symlink():
            words += ["--symlink", str(alias.readlink()), str(alias)]
            words += ["--dir", HOST, "--symlink", str(alias.readlink()), f"{HOST}{alias}"]
        elif alias.is_dir():
            mounts.append(Mount(alias, str(alias)))
    words += [word for mount in mounts for word in _bind(mount)]

    # The data folder, or the project with its .env, may lie in /usr, as in /usr/src/app.
    private = {folders.home, Path.cwd(), Path("/usr/etc"), Path("/usr/local/etc")}
    for folder in sorted(private, reverse=True):
        needed = any(prefix.is_relative_to(folder) for prefix in _outside_tools())
        system = folder.parent == Path("/usr") and folder.name not in ("etc", "src")
        if Path("/usr") in folder.parents and folder.is_dir() and not (needed or system):
            for place in (f"{HOST}{folder}", *(() if own_usr.is_dir() else (str(folder),))):
                words += ["--tmpfs", place, "--remount-ro", place]
    return words
