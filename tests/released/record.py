"""`python -m tests.released.record FILE`: keeps a small installation as this version stores it.

Run it once for each released schema or backup format, and never over a file that is here.
"""

import sys
import tempfile
from pathlib import Path

from selfwright_bot.demo.tour import CLOCK_SERVER
from tests.installation import Installation
from tests.standins.model import ModelStandIn, call

DAILY = {"task": "Read the tide table", "cron": "0 9 29 2 *", "time_zone": "Europe/Lisbon"}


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
        chat = selfwright.chat()
        chat.say("The boat is red", "/approve", "/install pip cowsay==6.0", "/approve")
        chat.say("/install npm ms", "/reject not needed", "/users add telegram:1234")
        assert chat.finish() == 0
        selfwright.run("secret", "set", "EXAMPLE", input="not-a-real-secret")
        selfwright.run("backup", str(file), "--with-secrets")


if __name__ == "__main__":
    record(Path(sys.argv[1]).absolute())
