"""The objects that workers create, as plain data. Every pod meets Pod Security `restricted`."""

from collections.abc import Mapping
from dataclasses import dataclass

from selfwright_workers.folders import SERVERS, STATE, UNPRIVILEGED_ID
from selfwright_workers.jobs import PodAccess, Start, VolumeName
from selfwright_workers.sandboxes import layout
from selfwright_workers.sandboxes.cache import digest
from selfwright_workers.sandboxes.image_transfer import repository_in
from selfwright_workers.sandboxes.kubernetes.api import Json
from selfwright_workers.sandboxes.labels import (
    BOOT_LABEL,
    INSTALLATION_LABEL,
    NAME_LABEL,
    SLOT_LABEL,
)
from selfwright_workers.settings import WorkerSettings

KEEPER_LABEL = "selfwright.keeper"  # A digest of its credential.
VOLUME_LABEL = "selfwright.volume"  # The claim that the pod writes to.
AGENT_LABEL = "selfwright.agent"
SPACE_LABEL = "selfwright.space"
AGENT_CONTAINER = "agent"

_CLAIM_SIZE = "10Gi"
_LINK = "/run/link"
_FROM_THE_SIDECAR = {
    "src": "/app/src",
    "skills": "/app/skills",
    "node": layout.NODE_PRELOAD,
    "hosts": layout.HOSTS,
    "passwd": "/etc/passwd",
    "group": "/etc/group",
}
_UNTIL_READY = f"until [ -e {_LINK}/ready ]; do sleep 0.02; done"


def claim_name(settings: WorkerSettings, volume: VolumeName) -> str:
    return f"space-{digest(settings.folders.installation, volume.agent, volume.space)}"


def claim(settings: WorkerSettings, volume: VolumeName) -> Json:
    shared_class = None if volume.space else settings.team_storage_class
    labels = {INSTALLATION_LABEL: settings.folders.installation, AGENT_LABEL: volume.agent}
    labels |= {SPACE_LABEL: volume.space} if volume.space else {}
    return {
        "metadata": {"name": claim_name(settings, volume), "labels": labels},
        "spec": {
            "accessModes": ["ReadWriteMany" if shared_class else "ReadWriteOnce"],
            "storageClassName": shared_class or settings.storage_class,
            "resources": {"requests": {"storage": _CLAIM_SIZE}},
        },
    }


def secret(pod: Json, access: PodAccess) -> Json:
    """It has its pod's name, and Kubernetes removes it with that pod."""
    name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}
    return {
        "metadata": {"name": name, "ownerReferences": [owner]},
        "immutable": True,
        "stringData": {
            "SELFWRIGHT_CREDENTIAL": access.credential,
            "SELFWRIGHT_AUTHORITY": access.authority,
        },
    }


