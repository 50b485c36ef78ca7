"""A container's paths, limits and environment, which are the same in every sandbox."""

from dataclasses import dataclass
from pathlib import Path

from selfwright_workers.folders import agent_owner

RUNNER = ("/bin/sh", "-c", 'mkdir -p "$HOME"; exec python3 -I /app/src/main.py')
WORKSPACE = "/workspace"
TEAM = "/team"
PACKAGES = "/opt/packages"
PIP_HOME = f"{PACKAGES}/pip"
NPM_HOME = f"{PACKAGES}/npm"
SDK = "/opt/mcp/sdk"
SERVERS = "/opt/mcp/servers"
HOSTS = "/etc/hosts"
CA_BUNDLE = "/run/ca-bundle.crt"
NODE_PRELOAD = "/run/node"

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PACKAGE_PATH = f"{PIP_HOME}/bin:{NPM_HOME}/node_modules/.bin"
GAMES_PATH = "/usr/games"  # Debian puts cowsay and the like here.

MEMORY_BYTES = 2 * 1024**3
SCRATCH_BYTES = 512 * 1024**2
PROCESSES = 512
CPUS = 2
OUTPUT_TAIL_BYTES = 4000

_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
)


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


def accounts() -> dict[str, str]:
    """Files for /etc. Programs such as ssh won't run for a user who has no name and home."""
    user, group = agent_owner()
    return {
        "passwd": "root:x:0:0::/root:/usr/sbin/nologin\n"
        f"agent:x:{user}:{group}::{WORKSPACE}/.home:/bin/bash\n"
        "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
        "group": f"agent:x:{group}:\nroot:x:0:\nnogroup:x:65534:\n",
    }


def node_preload() -> dict[str, str]:
    """Mounted, and in no image or revision, so that every agent has it after an upgrade."""
    files = Path(__file__).with_name("node").glob("*.cjs")
    return {file.name: file.read_text("utf-8") for file in files}


def ca_variables(mounts: list[Mount]) -> dict[str, str]:
    """The variables that make every tool trust the CA bundle, if one is mounted."""
    mounted = any(mount.target == CA_BUNDLE for mount in mounts)
    return dict.fromkeys(_CA_VARIABLES, CA_BUNDLE) if mounted else {}


def runner_path(system_path: str) -> str:
    return f"{PACKAGE_PATH}:{system_path}:{GAMES_PATH}"


def runner_environment(boot: str, system_path: str) -> dict[str, str]:
    return {
        "SELFWRIGHT_BOOT": boot,
        "HOME": f"{WORKSPACE}/.home",
        "LANG": "C.UTF-8",
        "NODE_OPTIONS": f"--require={NODE_PRELOAD}/preload.cjs",
        "NODE_PATH": f"{NPM_HOME}/node_modules",
        "PATH": runner_path(system_path),
    }
