"""Puts the parts of this folder together."""

from selfwright_bot.base.settings import Settings
from selfwright_bot.changes.feature import ChangesFeature
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.events import (
    AudienceForgotten,
    ChangesRequested,
    ConversationStopped,
    TurnEnded,
)
from selfwright_bot.domain.feature import CardKind, Feature
from selfwright_bot.model.models import Models
from selfwright_bot.store.audit import ITSELF
from selfwright_bot.store.store import Store
from selfwright_bot.team.builder_tasks import BuilderTasks
from selfwright_bot.team.commands import team_commands
from selfwright_bot.team.confirmations import KIND as DRAFT
from selfwright_bot.team.confirmations import Confirmations
from selfwright_bot.team.draft_review import Reviewer
from selfwright_bot.team.messenger import AgentMessenger
from selfwright_bot.team.registry import AgentRegistry
from selfwright_bot.team.retirements import KIND, Retirements
from selfwright_bot.team.reworks import Reworks
from selfwright_bot.team.task_queue import TaskQueue
from selfwright_bot.team.tools import team_tools
from selfwright_bot.turns.budget import Budget
from selfwright_bot.turns.queue import TurnQueue


def team_feature(
    store: Store,
    runtime: Runtime,
    supervisor: Supervisor,
    memory: Memory,
    queue: TurnQueue,
    budget: Budget,
    outbox: Outbox,
    changes: ChangesFeature,
    access: Access,
    models: Models | None,
    settings: Settings,
) -> Feature:
    task_seconds, team_mode = settings.task_minutes * 60, settings.mode == "team"
    messenger = AgentMessenger(store, queue, outbox)
    reviewer = Reviewer(runtime.workspaces, store, changes.trials, runtime.vault, runtime.jobs)
    waiting = TaskQueue(
        store,
        queue,
        supervisor,
        budget,
        messenger,
        reviewer,
        changes.upgrades,
        changes.tasks,
        task_seconds,
    )
    confirmations = Confirmations(store, queue, outbox, access, settings.card_seconds)
    reworks = Reworks(store, changes.requests, waiting)
    builder_tasks = BuilderTasks(
        store,
        queue,
        supervisor,
        budget,
        messenger,
        reviewer,
        changes.requests,
        waiting,
        confirmations,
        reworks,
        changes.tasks,
        changes.faults,
        task_seconds,
    )
    registry = AgentRegistry(
        store, queue, supervisor, memory, builder_tasks, changes.requests, team_mode=team_mode
    )
    retirements = Retirements(
        store, registry, access, outbox, settings.card_seconds, team_mode=team_mode
    )

    def turn_ended(turn: TurnEnded) -> None:
        """A specialist's last words are its answer. A builder's answer is its task's status."""
        (builder_tasks if turn.agent.role == "builder" else messenger).turn_ended(turn)

    def retire_private(forgotten: AudienceForgotten) -> None:
        for agent in reversed(store.agents.all()):  # Children before their parents.
            if agent.audience == forgotten.audience:
                registry.retire(agent, ITSELF)

    return Feature(
        tools=team_tools(
            store.agents,
            models,
            registry,
            messenger,
            builder_tasks,
            waiting,
            retirements,
            changes.requests,
            changes.parts,
        ),
        commands=team_commands(store, registry, retirements),
        cards=[
            CardKind(KIND, retirements.vet, retirements.decide),
            CardKind(DRAFT, confirmations.vet, confirmations.decide, admins_only=False),
        ],
        listeners={
            TurnEnded: turn_ended,
            ChangesRequested: reworks.begin,
            AudienceForgotten: retire_private,
            ConversationStopped: lambda event: builder_tasks.stopped(event.conversation),
        },
        reconcile=[
            builder_tasks.reconcile,
            waiting.reconcile,
            retirements.reconcile,
            confirmations.reconcile,
        ],
    )
