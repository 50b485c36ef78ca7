"""Chooses the sandbox. The choice is stored, so that an engine that is down moves nobody."""

import logging
from typing import Literal

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.settings import Settings
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.store.store import Store
from selfwright_workers.jobs import DOCKER_UNUSABLE, JobFailed, Outage, Probe, SandboxKind

log = logging.getLogger(__name__)


def wanted_sandbox(settings: Settings, store: Store) -> SandboxKind | Literal["auto"]:
    """`auto` keeps to the last one, unless that was Kubernetes, which it never picks."""
    if settings.sandbox == "kubernetes" and (problem := settings.missing_for_kubernetes()):
        raise CannotStart(problem)
    stored = store.installation.sandbox()
    if settings.sandbox == "auto" and stored and stored != "kubernetes":
        return stored
    return settings.sandbox


async def choose_sandbox(settings: Settings, store: Store, jobs: JobClient) -> SandboxKind:
    stored, wanted = store.installation.sandbox(), wanted_sandbox(settings, store)
    # The probe of Kubernetes needs a bot that listens. Each pod makes the same proof anyway.
    chosen = wanted if wanted == "kubernetes" else await _probed(settings, jobs, wanted, stored)
    if chosen != stored:
        with store.transaction():
            store.installation.set_sandbox(chosen)
            store.agents.forget_images()
    return chosen


async def _probed(
    settings: Settings, jobs: JobClient, wanted: str, stored: SandboxKind | None
) -> SandboxKind:
    proof = settings.folders.runtime / "docker-works"
    if wanted == stored == "docker" and proof.exists():
        return "docker"  # Its probe takes a second.
    try:
        chosen = (await jobs.run(Probe.model_validate({"wanted": wanted}))).sandbox
    except JobFailed as failure:
        if wanted == stored == "docker" and failure.summary != DOCKER_UNUSABLE:
            return "docker"  # A probe fails at once, where other jobs wait for an engine to start.
        if wanted != stored or settings.sandbox != "auto" or isinstance(failure, Outage):
            raise
        chosen = (await jobs.run(Probe(wanted="auto"))).sandbox
        log.warning("%s\nAgents run in the %s sandbox from now on.", failure, chosen)
    if chosen == "docker":
        proof.touch()
    return chosen
