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
from selfwright_bot.model.protocol import Step, StopReason

_GREETING = (
    "A tour of Selfwright. What you type is typed for you, and the model's lines are scripted.\n"
    "The sandbox, the tools, the server, the trials, the restarts and the undo are real."
)
_TYPED = (
    "Remember that our stand-up is at 9:30.",
    "Have a cow announce the stand-up.",
    "/approve",
    "Connect a clock.",
    "/approve",
    "Give yourself a tool that shouts.",
    "Yes, submit it.",
    "/approve",
    "/undo",
    "Can you still shout?",
    "/changes",
)

CLOCK_SERVER = """\
import json, sys, time
about = {"serverInfo": {"name": "clock", "version": "1"}, "capabilities": {"tools": {}}}
for asked in map(json.loads, sys.stdin):
    result = {
        "initialize": {**about, "protocolVersion": "2025-06-18"},
        "tools/list": {"tools": [{"name": "now", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": time.strftime("%H:%M %Z")}]},
    }.get(asked["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""
_SHOUT = {
    "src/tools/shout.py": '''\
def run(text: str) -> str:
    """Say it louder."""
    return text.upper()
''',
    "src/tests/test_shout.py": """\
import unittest

from tools import shout


class Shout(unittest.TestCase):
    def test_it_is_louder(self):
        self.assertEqual(shout.run("hi"), "HI")
""",
}


def _call(tool: str, **input: object) -> Json:
    return {"type": "tool_use", "name": tool, "input": input}


_TASK = "(scripted) Add the tool shout, with a test."

# What the model hears, the calls that it makes in turn, and what it says then.
_SCENES: dict[str, tuple[list[Json], str]] = {
    "Remember": (
        [_call("write_file", path="memory/stand-up.md", content="The stand-up is at 9:30.\n")],
        "Noted. Memory needs nobody's approval.",
    ),
    "Have a cow": (
        [_call("install_packages", pip=["cowsay"], reason="to have a cow announce the stand-up")],
        "I need cowsay, and have asked an admin.",
    ),
    r"cowsay\).*Live": (
        [_call("bash", command='python3 -m cowsay -t "$(head -n 1 memory/stand-up.md)"')],
        "I am back, with cowsay:\n\n```\n{result}\n```",
    ),
    r"failed its trial.*pip can't": ([], "I can't reach PyPI, so there is nothing to approve."),
    "Connect a clock": (
        [
            _call(
                "add_mcp_server",
                name="clock",
                command="python3",
                args=["-c", CLOCK_SERVER],
                reason="to tell the time",
            )
        ],
        "I have asked an admin for a small MCP server.",
    ),
    r"clock\).*Live": ([_call("mcp__clock__now")], "The server says that it is {result}."),
    "tool that shouts": (
        [
            _call("create_agent", name="Builder"),
            _call("send_to_agent", agentGroupId="Builder", text=_TASK, files=list(_SHOUT)),
        ],
        "That needs new source, so a builder is on it.",
    ),
    re.escape(f"> {_TASK}"): (
        [
            *(_call("write_file", path=f"/draft/{to}", content=it) for to, it in _SHOUT.items()),
            _call("send_to_agent", agentGroupId="parent", text="(scripted) I added shout."),
        ],
        "Reported.",
    ),
    "passed every check": ([], "The builder's draft passed its checks. Shall I submit it?"),
    "submit it": ([_call("submit_change", agentGroupId="Builder")], "I have asked an admin."),
    r"shout\.py\).*Live": ([_call("shout", text="I have a new tool")], "{result}"),
    "still shout": ([_call("shout", text="hello")], "No. This is what I get now: {result}"),
    "": ([], "That did not go as the script expects. The lines above say why."),
}


class ScriptedModel:
    name = "a script"

    async def step(
        self, system: str, tools: list[Json], messages: list[Json], on_text: Callable[[str], None]
    ) -> Step:
        latest = [each["content"][-1] for each in reversed(messages) if each["role"] == "user"]
        results = list(takewhile(lambda block: block["type"] == "tool_result", latest))
        heard = latest[len(results)]["text"]
        calls, line = next(scene for cue, scene in _SCENES.items() if re.search(cue, heard))
        if len(results) < len(calls):
            return Step([calls[len(results)] | {"id": uuid.uuid4().hex}], StopReason.TOOLS)
        result = results[0]["content"][0]["text"].rstrip() if results else ""
        return Step(
            [{"type": "text", "text": f"(scripted) {line.format(result=result)}"}], StopReason.DONE
        )


async def tour(settings: Settings) -> None:
    with tempfile.TemporaryDirectory(prefix="selfwright-demo-") as scratch:
        own = settings.model_copy(update={"home": Path(scratch), "redis_url": None})
        await in_terminal(own, ScriptedModel(), _GREETING, _TYPED)
    print("That was the tour. Set ANTHROPIC_API_KEY, and `selfwright chat` is the real thing.")
