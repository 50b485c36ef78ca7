"""The workers' jobs on a real cluster, with no bot. A script stands in for the pods' programs."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from selfwright_workers import jobs
from selfwright_workers.dispatch import run_job
from selfwright_workers.jobs import ImageMissing, JobFailed, Outage, PodAccess, VolumeName
from selfwright_workers.revision import Revision
from selfwright_workers.sandboxes.kubernetes import api, pods, status
from selfwright_workers.settings import WorkerSettings
from tests.cluster.cluster import HOST, NODES, output_of
from tests.support.machine import eventually

# The sidecar takes its credential for the script that the agent is to run.
PROGRAMS = r"""#!/bin/sh
trap exit TERM
case $3 in
*keeper) mkdir -p /volume/workspace /volume/draft /volume/servers/crm/state ;;
*sidecar)
  [ "$SELFWRIGHT_CREDENTIAL" = refuse ] && echo "The pod's network is open." >&2 && exit 1
  cd /run/link && mkdir src skills node draft && touch hosts passwd group
  printf %s "$SELFWRIGHT_CREDENTIAL" > src/script
  echo 'import os; os.execvp("sh", ["sh", "-e", "/app/src/script"])' > src/main.py
  cp /usr/bin/tini-static tini && touch ready ;;
esac
sleep 600 & wait
"""
IDLE = "exec sleep 600"
TEAM, ANN = VolumeName(agent="main"), VolumeName(agent="main", space="ann")


class Workers:
    """Of an installation of their own."""

    def __init__(self, cluster, settings, image):
        self.cluster, self.settings, self.image = cluster, settings, image

    def run(self, job, **settings):
        with self.cluster.network():
            return run_job(job, self.settings.model_copy(update=settings), print)

    def start(self, script=IDLE, settings=None, **fields):
        usual = {"name": "main", "boot": "one", "image": self.image, "workspace": False}
        access = PodAccess(credential=script, authority="none")
        job = jobs.Start(
            sandbox="kubernetes", revision=Revision(files={}), access=access, **usual | fields
        )
        self.run(job, **settings or {})

    def open(self, volume, credential="one", **settings):
        access = PodAccess(credential=credential, authority="none")
        self.run(jobs.OpenVolume(volume=volume, access=access), **settings)

    def containers(self):
        return self.run(jobs.ListContainers(sandbox="kubernetes")).containers

    def ended(self):
        assert eventually(lambda: not any(each.running for each in self.containers()))
        return self.containers()

    def pods(self, label="selfwright.installation"):
        """Those that have not been deleted, by name."""
        ours = f"selfwright.installation={self.settings.folders.installation},{label}"
        found = self.cluster.list("pods", self.settings.namespace, "--selector", ours)
        return {pod["metadata"]["name"]: pod for pod in found if not status.is_deleted(pod)}


@pytest.fixture(scope="module")
def namespace(cluster):
    name = f"sandbox-{uuid.uuid4().hex[:8]}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
    )
    assert eventually(lambda: cluster.list("serviceaccounts", name))
    yield name
    cluster.kubectl("delete", "namespace", name, "--wait=false")


@pytest.fixture(scope="module")
def image(cluster, pod_image, tmp_path_factory):
    """It serves as the agent's too."""
    folder, name = tmp_path_factory.mktemp("image"), f"{cluster.registry}/selfwright-agents"
    (folder / "programs").write_text(PROGRAMS)
    (folder / "programs").chmod(0o755)
    (folder / "Dockerfile").write_text(
        f"FROM {pod_image}\nCOPY programs /stand-in\n"
        "RUN ln -sf /stand-in /opt/selfwright/bin/python\n"
    )
    output_of("docker", "build", "--network=none", "--tag", f"{name}:stand-in", folder)
    pushed = output_of("docker", "push", f"{name}:stand-in")
    return f"{name}@{pushed.partition('digest: ')[2].split()[0]}"


@pytest.fixture
def workers(cluster, namespace, image, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    monkeypatch.setenv("no_proxy", "*")
    for patience in ("SCHEDULING_SECONDS", "SILENT_NODE_SECONDS"):  # The machine may be busy.
        monkeypatch.setattr(status, patience, 60)
    api.load_client.cache_clear()
    settings = WorkerSettings(
        home=tmp_path,
        namespace=namespace,
        registry=cluster.registry,
        pod_image=image,
        link_address=f"{HOST}:7443",
        team_storage_class="shared",
    )
    yield Workers(cluster, settings, image.partition("@")[2])
    api.load_client.cache_clear()


def test_a_repeated_start_keeps_its_pod_and_a_new_boot_or_a_stop_ends_it(workers):
    workers.start()
    first = workers.pods().keys()
    workers.start()
    assert workers.pods().keys() == first
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda slot: workers.start(boot="two", slot=slot), (None, 2)))
    assert [(each.instance, each.boot, each.running) for each in workers.containers()] == [
        ("main", "two", True),
        ("main_2", "two", True),
    ]
    workers.run(jobs.Stop(sandbox="kubernetes", name="main", slot=2))
    assert [each.instance for each in workers.containers()] == ["main"]
    for _ in "12":
        workers.run(jobs.Stop(sandbox="kubernetes", name="main"))
    assert not workers.pods()


