"""One model step, and all that keeps a conversation fit for it: the budget, and compaction."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from selfwright_bot.base.types import Json
from selfwright_bot.containers.frames import ToolResult
from selfwright_bot.domain.tools import Caller
from selfwright_bot.model.protocol import (
    ContextFull,
    Model,
    StaleThinking,
    Step,
    StopReason,
    Unacceptable,
)
from selfwright_bot.store.store import Store
from selfwright_bot.turns.budget import Budget
from selfwright_bot.turns.reader import note_block
from selfwright_bot.turns.toolbox import result_block

_CHARACTERS_A_TOKEN = 3  # On the safe side.
_COMPACT_AT = 0.75
_MOST_SAVING_STEPS = 8
_SAVING_TOOLS = ("read_file", "write_file", "edit_file")
_SUM_UP = (
    "This conversation is about to be shortened. Don't answer anyone yet. First save to memory/ "
    "what should outlast it, with the file tools. Then write a summary for yourself, which nobody "
    "else sees: who asked for what, what was decided and done, the files, and what is still open."
)
_SHORTENED = "The start of this conversation was dropped to make room. `search` still finds it."


@dataclass(frozen=True)
class Prompt:
    caller: Caller
    system: str
    tools: list[Json]


class StepRunner:
    def __init__(self, store: Store, model: Model, budget: Budget, context_tokens: int) -> None:
        self.model = model
        self._store = store
        self._transcripts = store.transcripts
        self._budget = budget
        self._context = context_tokens * _CHARACTERS_A_TOKEN

    async def next(
        self,
        prompt: Prompt,
        on_text: Callable[[str], None],
        run: Callable[[Json], Awaitable[ToolResult]],
    ) -> Step:
        """`run` makes the calls with which the agent saves to memory before a compaction."""
        id = prompt.caller.conversation.id
        fixed = json.dumps([self.model.name, prompt.system, prompt.tools])
        with self._store.transaction():
            if self._store.conversations.set_prompt(id, hashlib.sha256(fixed.encode()).hexdigest()):
                self._transcripts.forget_thinking(id)
        room = max(int(self._context * _COMPACT_AT) - len(fixed), self._context // 10)
        while True:
            try:
                if self._transcripts.size(id) > room and self._transcripts.can_shorten(id):
                    summary = (await self._sum_up(prompt, run))[: room // 4]
                    note = f"{_SHORTENED} Your summary of it:\n{summary}" if summary else _SHORTENED
                    self._transcripts.shorten(id, room // 4, [note_block(note)])
                step = await self._ask(prompt, self._transcripts.messages(id), on_text)
                if step.stop is not StopReason.FULL or not self._halve(id):
                    return step
            except StaleThinking:
                if not self._transcripts.forget_thinking(id):
                    raise
            except ContextFull:
                if not (self._transcripts.forget_media(id) or self._halve(id)):
                    raise
            except Unacceptable:
                # One image that the model can't take would otherwise fail every later turn too.
                if not self._transcripts.forget_media(id):
                    raise

    async def _ask(
        self, prompt: Prompt, messages: list[Json], on_text: Callable[[str], None]
    ) -> Step:
        self._budget.require_room()
        step = await self.model.step(prompt.system, prompt.tools, messages, on_text)
        caller = prompt.caller
        self._budget.charge(self.model.name, caller.agent.id, caller.cause.sender, step.usage)
        return step

    async def _sum_up(self, prompt: Prompt, run: Callable[[Json], Awaitable[ToolResult]]) -> str:
        """This exchange is not stored, so it may touch nothing but files."""
        prompt.caller.progress("Summing up the conversation, to make room")
        messages = self._transcripts.messages(prompt.caller.conversation.id)
        heard = messages.pop()["content"] if messages[-1]["role"] == "user" else []
        messages.append({"role": "user", "content": [*heard, note_block(_SUM_UP)]})
        said = []  # The summary may come with a call, and be followed by a mere "Saved."
        for _ in range(_MOST_SAVING_STEPS):
            step = await self._ask(prompt, messages, lambda text: None)
            said.append(step.text)
            if step.stop is not StopReason.TOOLS:
                break
            results = []
            for call in step.calls:
                not_now = ToolResult.of(f"Only {', '.join(_SAVING_TOOLS)} work now.", is_error=True)
                result = await run(call) if call["name"] in _SAVING_TOOLS else not_now
                results.append(result_block(call["id"], result))
            messages.append({"role": "assistant", "content": step.content})
            messages.append({"role": "user", "content": results})
        return "\n".join(said).strip()

    def _halve(self, id: int) -> bool:
        """For a model with less context than we were told: too late for a summary."""
        if shortenable := self._transcripts.can_shorten(id):
            self._transcripts.shorten(id, self._transcripts.size(id) // 2, [note_block(_SHORTENED)])
        return shortenable
