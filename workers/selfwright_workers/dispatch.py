"""Gives each job to the sandbox that it names."""

import logging
from typing import Any

from rq.timeouts import JobTimeoutException

from selfwright_workers import jobs
from selfwright_workers.revision import Frozen
from selfwright_workers.sandboxes import remote_build
from selfwright_workers.sandboxes.docker import DockerSandbox
from selfwright_workers.sandboxes.kubernetes.sandbox import KubernetesSandbox
from selfwright_workers.sandboxes.kubernetes.volumes import Volumes
from selfwright_workers.sandboxes.local import LocalSandbox
from selfwright_workers.sandboxes.protocol import Progress, Sandbox
from selfwright_workers.settings import WorkerSettings
from selfwright_workers.wire import IMAGES, queue_of

log = logging.getLogger(__name__)


def run_job(job: jobs.Job[Any], settings: WorkerSettings, progress: Progress) -> Frozen:
    try:
        return _dispatch(job, settings, progress)
    except JobTimeoutException:
        raise
    except Exception:
        # When Docker stops, so do its containers, and that can look like any other failure.
        if getattr(job, "sandbox", None) == "docker" or queue_of(job) == IMAGES:
            try:
                DockerSandbox(settings).ping()
            except jobs.JobFailed as down:
                raise jobs.Outage(down.summary, down.lines) from None
        raise


def _dispatch(job: jobs.Job[Any], settings: WorkerSettings, progress: Progress) -> Frozen:
    match job:
        case jobs.Probe():
            return _probe(job, settings)
        case jobs.Build(sandbox="docker") if settings.registry:
            return remote_build.build_or_delegate(job, settings, progress)
        case jobs.RemoteBuild():
            return remote_build.build_and_push(job, settings, progress)
        case jobs.Build():
            return _sandbox(job.sandbox, settings).build(job, progress)
        case jobs.ListContainers():
            return jobs.ContainerList(
                containers=tuple(_sandbox(job.sandbox, settings).list_containers())
            )
        case jobs.Start():
            _sandbox(job.sandbox, settings).start(job)
        case jobs.Route():
            _sandbox(job.sandbox, settings).route(job)
        case jobs.Stop():
            _sandbox(job.sandbox, settings).stop(job.name, job.slot)
        case jobs.Prune():
            _sandbox(job.sandbox, settings).prune(job)
        case jobs.OpenVolume():
            Volumes(settings).open(job)
        case jobs.CloseVolume():
            Volumes(settings).close(job)
        case jobs.ListVolumes():
            return jobs.VolumeList(volumes=Volumes(settings).names())
        case _:
            raise TypeError(f"No sandbox does {type(job).__name__}")
    return jobs.Done()


def _sandbox(kind: jobs.SandboxKind, settings: WorkerSettings) -> Sandbox:
    match kind:
        case "docker":
            return DockerSandbox(settings)
        case "local":
            return LocalSandbox(settings)
        case "kubernetes":
            return KubernetesSandbox(settings)


def _probe(job: jobs.Probe, settings: WorkerSettings) -> jobs.ChosenSandbox:
    if job.wanted != "auto":
        _sandbox(job.wanted, settings).check()
        return jobs.ChosenSandbox(sandbox=job.wanted)
    reasons = []
    for kind in ("docker", "local"):
        try:
            return _probe(jobs.Probe(wanted=kind), settings)
        except jobs.JobFailed as failure:
            if failure.summary == jobs.DOCKER_UNUSABLE:
                log.warning("%s", failure)
            reasons.append(f"{kind}: {failure}")
    raise jobs.JobFailed("Neither sandbox works here. Mend one of them.", "\n".join(reasons))
