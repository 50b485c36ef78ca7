"""Puts the parts of this folder together."""

from selfwright_bot.base.settings import Settings
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.activity import ActivityRecorder
from selfwright_bot.containers.memory import Memory
from selfwright_bot.domain.events import ConversationStopped
from selfwright_bot.domain.feature import CardKind, Feature
from selfwright_bot.gate import cards, reviews
from selfwright_bot.gate.checks import Gate
from selfwright_bot.gate.outcomes import Outcomes
from selfwright_bot.gate.taps import CallTaps
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import TurnQueue
from selfwright_bot.turns.toolbox import Toolbox


def gate_feature(
    settings: Settings,
    store: Store,
    gate: Gate,
    toolbox: Toolbox,
    queue: TurnQueue,
    memory: Memory,
    outbox: Outbox,
    access: Access,
    requests: ChangeRequests,
    activity: ActivityRecorder,
    tasks: Tasks,
) -> Feature:
    outcomes = Outcomes(store, queue, toolbox, memory, outbox, access, activity, tasks)
    taps = CallTaps(settings, store, access, gate.rules, outcomes, requests)
    choices = cards.ALLOW.name, cards.ALWAYS.name
    return Feature(
        cards=[
            CardKind(
                cards.KIND, taps.vet, taps.decide, taps.add_reason, choices, admins_only=False
            ),
            CardKind(reviews.KIND, gate.reviews.vet, gate.reviews.decide),
        ],
        listeners={ConversationStopped: lambda event: outcomes.stop(event.conversation)},
        reconcile=[outcomes.reconcile, gate.reviews.reconcile],
    )