def test_files_outlive_a_deleted_pod_and_go_with_their_volume(workers):
    with ThreadPoolExecutor() as pool:
        list(pool.map(workers.open, (TEAM, ANN)))
    keepers = workers.pods().keys()
    workers.open(ANN)
    assert workers.pods().keys() == keepers and workers.containers() == ()
    assert set(workers.run(jobs.ListVolumes()).volumes) == {TEAM, ANN}

    anns = {"name": "space.ann", "agent": "main", "space": "ann", "workspace": True}
    workers.start(f"echo mine > note; {IDLE}", **anns)
    [pod] = workers.pods("selfwright.name")
    inside = ("--namespace", workers.settings.namespace, pod)
    written = ("sh", "-c", "until [ -s note ]; do sleep 0.1; done")
    workers.cluster.kubectl("exec", *inside, "--container", "agent", "--", *written)
    workers.cluster.kubectl("delete", "pod", *inside, "--wait=false")
    assert workers.containers() == ()

    script = """cat note; id -u; env | grep -c CREDENTIAL || true
    for each in /team /app/src /run/link /etc; do touch $each/x 2>/dev/null && echo $each; done
    ls /var/run/secrets 2>/dev/null || exit 3"""
    workers.start(script, **anns)
    [ended] = workers.ended()
    assert ended.exit_message == "Exited with status 3.\nmine\n10001\n0" and not ended.was_killed

    for _ in "12":
        workers.run(jobs.CloseVolume(volume=ANN, delete=True))
    assert workers.run(jobs.ListVolumes()).volumes == (TEAM,) and len(workers.pods()) == 1
    workers.run(jobs.CloseVolume(volume=TEAM))
    assert workers.run(jobs.ListVolumes()).volumes == (TEAM,) and not workers.pods()


def test_a_volume_that_any_node_can_mount_gets_no_writer_on_a_second(workers, monkeypatch):
    classes = {node: f"{workers.settings.namespace}-{node}" for node in NODES}
    for node, name in classes.items():
        workers.cluster.create(
            {
                "apiVersion": "node.k8s.io/v1",
                "kind": "RuntimeClass",
                "metadata": {"name": name},
                "handler": "runc",
                "scheduling": {"nodeSelector": {"kubernetes.io/hostname": node}},
            }
        )
    try:
        workers.open(TEAM, runtime_class=classes["node1"])
        monkeypatch.setattr(status, "SCHEDULING_SECONDS", 0)
        elsewhere = {"workspace": True, "settings": {"runtime_class": classes["node2"]}}
        with pytest.raises(JobFailed, match=r"(?s)No node .* can take the pod.*pod affinity"):
            workers.start(**elsewhere)

        workers.run(jobs.CloseVolume(volume=TEAM))
        monkeypatch.setattr(status, "SCHEDULING_SECONDS", 60)
        workers.start(boot="two", **elsewhere)
        assert [pod["spec"]["nodeName"] for pod in workers.pods().values()] == ["node2"]
    finally:
        workers.cluster.kubectl("delete", "runtimeclass", *classes.values())


def test_a_pod_that_waits_for_a_volume_is_made_once_and_pruned_in_the_end(workers, monkeypatch):
    monkeypatch.setattr(status, "SCHEDULING_SECONDS", 0)
    names = set()
    for credential in ("one", "two"):
        with pytest.raises(JobFailed, match="no volume for the workspace"):
            workers.open(ANN, credential, storage_class="none-such")
        workers.run(jobs.Prune(sandbox="kubernetes", keep=()))
        names |= workers.pods().keys()
    assert len(names) == 1
    monkeypatch.setattr(pods, "STALE_SECONDS", -1)
    workers.run(jobs.Prune(sandbox="kubernetes", keep=()))
    assert not workers.pods()


def test_a_pod_that_can_never_start_is_explained_and_removed(workers):
    with ThreadPoolExecutor() as pool:
        unreachable = pool.submit(workers.start, name="b", settings={"registry": "127.0.0.1:1"})
        refused = pool.submit(workers.start, "refuse", name="c")
    assert not workers.pods()
    assert str(refused.exception()) == "The pod's network is open."
    assert re.match(r"(?s)The node can't pull the agent's.*refused", str(unreachable.exception()))


def test_an_image_that_the_registry_lacks_is_to_be_built_again(workers):
    with pytest.raises(ImageMissing):
        workers.start(image=f"sha256:{'0' * 64}")
    assert not workers.pods()


def test_a_silent_node_holds_up_no_job_and_is_given_no_more_pods(workers, monkeypatch):
    monkeypatch.setattr(status, "SCHEDULING_SECONDS", 0)
    monkeypatch.setattr(status, "SILENT_NODE_SECONDS", 0)
    with pytest.raises(JobFailed, match="no volume"):
        workers.start(workspace=True)
    [name], namespace = workers.pods(), workers.settings.namespace
    binding = {"metadata": {"name": name, "namespace": namespace}, "target": {"name": "silent"}}
    workers.cluster.create({"apiVersion": "v1", "kind": "Binding", **binding})
    with pytest.raises(Outage, match=jobs.NODE_DOWN):
        workers.start(workspace=True)
    workers.run(jobs.Stop(sandbox="kubernetes", name="main"))
    with pytest.raises(Outage, match=jobs.NODE_DOWN):
        workers.open(TEAM)
    assert not workers.pods() and workers.containers() == ()
