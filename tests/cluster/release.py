"""The chart, installed on the test cluster, as its operator has it."""

import base64
import json
import subprocess
from contextlib import contextmanager

from selfwright_bot.domain.agents import folder_of
from tests.cluster.cluster import HOST, NODES, PATIENTLY, SCRIPT
from tests.installation import Installation
from tests.support.machine import CHECKOUT, eventually

CHART = CHECKOUT / "deploy/chart"
NAME = "team-bot"  # Of the release, and of its namespace.
AGENTS = f"{NAME}-agents"
REDIS_PORT = 30379


class Release:
    def __init__(self, cluster, image, keys):
        self.cluster = cluster
        self._keys = keys
        self._values = {
            "image": image,
            "registry": cluster.registry,
            "keysSecret": "keys",
            "agents": {"teamStorageClass": "shared"},
            "nodeSelector": {"kubernetes.io/hostname": "node1"},  # The other one may be killed.
            "redis": {
                "service": {"type": "NodePort", "nodePort": REDIS_PORT},
                "allowFrom": [f"{HOST}/32"],
            },
        }

    def __enter__(self):
        self._remove()  # What an interrupted run has left.
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        namespace = {"name": NAME, "labels": labels}
        self.cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace})
        return self

    def __exit__(self, *_):
        self._remove("--wait=false")

    def _remove(self, *options):
        self.cluster.run("relax", AGENTS)
        self.cluster.kubectl("delete", "namespace", NAME, AGENTS, "--ignore-not-found", *options)

    def serve(self, *platforms, **settings):
        """Installs the chart, and returns what has the bot's `output`."""
        tokens = {name: value for each in platforms for name, value in each.settings.items()}
        secret = {"apiVersion": "v1", "kind": "Secret", "stringData": self._keys | tokens}
        self.cluster.create(secret | {"metadata": {"name": "keys", "namespace": NAME}})
        self.upgrade(settings=settings)
        return self

    def upgrade(self, **values):
        """Values hold for later upgrades too."""
        self._values |= values
        command = ("upgrade", "--install", NAME, CHART, "--namespace", NAME, "--values", "-")
        self.cluster.run("helm", *command, "--wait", PATIENTLY, input=json.dumps(self._values))

    def in_bot(self, *command, input=b"", status=0):
        """Returns both of its streams, as bytes."""
        exec = ("exec", "-i", "--namespace", NAME, f"deploy/{NAME}-bot", "--container", "bot")
        whole = [SCRIPT, "kubectl", *exec, "--", *command]
        done = subprocess.run(whole, input=input, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert status in (done.returncode, None), done.stdout.decode(errors="replace")
        return done.stdout

    def run(self, *arguments, input="", status=0):
        return self.in_bot("selfwright", *arguments, input=input.encode(), status=status).decode()

    def log(self, component):
        deployment = f"deploy/{NAME}-{component}"
        return self.cluster.kubectl("logs", "--namespace", NAME, deployment, "-c", component)

    @property
    def output(self):
        return self.log("bot") + self.log("workers")

    @property
    def redis_password(self):
        [secret] = self.cluster.list("secrets", NAME, "-l", "app.kubernetes.io/component=redis")
        return base64.b64decode(secret["data"]["password"]).decode()

    def claims(self, person):
        """Of their space, or for None the team's, with the main agent."""
        space = f"selfwright.space={folder_of(person.id)}" if person else "!selfwright.space"
        found = self.cluster.list("pvc", AGENTS, "-l", f"selfwright.agent=main,{space}")
        return [each["metadata"]["name"] for each in found]

    def pods(self, person, selector="selfwright.volume"):
        """All that can write to that space."""
        [claim] = self.claims(person)
        return self.cluster.list("pods", AGENTS, "-l", f"selfwright.volume={claim},{selector}")

    def agents_pod(self, person):
        [pod] = filter(_is_live, self.pods(person, "selfwright.name"))
        return pod

    def delete(self, *pods):
        names = [each["metadata"]["name"] for each in pods]
        self.cluster.kubectl("delete", "pod", "--namespace", AGENTS, "--ignore-not-found", *names)

    @contextmanager
    def build_machine(self, folder):
        """Outside the cluster, whose network has no way out. A Unix socket leads to its Redis."""
        socket = folder / "redis"
        ends = (f"UNIX-LISTEN:{socket},fork", f"TCP:{NODES['node1']}:{REDIS_PORT},nodelay")
        settings = {
            "REDIS_URL": f"unix://:{self.redis_password}@{socket}",
            "SELFWRIGHT_REGISTRY": self.cluster.registry,
        }
        with self.cluster.network():
            relay = subprocess.Popen(["socat", *ends], stderr=subprocess.DEVNULL)
        try:
            assert eventually(socket.exists)
            with Installation(folder, "docker", **settings) as machine:
                self.builds = machine.start("worker", "--queues", "build")
                yield
        finally:
            relay.terminate()
            relay.wait()

    def describe(self):
        """What helps to understand a failure."""
        pods = self.cluster.kubectl("get", "pods", "--all-namespaces", "--output", "wide")
        events = self.cluster.kubectl("events", "--namespace", AGENTS, "--types", "Warning")
        parts = (events, self.log("bot"), self.log("workers"), self.builds.output)
        return "\n".join([pods, *(each[-5000:] for each in parts)])


def _is_live(pod):
    return "deletionTimestamp" not in pod["metadata"]
