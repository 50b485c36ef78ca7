"""A change keeps the message that led to it. Without its words, it can still be undone."""

import asyncio
from collections.abc import Callable

from selfwright_bot.changes import cards
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.change import Asker
from selfwright_bot.forgetting.redaction import wordless
from selfwright_bot.store.store import Store


async def empty_causes(
    store: Store,
    outbox: Outbox,
    id: str,
    is_meant: Callable[[Asker], bool],
    edit_reason: Callable[[str], str],
) -> None:
    """`id` is of the person, the chat or the message, and narrows the search."""
    for number in await store.traces.changes_mentioning(id.rpartition(":")[2]):
        await asyncio.sleep(0)
        for change in store.changes.read([number]):
            if not any(map(is_meant, change.askers)):
                continue
            askers = [
                each.model_copy(update={"cause": wordless(each.cause), "resumes": False})
                if is_meant(each)
                else each
                for each in change.askers
            ]
            reason = edit_reason(change.reason) if is_meant(change.askers[0]) else change.reason
            emptied = change.model_copy(update={"askers": askers, "reason": reason})
            with store.transaction():
                store.changes.save(emptied)
                if emptied.card:
                    outbox.show_card(cards.card(emptied, store.skills))
