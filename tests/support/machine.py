"""One installation's processes and containers. Nothing else on the machine is ever signalled."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import docker
from redis import Redis, RedisError

from selfwright_workers.folders import Folders
from selfwright_workers.sandboxes.cache import digest
from selfwright_workers.sandboxes.network import bundle_files

CHECKOUT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Process:
    id: int
    born: str  # An id is used again, but not with the same start.
    parent: int
    command: str

    def signal(self, number=signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(self.id, number)


def _living(ids):
    for id in ids:
        with suppress(OSError):
            stat = Path(f"/proc/{id}/stat").read_text().rpartition(")")[2].split()
            if stat[0] not in "ZX":
                command = Path(f"/proc/{id}/cmdline").read_bytes().decode(errors="replace")
                yield Process(int(id), stat[19], int(stat[1]), command.replace("\0", " "))


def _everyone():
    return _living(path.name for path in Path("/proc").iterdir() if path.name.isdigit())


def _below(id):
    children = []
    with suppress(OSError):
        for thread in Path(f"/proc/{id}/task").iterdir():
            children += _living((thread / "children").read_text().split())
    return children + [each for child in children for each in _below(child.id)]


class Machine:
    def __init__(self, installation, platforms, engine=None):
        self.installation = installation
        self.engine = engine
        self.folders = Folders(installation.home.resolve())
        self.bots = []
        self._tokens = {name: value for each in platforms for name, value in each.settings.items()}
        self._seen = set()

    @property
    def bot(self):
        return self.bots[-1]

    def start_bot(self):
        self.bots.append(self.installation.start("serve", **self._tokens))

    def kill_bot(self):
        self.family()
        self.bot.kill()

    def family(self):
        """All that descends from the running bot."""
        family = _below(self.bot.popen.pid)
        self._seen |= {(each.id, each.born) for each in family}
        return family

    def redis(self):
        ours = (each for each in self.family() if each.parent == self.bot.popen.pid)
        return [each for each in ours if "-server" in each.command]

    def workers(self):
        """By depth: their parent, one worker for each queue, and a child for each running job."""
        family = [each for each in self.family() if "-m selfwright_workers" in each.command]
        levels, parents = [], {self.bot.popen.pid}
        for _ in range(3):
            levels.append([each for each in family if each.parent in parents])
            parents = {each.id for each in levels[-1]}
        return levels

    def wipe_redis(self):
        socket = str(self.folders.runtime / "redis.sock")
        with suppress(RedisError), Redis(unix_socket_path=socket, retry=None) as redis:
            return redis.flushall()

    def signal_containers(self, number=signal.SIGKILL):
        """The agent's, a trial's and a build's. Returns whether there were any."""
        if self.installation.kind == "local":
            roots = [each for each in _everyone() if f" {self._local_containers}/" in each.command]
            victims = {*roots, *(each for root in roots for each in _below(root.id))}
            self._seen |= {(each.id, each.born) for each in victims}
            for each in victims:
                each.signal(number)
            return bool(victims)
        with closing(docker.from_env()) as client:
            running = client.api.containers(filters=self._ours)
            for each in running:
                with suppress(docker.errors.APIError):  # It has ended meanwhile.
                    if number == signal.SIGSTOP:
                        client.api.pause(each)
                    else:
                        client.api.kill(each, number)
            return bool(running)

    def containers(self):
        if self.installation.kind == "local":
            return [each.name for each in self.installation.sandbox.list_containers()]
        with closing(docker.from_env()) as client:
            found = client.api.containers(all=True, filters=self._ours)
        return [each["Labels"].get("selfwright.name", "a build's") for each in found]

    def survivors(self):
        """All that was ever seen below a bot and still runs, and all that names the data folder."""
        names = (f"{self.folders.home}/", f"{self.folders.runtime}/")
        return [
            each.command[:200]
            for each in _everyone()
            if (each.id, each.born) in self._seen or any(name in each.command for name in names)
        ]

    @property
    def _local_containers(self):
        return self.folders.runtime / "containers"

    @property
    def _ours(self):
        return {"label": f"selfwright.installation={self.folders.installation}"}


class Engine:
    """A Docker engine that is ours alone, and so may be restarted."""

    def __init__(self, folder):
        self._folder = folder

    def start(self):
        return self._do("start")

    def stop(self):
        self._do("stop")

    def _do(self, what):
        command = [CHECKOUT / ".ci/engine", what, self._folder]
        return subprocess.check_output(command, text=True).strip()


def why_no_engine():
    if not (shutil.which("dockerd") and shutil.which("docker")):
        return "dockerd is not installed"
    return "a private engine needs root" if os.geteuid() else None


@contextmanager
def private_engine():
    """Sets DOCKER_HOST. Images are copied from the usual engine, if that has them, to save time."""
    folder = tempfile.mkdtemp(prefix="chaos.", dir="/tmp")
    engine = Engine(folder)
    base = os.environ.setdefault("SELFWRIGHT_BASE_IMAGE", "selfwright-base:trixie")
    bundle = os.environ.get("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt")
    os.environ.setdefault("SELFWRIGHT_CA_BUNDLE", bundle)
    os.environ["SELFWRIGHT_BUILD_NETWORK"] = "host"
    try:
        host = engine.start()
        if images := list(filter(_has_image, (base, _foundation(base)))):
            with subprocess.Popen(["docker", "save", *images], stdout=subprocess.PIPE) as save:
                subprocess.run(["docker", "-H", host, "load", "-q"], stdin=save.stdout, check=True)
        os.environ["DOCKER_HOST"] = host
        if not _has_image(base):
            subprocess.run([CHECKOUT / "deploy/bootstrap-base-image.sh", base], check=True)
        yield engine
    finally:
        engine.stop()
        subprocess.run(["rm", "-rf", "--one-file-system", folder], check=False)


def _foundation(base):
    """The tag of the image that the shipped Dockerfile makes."""
    bundle = bundle_files(Path(os.environ["SELFWRIGHT_CA_BUNDLE"]))
    context = {"Dockerfile": (CHECKOUT / "container/Dockerfile").read_text(), **bundle}
    return f"selfwright-foundation:{digest(base, context)}"


def _has_image(name):
    return not subprocess.run(["docker", "image", "inspect", name], capture_output=True).returncode


def eventually(condition, seconds=120):
    """Other processes give no event to wait on. Returns a false value if the time runs out."""
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return found
