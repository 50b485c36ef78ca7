"""The cluster that `.ci/cluster up` has started in the folder $CLUSTER."""

import ctypes
import json
import os
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.installation import PATIENCE
from tests.support.machine import CHECKOUT

HOST = "10.77.0.1"  # Where pods reach what listens in the cluster's network.
NODES = {"node1": "10.77.0.11", "node2": "10.77.0.12"}
SCRIPT = CHECKOUT / ".ci/cluster"
PATIENTLY = f"--timeout={PATIENCE}s"


def output_of(*command, input=""):
    done = subprocess.run(command, input=input, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout


class Cluster:
    def __init__(self, folder):
        self.kubeconfig = Path(folder, "state/admin.conf")
        self._pid = int(self.run("pid"))
        self.registry = self.run("registry").strip()

    def run(self, *arguments, input=""):
        """One of the script's commands."""
        return output_of(SCRIPT, *arguments, input=input)

    def kubectl(self, *arguments, input=""):
        return self.run("kubectl", *arguments, input=input)

    def create(self, *objects):
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("create", "--filename", "-", input=json.dumps(listed))

    def list(self, kind, namespace, *options):
        found = self.kubectl("get", kind, "--namespace", namespace, "--output", "json", *options)
        return json.loads(found)["items"]

    def push_pod_image(self):
        """deploy/Dockerfile's image of this checkout. Returns its name, once both nodes have it."""
        name = f"{self.registry}/selfwright"
        built = output_of(CHECKOUT / ".ci/pod-image", name).strip().removeprefix("sha256:")
        output_of("docker", "tag", built, image := f"{name}:{built[:12]}")
        output_of("docker", "push", image)
        self.pull(image)
        return image

    def pull(self, image):
        """Onto both nodes."""
        label = {"pull": uuid.uuid4().hex}
        container = {"name": "pull", "image": image, "command": ["true"]}
        pod = {"apiVersion": "v1", "kind": "Pod"}
        pod["metadata"] = {"generateName": "pull-", "labels": label}
        spec = {"containers": [container], "restartPolicy": "Never"}
        self.create(*(pod | {"spec": spec | {"nodeName": node}} for node in NODES))
        pods = ("pods", "--selector", f"pull={label['pull']}")
        self.kubectl("wait", *pods, "--for=jsonpath={.status.phase}=Succeeded", PATIENTLY)
        self.kubectl("delete", *pods, "--wait=false")

    @contextmanager
    def placing_on(self, node):
        """New pods go there meanwhile, and with them any volume that they are the first to use."""
        others = NODES.keys() - {node}
        self.kubectl("cordon", *others)
        try:
            yield
        finally:
            self.kubectl("uncordon", *others)

    @contextmanager
    def network(self):
        """Sockets, threads and programs that this thread starts meanwhile are in it for good.

        It has no way out, but Unix sockets, such as the Docker engine's, work on both sides.
        """
        with (
            Path("/proc/thread-self/ns/net").open() as before,
            Path(f"/proc/{self._pid}/ns/net").open() as inside,
        ):
            _join(inside)
            try:
                yield
            finally:
                _join(before)


def _join(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):  # os.setns needs 3.12.
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