@dataclass(frozen=True)
class PodManifests:
    settings: WorkerSettings
    link_address: str  # With no name in it, since pods have no DNS.
    suffix: str  # Makes a pod's name unique: the one before it may be stuck on a dead node.

    def agent(self, job: Start) -> Json:
        assert self.settings.registry
        name = f"{job.name}-{self.suffix}"
        claims, mounts = self._files(job)
        variables = layout.runner_environment(job.boot, layout.SYSTEM_PATH)
        del variables["PATH"]  # The image has it, with what its Dockerfile added.
        image = f"{repository_in(self.settings.registry)}@{job.image}"
        runner = _container(AGENT_CONTAINER, image, [f"{_LINK}/tini", "--", *layout.RUNNER]) | {
            "workingDir": layout.WORKSPACE,
            "env": _environment(variables),
            "resources": _resources("64Mi", str(layout.MEMORY_BYTES)),
            "volumeMounts": [
                _mount("link", _LINK, read_only=True),
                *(
                    _mount("link", at, part, read_only=True)
                    for part, at in _FROM_THE_SIDECAR.items()
                ),
                _mount("tmp", "/tmp"),
                *mounts,
            ],
        }
        sidecar = self._program("link", "sidecar", secret=name) | {
            "restartPolicy": "Always",
            "volumeMounts": [_mount("link", _LINK)],
            # The agent's container starts when this returns. Should a kubelet skip it, that
            # container still has no command until the sidecar has shown the pod to be closed.
            "lifecycle": {"postStart": {"exec": {"command": ["/bin/sh", "-c", _UNTIL_READY]}}},
        }
        in_memory = ["link", "tmp"] + ([] if job.workspace else ["workspace"])
        scratch = {"medium": "Memory", "sizeLimit": str(layout.SCRATCH_BYTES)}
        volumes = [{"name": each, "emptyDir": scratch} for each in in_memory] + claims
        labels = {NAME_LABEL: job.name, SLOT_LABEL: str(job.slot or 1), BOOT_LABEL: job.boot}
        spec = {"initContainers": [sidecar], "containers": [runner], "volumes": volumes}
        return self._pod(name, labels, spec)

    def keeper(self, volume: VolumeName, access: PodAccess) -> Json:
        name = f"keeper-{self.suffix}"
        mounts = [_mount("space", "/volume"), _mount("tmp", "/tmp")]
        keeper = self._program("keeper", "keeper", secret=name) | {"volumeMounts": mounts}
        volumes = [self._claim_volume("space", volume), {"name": "tmp", "emptyDir": {}}]
        labels = {KEEPER_LABEL: digest(access.credential)}
        return self._pod(name, labels, {"containers": [keeper], "volumes": volumes})

    def canary(self) -> Json:
        spec = {"containers": [self._program("canary", "canary")]}
        return self._pod(f"canary-{self.suffix}", {}, spec)

    def _files(self, job: Start) -> tuple[list[Json], list[Json]]:
        """The claims that it needs, and where it sees its folders."""
        own = VolumeName(agent=job.agent or job.name, space=job.space)
        if job.workspace:
            mounts = [_mount("space", layout.WORKSPACE, "workspace")]
        else:
            mounts = [_mount("workspace", layout.WORKSPACE)]
        if job.draft:
            mounts.append(_mount("space" if job.workspace else "link", "/draft", "draft"))
        if job.server:
            mounts.append(_mount("space", STATE, f"{SERVERS}/{job.server}/state"))
        claims = [self._claim_volume("space", own)] if job.workspace or job.server else []
        if job.space and not job.server and self.settings.team_storage_class:
            claims.append(self._claim_volume("team", VolumeName(agent=own.agent), read_only=True))
            mounts.append(_mount("team", layout.TEAM, "workspace", read_only=True))
        return claims, mounts

    def _claim_volume(self, name: str, volume: VolumeName, *, read_only: bool = False) -> Json:
        source = {"claimName": claim_name(self.settings, volume), "readOnly": read_only}
        return {"name": name, "persistentVolumeClaim": source}

    def _program(self, name: str, module: str, secret: str | None = None) -> Json:
        assert self.settings.pod_image
        command = ["/opt/selfwright/bin/python", "-I", "-m", f"selfwright_pods.{module}"]
        return _container(name, self.settings.pod_image, command) | {
            "env": _environment({"SELFWRIGHT_LINK_ADDRESS": self.link_address}),
            "envFrom": [{"secretRef": {"name": secret}}] if secret else [],
            "resources": _resources("32Mi", "768Mi"),
        }

    def _pod(self, name: str, labels: dict[str, str], spec: Json) -> Json:
        settings = self.settings
        labels = {INSTALLATION_LABEL: settings.folders.installation, **labels}
        for volume in spec.get("volumes", ()):
            if (source := volume.get("persistentVolumeClaim")) and not source["readOnly"]:
                labels[VOLUME_LABEL] = source["claimName"]
                spec = spec | {"affinity": _beside_other_writers(source["claimName"])}
        common = {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "hostname": "selfwright",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "dnsPolicy": "None",
            "dnsConfig": {"nameservers": ["127.0.0.1"]},  # One is required. Nothing answers there.
            "runtimeClassName": settings.runtime_class,
            "imagePullSecrets": [{"name": settings.pull_secret}] if settings.pull_secret else [],
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": UNPRIVILEGED_ID,
                "runAsGroup": UNPRIVILEGED_ID,
                "fsGroup": UNPRIVILEGED_ID,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
                "sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}],
            },
        }
        return {"metadata": {"name": name, "labels": labels}, "spec": common | spec}


def _beside_other_writers(claim: str) -> Json:
    """The scheduler counts a pod until its node says that it has ended. So one node writes."""
    term = {
        "labelSelector": {"matchLabels": {VOLUME_LABEL: claim}},
        "topologyKey": "kubernetes.io/hostname",
    }
    return {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def _container(name: str, image: str, command: list[str]) -> Json:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": command,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
    }


def _resources(usual_memory: str, most_memory: str) -> Json:
    """Most pods are idle, so they ask for little."""
    return {
        "requests": {"cpu": "10m", "memory": usual_memory},
        "limits": {"cpu": str(layout.CPUS), "memory": most_memory},
    }


def _environment(variables: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in variables.items()]


def _mount(volume: str, target: str, part: str = "", *, read_only: bool = False) -> Json:
    return {"name": volume, "mountPath": target, "subPath": part, "readOnly": read_only}
