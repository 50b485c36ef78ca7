"""Keeps each conversation's prompt growing only at its end, for as long as the provider has it.

What is held here is never stored. It is worth something only while the cache is warm, and a
restart costs a conversation one renewal at most.
"""

import hashlib
import itertools
import json
import time
from dataclasses import dataclass, field

from selfwright_bot.base.types import Json
from selfwright_bot.model.protocol import is_claude
from selfwright_bot.store.store import Store
from selfwright_bot.turns.reader import note_block
from selfwright_memory.document import Document, changes

BRIEF, HOUR = 300, 3600  # The cache's two lifetimes, in seconds.
# Writing for an hour costs 0.75 of the input price more, once. Without that, each pause of between
# five minutes and an hour costs 1.15 of it: a write at 1.25, in place of a read at 0.1.
_PAUSES_THAT_PAY = 0.75 / 1.15
_STEPS_OF_PACE = 100
_LONGEST_OLD_RESULT = 1000
# With more of these in it, a conversation is cheaper to write anew without them than to keep.
_MOST_LONG_RESULTS = 1 / 4
_FOLLOW_UP_SECONDS = 600  # For so long, the last turn's results are not old.
_CLEARED = "[Selfwright] This old result is cleared. Look it up again if you need it."
_NEWS = "The lists at the end of your system prompt have changed:"


@dataclass
class Sent:
    """What a conversation's requests have begun with, since its prompt was last renewed."""

    fixed: str  # A digest of all that can't be appended.
    system: Document
    lifetime: int
    listing: str  # As the model knows it, from `system` and `news`.
    news: list[tuple[int, int, Json]] = field(default_factory=list)  # Message, place in it, block.
    history: tuple[int, int, int] = (0, 0, 0)
    at: float = 0

    def with_news(self, messages: list[Json]) -> list[Json]:
        messages = list(messages)
        # A purge may have cut the transcript a moment ago. The next step then renews the prompt.
        for index, place, block in (each for each in self.news if each[0] < len(messages)):
            content = messages[index]["content"]
            messages[index] = messages[index] | {
                "content": [*content[:place], block, *content[place:]]
            }
        return messages


class PromptCache:
    def __init__(self, store: Store) -> None:
        self._conversations = store.conversations
        self._transcripts = store.transcripts
        self._sent: dict[int, Sent] = {}  # The latest last.

    async def prepare(
        self, id: int, model: str, system: Document, tools: str, removals: int
    ) -> Sent:
        """Before a step: keep the conversation's prompt as it was sent, or else renew it."""
        now, fixed = time.time(), _digest(model, system.standing, tools, str(removals))
        sent = self._sent.pop(id, None)
        if not (
            sent
            and sent.fixed == fixed
            and now - sent.at < sent.lifetime
            and sent.history == self._transcripts.extent(id, sent.history[0])
        ):
            sent = await self._renew(id, model, system, tools, fixed, sent)
        else:
            sent.lifetime = await self._at_most(id, sent.lifetime)
        if sent.listing != system.listing:
            await self._append_news(id, sent, system.listing)
            if sent.news and is_claude(model):  # Its thinking is bound to what is not stored.
                self._conversations.set_prompt(id, "")
        sent.at, sent.history = now, self._transcripts.extent(id)
        self._sent[id] = sent
        while now - self._sent[oldest := next(iter(self._sent))].at > HOUR:
            del self._sent[oldest]
        return sent

    def measured(self, id: int, sent: Sent, size: int) -> None:
        """After a step: the size that the model's own count of tokens gives its transcript."""
        if self._transcripts.extent(id, sent.history[0]) == sent.history:
            self._transcripts.raise_size(id, size)
            sent.history = self._transcripts.extent(id, sent.history[0])

    async def _renew(
        self, id: int, model: str, system: Document, tools: str, fixed: str, old: Sent | None
    ) -> Sent:
        steps = self._transcripts.step_times(id, _STEPS_OF_PACE)
        times = [*steps, time.time()]
        pauses = [later - earlier for earlier, later in itertools.pairwise(times)]
        lifetime = await self._at_most(id, lifetime_for(pauses))
        if pauses and pauses[-1] >= (old.lifetime if old else lifetime):  # So this costs nothing.
            spared = int(pauses[-1] < _FOLLOW_UP_SECONDS)
            await self._transcripts.edit_old_results(id, _cleared, spared)
        bound = (str(system), tools) if is_claude(model) else ()
        if self._conversations.set_prompt(id, _digest(model, *bound)):
            await self._transcripts.forget_thinking(id)
        return Sent(fixed, system, lifetime, system.listing)

    async def _at_most(self, id: int, lifetime: int) -> int:
        if lifetime == BRIEF:
            return BRIEF
        share = await self._transcripts.share_of_results(id, longer_than=_LONGEST_OLD_RESULT)
        return BRIEF if share > _MOST_LONG_RESULTS else lifetime

    async def _append_news(self, id: int, sent: Sent, listing: str) -> None:
        """After the results, and before what people wrote, which the model should read last."""
        messages = sent.with_news(await self._transcripts.read(id))
        if messages[-1]["role"] != "user":  # It was paused, and needs its own words last.
            return
        if news := changes(sent.listing, listing):
            blocks = messages[-1]["content"]
            earlier = [place + 1 for index, place, _ in sent.news if index == len(messages) - 1]
            place = max([sum(block["type"] == "tool_result" for block in blocks), *earlier])
            sent.news.append((len(messages) - 1, place, note_block(f"{_NEWS}\n{news}")))
        sent.listing = listing


def lifetime_for(pauses: list[float]) -> int:
    """The one that would have been cheaper. Each pause of over an hour starts the count again."""
    bridged = sum(BRIEF <= pause < HOUR for pause in pauses)
    starts = 1 + sum(pause >= HOUR for pause in pauses)
    return HOUR if bridged >= _PAUSES_THAT_PAY * starts else BRIEF


def _cleared(result: Json) -> Json:
    """No start of it is kept, since /forget would not know half of a quoted message."""
    blocks = result["content"]
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    if len(text) <= _LONGEST_OLD_RESULT and all(block["type"] == "text" for block in blocks):
        return result
    return result | {"content": [{"type": "text", "text": _CLEARED}]}


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
