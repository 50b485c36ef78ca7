"""Puts together /memory, the cards on edits to the instructions, and the upkeep of notes."""

from functools import partial

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.memory_command import MemoryCommand
from selfwright_bot.containers.reviews import KIND, ReviewCards
from selfwright_bot.domain.feature import CardKind, Command, Feature
from selfwright_bot.store.store import Store


def memory_feature(
    store: Store, memory: Memory, outbox: Outbox, tasks: Tasks, card_seconds: float
) -> Feature:
    cards = ReviewCards(store, memory, outbox, tasks, card_seconds)

    def tidy() -> None:
        for space in memory.idle():
            tasks.ensure(("release notes", space), partial(memory.release, space))
        if memory.can_finish_a_purge():
            tasks.ensure("purge notes", memory.finish_purges)

    help = "Recent edits to memory: /memory [N | restore N | purge N]"
    return Feature(
        commands=[Command("memory", help, MemoryCommand(store, memory, outbox).run)],
        cards=[CardKind(KIND, cards.vet, cards.decide)],
        reconcile=[cards.reconcile, tidy],
    )
