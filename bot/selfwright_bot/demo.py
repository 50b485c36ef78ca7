"""A tour in a scratch data folder. The model's lines are scripted, and all else is real."""

import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path

from selfwright_bot.model.protocol import Json, Step, Stop
from selfwright_bot.modes import in_terminal
from selfwright_bot.settings import Settings

_GREETING = (
    "A tour of Selfwright. What you type is typed for you, and the model's lines are scripted.\n"
    "The sandbox, the tools, the trial, the restart and the undo are real."
)
_TYPED = (
    "Remember that our stand-up is at 9:30.",
    "Have a cow announce the stand-up.",
    "/approve",
    "/changes",
    "/undo",
    "Is the cow still there?",
    "/memory",
)


def _call(tool: str, **input: object) -> Json:
    return {"type": "tool_use", "name": tool, "input": input}


_COW = 'python3 -m cowsay -t "$(head -n 1 memory/stand-up.md)"'

# What the model hears, what it calls, and what it says then. The first that fits is played.
_SCENES: tuple[tuple[str, Json | None, str], ...] = (
    (
        "Remember",
        _call("write_file", path="memory/stand-up.md", content="The stand-up is at 9:30.\n"),
        "Noted. Memory needs nobody's approval.",
    ),
    (
        "Have a cow",
        _call("install_packages", pip=["cowsay"], reason="to have a cow announce the stand-up"),
        "I need cowsay, and have asked an admin.",
    ),
    ("still there", _call("bash", command=_COW), "This is what I get now:\n\n```\n{result}\n```"),
    ("Live.", _call("bash", command=_COW), "I am back, with cowsay:\n\n```\n{result}\n```"),
    ("", None, "That did not go as the script expects. The lines above say why."),
)


class ScriptedModel:
    name = "a script"

    async def step(
        self, system: str, tools: list[Json], messages: list[Json], on_text: Callable[[str], None]
    ) -> Step:
        last = messages[-1]["content"][-1]
        called = last["type"] == "tool_result"
        heard = messages[-3 if called else -1]["content"][-1]["text"]
        _, call, line = next(scene for scene in _SCENES if scene[0] in heard)
        if call and not called:
            return Step([call | {"id": uuid.uuid4().hex}], Stop.TOOLS)
        result = last["content"][0]["text"].rstrip() if called else ""
        return Step(
            [{"type": "text", "text": f"(scripted) {line.format(result=result)}"}], Stop.DONE
        )


async def tour(settings: Settings) -> None:
    with tempfile.TemporaryDirectory(prefix="selfwright-demo-") as scratch:
        own = settings.model_copy(update={"home": Path(scratch), "redis_url": None})
        await in_terminal(own, ScriptedModel(), _GREETING, _TYPED)
    print("That was the tour. Set ANTHROPIC_API_KEY, and `selfwright chat` is the real thing.")
