"""pods.json holds what Kubernetes 1.34 said of real pods, less the fields that are not read."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from selfwright_workers.jobs import NODE_DOWN, ImageMissing, JobFailed, Outage
from selfwright_workers.sandboxes.kubernetes import status
from selfwright_workers.sandboxes.kubernetes.api import refusal


def pod(name):
    labels = {"selfwright.name": "main", "selfwright.slot": "2", "selfwright.boot": "b1"}
    captured = json.loads(Path(__file__).with_name("pods.json").read_text())[name]
    return captured | {"metadata": {"labels": labels}}


def condition(pod, kind):
    return next(each for each in pod["status"]["conditions"] if each["type"] == kind)


def after(pod, seconds):
    stamp = condition(pod, "PodScheduled")["lastTransitionTime"]
    return datetime.fromisoformat(stamp) + timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("name", "kind", "summary", "ending"),
    [
        ("unschedulable", JobFailed, "No node of the cluster can take", "pod affinity rules"),
        ("unbound", JobFailed, "The cluster has no volume", "PersistentVolumeClaims. not found"),
        ("never taken up", Outage, NODE_DOWN, "Its name is silent."),
    ],
)
def test_a_wait_is_explained_once_it_has_lasted(name, kind, summary, ending):
    waiting = pod(name)
    assert status.why_it_waits(waiting, after(waiting, 3)) is status.why_it_failed(waiting) is None
    failure = status.why_it_waits(waiting, after(waiting, 11))
    assert type(failure) is kind
    assert failure.summary.startswith(summary) and failure.lines.endswith(ending)


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("sidecar failed", JobFailed, "The pod's network is open."),
        ("missing image", ImageMissing, "must be built again"),
        ("failed pull", JobFailed, "SELFWRIGHT_REGISTRY"),
        ("failed pull of ours", JobFailed, "SELFWRIGHT_POD_IMAGE"),
    ],
)
def test_a_pod_that_cannot_start_says_why(name, kind, words):
    failure = status.why_it_failed(pod(name))
    assert type(failure) is kind and words in failure.summary
    assert not status.has_started(pod(name))


@pytest.mark.parametrize(
    ("name", "running", "message"),
    [
        ("running", True, ""),
        ("crashed", False, "Exited with status 1.\nboom"),
        ("out of memory", False, "Exited with status 137. It ran out of memory."),
    ],
)
def test_a_pod_is_listed_as_a_container_is(name, running, message):
    listed = status.container_status(pod(name), after(pod(name), 3600))
    assert (listed.instance, listed.boot, listed.running) == ("main_2", "b1", running)
    assert listed.exit_message == message and not listed.was_killed


def test_an_evicted_pod_was_killed_whatever_its_exit_status():
    evicted = pod("crashed")
    evicted["status"]["conditions"].append({"type": "DisruptionTarget", "status": "True"})
    assert status.container_status(evicted, after(evicted, 60)).was_killed


def test_a_pod_on_a_dead_node_was_killed_though_it_is_said_to_run():
    stranded = pod("running")
    condition(stranded, "Ready")["status"] = "False"
    listed = status.container_status(stranded, now := after(stranded, 60))
    assert listed.was_killed and not listed.running and NODE_DOWN in listed.exit_message
    stranded["metadata"]["deletionTimestamp"] = now.isoformat()
    assert status.is_node_down(stranded, now)


def test_a_node_that_does_not_end_a_deleted_pod_is_down():
    deleted = pod("running")
    deleted["metadata"]["deletionTimestamp"] = after(deleted, 60).isoformat()
    assert [status.is_node_down(deleted, after(deleted, n)) for n in (62, 70)] == [False, True]


@pytest.mark.parametrize(
    ("others", "is_down"),
    [("didn't match PersistentVolume's node affinity", True), ("Insufficient memory", False)],
)
def test_a_dead_node_is_blamed_only_if_the_pod_can_run_nowhere_else(others, is_down):
    waiting = pod("unschedulable")
    condition(waiting, "PodScheduled")["message"] = (
        f"0/2 nodes are available: 1 node(s) {others}, "
        "1 node(s) had untolerated taint {node.kubernetes.io/unreachable: }."
    )
    assert status.is_node_down(waiting, after(waiting, 0)) is is_down


def test_a_slow_start_is_explained_by_its_events():
    sidecar = {"fieldPath": "spec.initContainers{link}"}
    events = [{"reason": "Pulled", "involvedObject": sidecar}, {"reason": "Pulling"}]
    assert "still pulling" in status.why_it_is_slow(events).summary
    events += [{"reason": "Pulled"}, {"type": "Warning", "message": "MountVolume.SetUp failed"}]
    assert status.why_it_is_slow(events).lines == "MountVolume.SetUp failed"


@pytest.mark.parametrize(
    ("code", "said", "kind", "words"),
    [
        (403, 'pods "q" is forbidden: exceeded quota: q, requested: pods=1', JobFailed, "quota"),
        (403, 'pod rejected: RuntimeClass "none" not found', JobFailed, "RuntimeClass"),
        (403, 'User "w" cannot list resource "pods"', Outage, "Role"),
        (503, "the server is currently unable to handle the request", Outage, "does not answer"),
    ],
)
def test_a_refusal_is_an_outage_unless_it_concerns_the_pod(code, said, kind, words):
    failure = refusal(code, json.dumps({"message": said}))
    assert type(failure) is kind and words in str(failure)
