"""What takes the place of a conversation's start, when that has to go."""

from collections.abc import Awaitable, Callable

from selfwright_bot.base.types import Json
from selfwright_bot.containers.frames import ToolResult
from selfwright_bot.model.protocol import Step, StopReason
from selfwright_bot.turns.reader import note_block
from selfwright_bot.turns.toolbox import result_block

SHORTEST = 80  # "Saved to memory/notes.md." is no summary.
_MOST_SAVING_STEPS = 8
_SAVING_TOOLS = ("read_file", "write_file", "edit_file")
_LONGEST_EXCERPT = 500
_SAVE = (
    "This conversation is about to be shortened. Don't answer anyone yet. Save to memory/ what "
    "should outlast it, with the file tools, and then stop."
)
_SUM_UP = (
    "Now write a summary for yourself, which nobody else sees: who asked for what, what was "
    "decided and done, the files, and what is still open. Call no tool."
)
_AGAIN = "That was no summary. Write the whole summary here, as text. Call no tool."

Ask = Callable[[list[Json]], Awaitable[Step]]  # Takes what follows the transcript.
Run = Callable[[Json], Awaitable[ToolResult]]


async def sum_up(ask: Ask, run: Run) -> str:
    """Empty if the model gives none. This exchange is not stored, so it may touch only files.

    The summary has a step of its own, since a model hides long text that comes before a call.
    """
    exchange: list[Json] = []

    async def step_after(note: str, tools: tuple[str, ...]) -> Step:
        if note:
            exchange.append({"role": "user", "content": [note_block(note)]})
        step = await ask(exchange)
        if step.content:
            exchange.append({"role": "assistant", "content": step.content})
        for call in step.calls:
            why = f"Only {', '.join(tools)} work now." if tools else "No tool works now."
            result = await run(call) if call["name"] in tools else ToolResult.of(why, is_error=True)
            exchange.append({"role": "user", "content": [result_block(call["id"], result)]})
        return step

    for number in range(_MOST_SAVING_STEPS):
        if not (await step_after("" if number else _SAVE, _SAVING_TOOLS)).calls:
            break
    for note in (_SUM_UP, _AGAIN):
        step = await step_after(note, ())
        if step.stop in (StopReason.DONE, StopReason.CUT_OFF) and len(step.text) >= SHORTEST:
            return step.text
    return ""


def excerpts(messages: list[Json], room: int) -> str:
    """For want of a summary: the start of each thing said, oldest first, as many as fit."""
    said = [
        f"{message['role']}: {block['text']}"
        for message in messages
        for block in message["content"]
        if block["type"] == "text"
    ]
    each = max(min(room // max(len(said), 1) - 1, _LONGEST_EXCERPT), 150)
    # The first may be the last summary, which stands for all before it.
    lines = [text[: each if number else max(each, room // 2)] for number, text in enumerate(said)]
    return "\n".join(lines)[:room]
