"""Chooses the sandbox. The choice is stored, so that an engine that is down moves nobody."""

import logging

from selfwright_bot.base.settings import Settings
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.store.store import Store
from selfwright_workers.jobs import DOCKER_UNUSABLE, JobFailed, Outage, Probe, SandboxKind

log = logging.getLogger(__name__)


async def choose_sandbox(settings: Settings, store: Store, jobs: JobClient) -> SandboxKind:
    stored = store.installation.sandbox()
    wanted = stored if stored and settings.sandbox == "auto" else settings.sandbox
    proof = settings.folders.runtime / "docker-works"
    if wanted == stored == "docker" and proof.exists():
        return "docker"  # Its probe takes a second.
    try:
        chosen = (await jobs.run(Probe.model_validate({"wanted": wanted}))).sandbox
    except JobFailed as failure:
        if wanted == stored == "docker" and failure.summary != DOCKER_UNUSABLE:
            return "docker"  # A probe fails at once, where other jobs wait for an engine to start.
        if not stored or settings.sandbox != "auto" or isinstance(failure, Outage):
            raise
        chosen = (await jobs.run(Probe(wanted="auto"))).sandbox
        log.warning("%s\nAgents run in the %s sandbox from now on.", failure, chosen)
    if chosen == "docker":
        proof.touch()
    if chosen != stored:
        with store.transaction():
            store.installation.set_sandbox(chosen)
            store.agents.forget_images()
    return chosen
