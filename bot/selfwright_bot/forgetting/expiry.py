"""SELFWRIGHT_KEEP_DAYS."""

import time

from selfwright_bot.store.store import Store
from selfwright_bot.turns.reader import note_block

_EXPIRED = note_block("What came before this has expired.")


async def expire(store: Store, days: float) -> None:
    """A conversation with a turn under way is left for the next time."""
    before = time.time() - days * 24 * 3600
    deleted = await store.traces.expire(before)
    for id in await store.traces.older_than(before):
        if not store.conversations.has_work(id):
            await store.transcripts.forget_thinking(id)
        if not store.conversations.has_work(id):
            store.transcripts.expire(id, before, [_EXPIRED])
            await store.transcripts.media.sweep(id)
            deleted += 1
    if deleted:
        await store.pruning.erase_deleted()
