"""Reads a pod's status, and says in a sentence what is wrong. These functions are pure."""

import re
from datetime import datetime

from selfwright_workers.jobs import (
    NODE_DOWN,
    UNSCHEDULABLE,
    ContainerExit,
    ContainerStatus,
    ImageMissing,
    JobFailed,
    Outage,
    instance_name,
)
from selfwright_workers.sandboxes.base import ended_container, running_container
from selfwright_workers.sandboxes.image_transfer import is_missing
from selfwright_workers.sandboxes.kubernetes.api import Json
from selfwright_workers.sandboxes.kubernetes.manifests import AGENT_CONTAINER
from selfwright_workers.sandboxes.labels import BOOT_LABEL, NAME_LABEL, SLOT_LABEL

SCHEDULING_SECONDS = 10  # A new claim may need a few to be bound.
SILENT_NODE_SECONDS = 8
_FAILED_PULLS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName")
_DEAD_NODE = re.compile(r"node\.kubernetes\.io/(unreachable|not-ready)")
_TIED_TO_A_NODE = re.compile(r"volume('s)? node affinity|pod affinity", re.I)
_UNBOUND = re.compile(r"PersistentVolumeClaim|persistent volumes to bind", re.I)


def has_ended(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def is_deleted(found: Json) -> bool:
    return "deletionTimestamp" in found["metadata"]


def age(pod: Json, now: datetime) -> float:
    return _seconds_since(pod["metadata"]["creationTimestamp"], now)


def has_started(pod: Json) -> bool:
    """Its main container runs, or has run."""
    main = _main(pod)
    return "running" in main or bool(main.get("terminated", {}).get("startedAt"))


def is_node_down(pod: Json, now: datetime) -> bool:
    """Told from the pod, since reading nodes takes a right to the whole cluster."""
    if has_ended(pod):
        return False
    if not pod["spec"].get("nodeName"):
        said = _condition(pod, "PodScheduled").get("message", "")
        return bool(_DEAD_NODE.search(said) and _TIED_TO_A_NODE.search(said))
    if _seconds_since(pod["metadata"].get("deletionTimestamp"), now) > SILENT_NODE_SECONDS:
        return True
    if "startTime" not in pod["status"]:  # Its node has not taken it up.
        placed = _condition(pod, "PodScheduled").get("lastTransitionTime")
        return _seconds_since(placed, now) > SILENT_NODE_SECONDS
    # A node sets these two together. When it falls silent, the cluster changes only the second.
    containers, whole = (
        _condition(pod, each).get("status") for each in ("ContainersReady", "Ready")
    )
    return (containers, whole) == ("True", "False")


def node_down(pod: Json) -> Outage:
    node = pod["spec"].get("nodeName")
    return Outage(NODE_DOWN, f"Its name is {node}." if node else "")


def why_it_waits(pod: Json, now: datetime) -> JobFailed | None:
    """What has held it up for too long, though the same pod may yet start."""
    if is_node_down(pod, now):
        return node_down(pod)
    scheduled = _condition(pod, "PodScheduled")
    if scheduled.get("status") != "False":
        return None
    if _seconds_since(scheduled.get("lastTransitionTime"), now) < SCHEDULING_SECONDS:
        return None
    said = _short(re.split(r"\.? (no new claims|preemption:)", scheduled.get("message", ""))[0])
    if _UNBOUND.search(said):
        return JobFailed(
            "The cluster has no volume for the workspace. Check its StorageClass.", said
        )
    return JobFailed(UNSCHEDULABLE, said)


def why_it_failed(pod: Json) -> JobFailed | None:
    """What only a new pod can mend, for one that has not started."""
    status = pod["status"]
    for container in (
        *status.get("initContainerStatuses", ()),
        *status.get("containerStatuses", ()),
    ):
        waiting = container["state"].get("waiting", {})
        if waiting.get("reason") in _FAILED_PULLS:
            return _failed_pull(container["name"], waiting.get("message", ""))
        for state in (container["state"], container.get("lastState", {})):
            if said := state.get("terminated", {}).get("message"):
                return JobFailed(last_line(said))
    if has_ended(pod):
        return JobFailed("The pod ended before it had started.", _short(status.get("message", "")))
    return None


def why_it_is_slow(events: list[Json]) -> JobFailed:
    warnings = [each.get("message", "") for each in events if each.get("type") == "Warning"]
    if is_pulling(events):
        return JobFailed("The node is still pulling the image. Check its way to the registry.")
    summary = "The pod did not start in time. Check the events in the agents' namespace."
    return JobFailed(summary, _short(warnings[-1]) if warnings else "")


def is_pulling(events: list[Json]) -> bool:
    """For each container by itself: an image that was there already is `Pulled` all the same."""

    def containers(reason: str) -> set[str]:
        told = (each for each in events if each.get("reason") == reason)
        return {each.get("involvedObject", {}).get("fieldPath") for each in told}

    return bool(containers("Pulling") - containers("Pulled"))


def last_words(pod: Json) -> str:
    """Of one of our own programs, which fail with one sentence."""
    said = _main(pod).get("terminated", {}).get("message") or pod["status"].get("message")
    return last_line(said or "The pod ended, and did not say why.")


def last_line(text: str) -> str:
    return _short(text.strip().rpartition("\n")[2])


def container_status(pod: Json, now: datetime) -> ContainerStatus:
    labels, main = pod["metadata"]["labels"], _main(pod)
    instance, boot = instance_name(labels[NAME_LABEL], int(labels[SLOT_LABEL])), labels[BOOT_LABEL]
    killed = ContainerExit(status=None)
    if is_node_down(pod, now):
        return ended_container(instance, boot, killed, b"", NODE_DOWN)
    if "running" in main and not has_ended(pod):
        return running_container(instance, boot)
    # Whatever its exit status: a runner that is asked to end may do so in good order.
    taken = (
        pod["status"].get("reason") or _condition(pod, "DisruptionTarget").get("status") == "True"
    )
    if taken or "terminated" not in main:
        return ended_container(
            instance, boot, killed, b"", _short(pod["status"].get("message", ""))
        )
    ended = main["terminated"]
    exit = ContainerExit(status=ended["exitCode"], out_of_memory=ended.get("reason") == "OOMKilled")
    return ended_container(instance, boot, exit, ended.get("message", "").encode(errors="replace"))


def _seconds_since(stamp: str | None, now: datetime) -> float:
    return (now - datetime.fromisoformat(stamp)).total_seconds() if stamp else 0


def _failed_pull(container: str, said: str) -> JobFailed:
    if container != AGENT_CONTAINER:
        fix = "Check SELFWRIGHT_POD_IMAGE and SELFWRIGHT_PULL_SECRET."
        return JobFailed(f"The node can't pull Selfwright's own image. {fix}", _short(said))
    if is_missing(said):
        return ImageMissing("The registry no longer has the image, which must be built again.")
    fix = "Check that nodes reach SELFWRIGHT_REGISTRY, and SELFWRIGHT_PULL_SECRET."
    return JobFailed(f"The node can't pull the agent's image. {fix}", _short(said))


def _main(pod: Json) -> Json:
    return next((each["state"] for each in pod["status"].get("containerStatuses", ())), {})


def _condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})


def _short(text: str) -> str:
    """The cause comes last, and an image's digest may come three times before it."""
    text = " ".join(re.sub(r"(sha256:\w{8})\w+", r"\1…", text).split())
    return text if len(text) <= 400 else f"…{text[-400:]}"
