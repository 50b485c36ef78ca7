"""A tour in a scratch data folder. The model's lines are scripted, and all else is real."""

import re
import tempfile
import uuid
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

from selfwright_bot.app.modes import in_terminal
from selfwright_bot.base.settings import Settings
from selfwright_bot.base.types import Json
from selfwright_bot.demo.digest import DRAFT, PACKAGE, SKILL_FOLDER, feed, request, skill
from selfwright_bot.model.models import Models
from selfwright_bot.model.protocol import Request, Step, StopReason

_GREETING = (
    "A tour of Selfwright. What you type is typed for you, and the model's lines are scripted.\n"
    "The sandbox, the tools, the feed, the trial, the check, the restart and the undo are real."
)
_TYPED = (
    "Remember that our stand-up is at 9:30.",
    "Give me a morning digest of our feeds.",
    "/approve",
    "/approve",
    "/undo",
    "Can you still read the feed?",
    "/changes",
)
_TASK = "(scripted) Add the tool read_feed, with a test."

Scene = tuple[list[Json], str]  # The calls that the model makes in turn, and what it says then.


def _call(tool: str, **input: object) -> Json:
    return {"type": "tool_use", "name": tool, "input": input}


def _scenes(host: str) -> dict[str, Scene]:
    """By what the model hears."""
    read_feed = _call("read_feed", url=f"http://{host}/")
    drafting = [_call("write_file", path=f"/draft/{to}", content=it) for to, it in DRAFT.items()]
    return {
        "Remember": (
            [_call("write_file", path="memory/stand-up.md", content="The stand-up is at 9:30.\n")],
            "Noted. Memory needs nobody's approval.",
        ),
        "Give me a morning digest": (
            [
                _call("write_file", path=f"{SKILL_FOLDER}/SKILL.md", content=skill(host)),
                _call("create_agent", name="Builder"),
                _call("send_to_agent", agentGroupId="Builder", text=_TASK, files=list(DRAFT)),
            ],
            "I need a tool that reads feeds, so a builder is on it.",
        ),
        re.escape(f"> {_TASK}"): (
            [
                *drafting,
                _call("check_draft", pip=[PACKAGE]),
                _call("send_to_agent", agentGroupId="parent", text="(scripted) It reads a feed."),
            ],
            "Reported.",
        ),
        "pip can't": ([], "I can't reach PyPI, so there is nothing to approve."),
        "has confirmed the draft": (
            [_call("request_change", **request(host))],
            "I have asked an admin for all of it at once.",
        ),
        "passed every check": ([], "The draft looks right to me."),
        r"Live\.": ([read_feed], "Your morning digest:\n\n{result}"),
        "still read": ([read_feed], "No. This is what I get now: {result}"),
        "": ([], "That did not go as the script expects. The lines above say why."),
    }


class ScriptedModel:
    name = "a script"

    def __init__(self, scenes: dict[str, Scene]) -> None:
        self._scenes = scenes

    async def step(self, request: Request, on_text: Callable[[str], None]) -> Step:
        latest = [each["content"][-1] for each in request.messages[::-1] if each["role"] == "user"]
        results = list(takewhile(lambda block: block["type"] == "tool_result", latest))
        heard = latest[len(results)]["text"]
        calls, line = next(scene for cue, scene in self._scenes.items() if re.search(cue, heard))
        if len(results) < len(calls):
            return Step([calls[len(results)] | {"id": uuid.uuid4().hex}], StopReason.TOOLS)
        result = results[0]["content"][0]["text"].rstrip() if results else ""
        return Step(
            [{"type": "text", "text": f"(scripted) {line.format(result=result)}"}], StopReason.DONE
        )


async def tour(settings: Settings) -> None:
    with tempfile.TemporaryDirectory(prefix="selfwright-demo-") as scratch, feed() as host:
        own = settings.model_copy(
            update={"home": Path(scratch), "redis_url": None, "search": "off", "transcribe": None}
        )
        await in_terminal(own, Models([ScriptedModel(_scenes(host))]), _GREETING, _TYPED)
    print("That was the tour. Set ANTHROPIC_API_KEY, and `selfwright chat` is the real thing.")
