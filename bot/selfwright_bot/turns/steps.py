"""One model step, and what goes with it: the fallback, the budget, and compaction."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from selfwright_bot.base.types import Json
from selfwright_bot.domain.tools import Caller
from selfwright_bot.domain.usage import Usage
from selfwright_bot.model.models import Models
from selfwright_bot.model.protocol import (
    ContextFull,
    Model,
    ModelError,
    Request,
    StaleThinking,
    Step,
    StopReason,
)
from selfwright_bot.store.media import is_bulky, media_in
from selfwright_bot.store.store import Store
from selfwright_bot.store.transcripts import add_message
from selfwright_bot.turns import media
from selfwright_bot.turns.budget import Budget
from selfwright_bot.turns.presenter import TurnPresenter
from selfwright_bot.turns.prompt_cache import HOUR, PromptCache, Sent
from selfwright_bot.turns.reader import note_block
from selfwright_bot.turns.summary import Run, excerpts, sum_up
from selfwright_memory.document import Document

_CHARACTERS_A_TOKEN = 3  # On the safe side.
_COMPACT_AT = 0.75
_SHORTENED = "The start of this conversation was dropped to make room. `search` still finds it."
_NO_SUMMARY = (
    "This conversation had to be shortened, and the model wrote no summary. I kept excerpts, so "
    "remind me if I miss something."
)


@dataclass(frozen=True)
class Prompt:
    caller: Caller
    system: Document
    removals: int  # As `Memory` counted them before `system` was made.
    tools: list[Json]
    is_outdated: Callable[[], bool]


class Outdated(Exception):
    """Its person has written again while the step waited in line, or for a summary."""


class StepRunner:
    def __init__(self, store: Store, models: Models, budget: Budget, context_tokens: int) -> None:
        self._models = models
        self._agents = store.agents
        self._transcripts = store.transcripts
        self._budget = budget
        self._context = context_tokens * _CHARACTERS_A_TOKEN
        self._cache = PromptCache(store)

    async def next(self, prompt: Prompt, presenter: TurnPresenter, run: Run) -> Step:
        """`run` makes the calls with which the agent saves to memory before a compaction."""
        own = self._own_model(prompt.caller)
        if (model := self._models.answering(own)) is own:
            try:
                return await self._next(own, prompt, presenter, run)
            except ModelError as error:
                if not (error.is_outage and (fallback := self._models.fall_back(own))):
                    raise
                model, once = fallback, f"fallback:{own.name}:{time.time() // 3600}"
                news = f"{own.name} is failing, so {model.name} answers for now. {error}"
                presenter.tell_admins(news, once=once)
        try:
            return await self._next(model, prompt, presenter, run)
        except ModelError as error:
            if error.is_outage:
                self._models.try_again(own)
            raise

    def _own_model(self, caller: Caller) -> Model:
        return self._models.own(self._agents.get(caller.agent.id).model)

    async def _next(self, model: Model, prompt: Prompt, presenter: TurnPresenter, run: Run) -> Step:
        id, tools = prompt.caller.conversation.id, json.dumps(prompt.tools)
        fixed = len(json.dumps(prompt.system)) + len(tools)
        room = max(int(self._context * _COMPACT_AT) - fixed, self._context // 10)
        prepare = partial(
            self._cache.prepare, id, model.name, prompt.system, tools, prompt.removals
        )
        ask = partial(self._ask, model, prompt, presenter, fixed)
        while True:
            try:
                sent = await prepare()
                if self._transcripts.size(id) > room and self._transcripts.can_shorten(id):
                    prompt.caller.progress("Summing up the conversation, to make room")
                    summary = await sum_up(partial(ask, sent, lambda text: None), run)
                    await self._shorten(id, room // 4, summary, presenter)
                    sent = await prepare()
                step = await ask(sent, presenter.stream, [])
                self._cache.measured(id, sent, step.usage.prompt * _CHARACTERS_A_TOKEN - fixed)
                if step.stop is not StopReason.FULL or not await self._halve(id):
                    return step
            except StaleThinking:
                if not await self._transcripts.forget_thinking(id):
                    raise
            except ContextFull:
                if not await self._halve(id):
                    raise

    async def _ask(
        self,
        model: Model,
        prompt: Prompt,
        presenter: TurnPresenter,
        fixed_bytes: int,
        sent: Sent,
        on_text: Callable[[str], None],
        following: list[Json],
    ) -> Step:
        caller, id = prompt.caller, prompt.caller.conversation.id

        async def attempt(messages: list[Json]) -> Step:
            # Others may have spent it while this one waited.
            self._budget.require_room(caller.cause.sender)
            if not following and prompt.is_outdated():
                raise Outdated
            whole = [await self._with_data(message) for message in messages]
            request = Request(whole, sent.system, prompt.tools, sent.lifetime == HOUR)
            step = await model.step(request, on_text)
            usage = step.usage
            if not usage.prompt:  # Or a server that counts nothing would escape the budget.
                sizes = fixed_bytes + self._transcripts.size(id), len(step.text)
                usage = Usage(*(size // _CHARACTERS_A_TOKEN for size in sizes))
            self._budget.charge(model.name, caller.agent.id, caller.cause.sender, usage)
            return step

        async def queued(messages: list[Json]) -> Step:
            person, limiter = caller.cause.sender.id, self._models.limiters[model.name]
            return await limiter.call(person, partial(attempt, messages), presenter.waiting)

        messages = sent.with_news(await self._messages(id))
        for message in following:
            add_message(messages, message["role"], message["content"])
        other_bytes = fixed_bytes + 2 * self._transcripts.size(id)
        try:
            step, left_out = await media.ask_with_most(messages, other_bytes, queued)
        finally:
            presenter.stop_waiting()
        if left_out and model is not self._own_model(caller):
            # Its own model may take them, when it is back.
            presenter.say_once(notice := media.notice(left_out), notice)
        elif left_out:
            # For good, or each later step would be refused too.
            presenter.say(media.notice(left_out))
            await self._transcripts.replace_media(id, media.stand_ins(left_out))
        return step

    async def _messages(self, id: int) -> list[Json]:
        messages = await self._transcripts.read(id)
        blocks = [block for message in messages for block in media_in(message["content"])]
        if not any(map(is_bulky, blocks)):
            return messages
        # The first release kept them in the transcript itself.
        stored = await self._transcripts.media.put(id, blocks)
        await self._transcripts.replace_media(id, dict(enumerate(stored)))
        return await self._transcripts.read(id)

    async def _with_data(self, message: Json) -> Json:
        if not any(media_in(message["content"])):
            return message
        return message | {"content": await self._transcripts.media.get(message["content"])}

    async def _shorten(self, id: int, room: int, summary: str, presenter: TurnPresenter) -> None:
        if summary:
            note = f"{_SHORTENED} Your summary of it:\n{summary[:room]}"
        else:
            note = f"{_SHORTENED} Excerpts:\n{excerpts(await self._transcripts.read(id), room)}"
            presenter.say(_NO_SUMMARY)
        await self._transcripts.shorten(id, room, [note_block(note)])

    async def _halve(self, id: int) -> bool:
        """For a model with less context than we were told: too late for a summary."""
        if shortenable := self._transcripts.can_shorten(id):
            half = self._transcripts.size(id) // 2
            await self._transcripts.shorten(id, half, [note_block(_SHORTENED)])
        return shortenable
