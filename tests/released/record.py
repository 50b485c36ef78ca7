"""`python -m tests.released.record FILE`: keeps a small installation as this version stores it.

Run it once for each released schema or backup format, and never over a file that is here.
"""

import sys
import tempfile
from pathlib import Path

from tests.installation import Installation
from tests.standins.model import ModelStandIn, call
from tests.standins.telegram import TelegramStandIn
from tests.support.clock_server import CLOCK_SERVER

DAILY = {"task": "Read the tide table", "cron": "0 9 29 2 *", "time_zone": "Europe/Lisbon"}
TASK = "Add the tool word_count."
# It uses the runner's modules, as tools that builders write do.
WORD_COUNT = '''\
import files
import web
from calls import ToolError, this_call


def run(source: str) -> str:
    """Count the words in a file or on a web page."""
    if "://" in source:
        text = web.get(source).text()
    else:
        data = files.read(files.locate(source), web.MAX_BYTES)
        mark, encoding = files.encoding_of(data)
        text = data[len(mark) :].decode(encoding)
        assert text == files.Document(files.locate(source)).text
    if not text.split() or this_call.cancelled.is_set():
        raise ToolError("There are no words in that.")
    return f"{len(text.split())} words"
'''


def talk_in_private(selfwright, model):
    (selfwright.home / "rules.md").write_text("Never sail at night.\n")
    model.on(
        "My berth is 12",
        call("write_file", path="memory/private/berth.md", content="Berth 12.\n"),
        call("write_file", path="instructions.personal.md", content="Call me skipper.\n"),
        "Kept.",
    )
    with TelegramStandIn() as telegram:
        user = telegram.user("member")
        bot = selfwright.serve(telegram, SELFWRIGHT_MODE="team", SELFWRIGHT_ADMINS=user.id)
        telegram.say(user, telegram.dm(user), "My berth is 12", files=[("log.txt", b"Calm.")])
        telegram.sees(telegram.dm(user), "Kept.")
        assert bot.stop() == 0


def record(file):
    with (
        tempfile.TemporaryDirectory() as folder,
        ModelStandIn() as model,
        Installation(Path(folder), "local", **model.settings) as selfwright,
    ):
        model.on(
            "The boat is red",
            call("write_file", path="memory/boat.md", content="The boat is red.\n"),
            call("write_file", path="instructions.prepend.md", content="Be brief.\n"),
            call("set_schedule", **DAILY),
            call("create_agent", name="Scout", role="specialist"),
            call("add_mcp_server", name="clock", command="python3", args=["-c", CLOCK_SERVER]),
            "Noted.",
        )
        model.on(
            "Learn to count words",
            call("create_agent", name="Builder"),
            call("send_to_agent", agentGroupId="Builder", text=TASK),
            "I have asked a builder.",
        )
        model.on(
            f"> {TASK}",
            call("write_file", path="/draft/src/tools/word_count.py", content=WORD_COUNT),
            call("send_to_agent", agentGroupId="parent", text="It is there."),
            "Reported.",
        )
        model.on("Submit it", call("submit_change", agentGroupId="Builder"), "Submitted.")
        model.on("Open my machine", call("allow_host", host="127.0.0.1"), "Asked.")
        chat = selfwright.chat()
        chat.say("The boat is red", "/approve", "/install pip cowsay==6.0", "/approve")
        chat.say("/install npm ms", "/reject not needed", "/users add telegram:1234")
        assert "Live." in chat.say("Learn to count words", "Submit it", "/approve")
        assert "Live." in chat.say("Open my machine", "/approve")
        assert chat.finish() == 0
        talk_in_private(selfwright, model)
        selfwright.run("secret", "set", "EXAMPLE", input="not-a-real-secret")
        selfwright.run("backup", str(file), "--with-secrets")


if __name__ == "__main__":
    record(Path(sys.argv[1]).absolute())
