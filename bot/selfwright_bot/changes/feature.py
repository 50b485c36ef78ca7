"""Puts the parts of this folder together."""

from dataclasses import dataclass
from functools import partial

from selfwright_bot.base.settings import Settings
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.changes.advisories.lookups import Lookups
from selfwright_bot.changes.applying import Applier
from selfwright_bot.changes.approvals import Approvals
from selfwright_bot.changes.asking.parts import PartReader
from selfwright_bot.changes.change_trials import ChangeTrials
from selfwright_bot.changes.cleanup import Cleanup
from selfwright_bot.changes.commands import change_commands, undo_for_operator
from selfwright_bot.changes.faults import Faults
from selfwright_bot.changes.missing_secrets import KIND, REJECT, MissingSecrets
from selfwright_bot.changes.pipeline import ChangePipeline
from selfwright_bot.changes.recorder import ChangeRecorder
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.changes.reversals import Reversals
from selfwright_bot.changes.source_cards import REVISE
from selfwright_bot.changes.tools import change_tools
from selfwright_bot.changes.trials.checks import Checks
from selfwright_bot.changes.trials.trial import Trials
from selfwright_bot.changes.updates import Updates
from selfwright_bot.changes.upgrades import Upgrades
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.images import LiveImages
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.events import AgentKeepsCrashing, AudienceForgotten, Publish
from selfwright_bot.domain.feature import CardKind, Feature
from selfwright_bot.skills.sources import SkillSources
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import TurnQueue


@dataclass(frozen=True, kw_only=True)
class ChangesFeature(Feature):
    """With the parts that a builder's draft goes through."""

    requests: ChangeRequests
    pipeline: ChangePipeline
    parts: PartReader
    trials: Trials
    upgrades: Upgrades
    tasks: Tasks
    faults: Faults


def changes_feature(
    settings: Settings,
    store: Store,
    runtime: Runtime,
    images: LiveImages,
    supervisor: Supervisor,
    queue: TurnQueue,
    outbox: Outbox,
    access: Access,
    tasks: Tasks,
    publish: Publish,
) -> ChangesFeature:
    recorder = ChangeRecorder(store, outbox, queue)
    trials = Trials(runtime, store)
    cleanup = Cleanup(runtime, store, supervisor.pool, tasks)
    faults = Faults(outbox)
    checks = Checks(runtime, trials.rules)
    lookups = Lookups(settings.ca_bundle)
    change_trials = ChangeTrials(
        store, recorder, trials, checks, images, lookups, settings.card_seconds
    )
    applier = Applier(store, recorder, change_trials, supervisor)
    pipeline = ChangePipeline(
        store.changes, recorder, change_trials, applier, cleanup, runtime.jobs, tasks, faults
    )
    missing = MissingSecrets(store, runtime.vault, queue, outbox, access, settings.card_seconds)
    requests = ChangeRequests(store, recorder, pipeline, runtime.vault, missing)
    skills = SkillSources(store, runtime)
    parts = PartReader(store.agents, runtime.proxy, skills, team_mode=runtime.team_mode)
    approvals = Approvals(settings, store, recorder, pipeline, outbox, access, faults, publish)
    reversals = Reversals(store, requests, outbox)
    updates = Updates(store, lookups, requests, outbox, access)
    upgrades = Upgrades(store, requests, outbox, tasks, faults, shipped_revision())

    def roll_back(event: AgentKeepsCrashing) -> None:
        work = partial(reversals.roll_back, event.agent, event.cause)
        tasks.ensure(("rolling back", event.agent), work)

    return ChangesFeature(
        tools=change_tools(
            store, requests, missing, supervisor, parts, team_mode=runtime.team_mode
        ),
        commands=[*change_commands(store, requests, reversals), updates.command],
        cards=[
            CardKind(
                "change", approvals.vet, approvals.decide, approvals.add_reason, (REVISE.name,)
            ),
            updates.cards,
            CardKind(KIND, missing.vet, missing.decide, choices=(REJECT.name,)),
        ],
        listeners={AgentKeepsCrashing: roll_back, AudienceForgotten: missing.forget},
        controls={"undo": partial(undo_for_operator, reversals, pipeline)},
        reconcile=[each.reconcile for each in (approvals, pipeline, upgrades, missing, cleanup)],
        prune=[updates.close_old, cleanup.soon],
        requests=requests,
        pipeline=pipeline,
        parts=parts,
        trials=trials,
        upgrades=upgrades,
        tasks=tasks,
        faults=faults,
    )
