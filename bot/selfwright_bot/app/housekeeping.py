"""Removes what is dead from the store and from `sent/`."""

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.domain.feature import Feature
from selfwright_bot.store.store import Store
from selfwright_bot.turns.sent import SentFiles


def housekeeping_feature(store: Store, sent: SentFiles, tasks: Tasks) -> Feature:
    forgotten = len(store.agents.retired())

    def prune() -> None:
        tasks.ensure("pruning the store", store.pruning.prune)
        tasks.ensure("pruning sent files", sent.prune)

    def forget_retired() -> None:
        """At once, since whoever retired an agent was told that its memory is gone."""
        nonlocal forgotten
        if (retired := len(store.agents.retired())) != forgotten:
            forgotten = retired
            tasks.ensure("forgetting retired agents", store.pruning.forget_retired)

    return Feature(reconcile=[forget_retired], prune=[prune])
