"""Puts the parts of this folder together."""

from selfwright_bot.changes.feature import ChangesFeature
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.container import Runtime
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.events import ConversationStopped, TurnEnded
from selfwright_bot.domain.feature import Feature
from selfwright_bot.store.store import Store
from selfwright_bot.team.builder_tasks import BuilderTasks
from selfwright_bot.team.commands import team_commands
from selfwright_bot.team.draft_review import Reviewer
from selfwright_bot.team.messenger import AgentMessenger
from selfwright_bot.team.registry import AgentRegistry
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
    task_seconds: float,
) -> Feature:
    messenger = AgentMessenger(store, queue, outbox)
    reviewer = Reviewer(runtime.folders, store, changes.trials, runtime.vault, runtime.jobs)
    builder_tasks = BuilderTasks(
        store,
        queue,
        supervisor,
        budget,
        messenger,
        reviewer,
        changes.requests,
        changes.upgrades,
        changes.tasks,
        changes.faults,
        task_seconds,
    )
    registry = AgentRegistry(store, queue, supervisor, memory, builder_tasks, changes.requests)

    def turn_ended(turn: TurnEnded) -> None:
        """A specialist's last words are its answer. A builder's answer is its task's status."""
        (builder_tasks if turn.agent.role == "builder" else messenger).turn_ended(turn)

    return Feature(
        tools=team_tools(store.agents, registry, messenger, builder_tasks),
        commands=team_commands(store, registry),
        listeners={
            TurnEnded: turn_ended,
            ConversationStopped: lambda event: builder_tasks.stopped(event.conversation),
        },
        reconcile=[builder_tasks.reconcile],
    )
