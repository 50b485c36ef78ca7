"""The agent changes its own source, and an admin takes it back."""

import json
import re

import pytest
from aiohttp import web

from tests.standins.model import call
from tests.standins.server import StandIn
from tests.support.builder_scripts import READ_RSS, TEST_READ_RSS, give_task, report, submit, write


@pytest.fixture
def feed():
    async def serve(request):
        return web.Response(text="<rss><item><title>Otters return</title></item></rss>")

    server = StandIn()
    server.app.router.add_get("/feed", serve)
    with server:
        yield server


def test_a_builder_adds_a_tool_and_undo_removes_it(sandboxed, model, feed):
    files = ["src/tools/read_rss.py", "src/tests/test_read_rss.py"]
    give_task(
        model,
        "add a tool to read RSS feeds",
        "Add read_rss, with a test.",
        call("bash", command="ls -A /draft; ls /workspace/memory"),
        [write(files[0], READ_RSS), write(files[1], TEST_READ_RSS)],
        report("I added read_rss."),
        files=files,
    )
    model.on("passed every check", "It is ready. Shall I submit it?")
    submit(model)
    model.on("You were restarted with it", call("read_rss", url=f"{feed.url}/feed"))
    model.on("edit yourself", call("write_file", path="/app/src/x.py", content="x"))
    # The proxy lets a configured registry through, though it is on loopback.
    chat = sandboxed.chat(PIP_EXTRA_INDEX_URL=feed.url)
    (sandboxed.workspace / "memory").mkdir(parents=True)
    (sandboxed.workspace / "memory/parents.md").write_text("The parent's own.")

    assert "only a builder can change" in chat.say("edit yourself")
    built = chat.say("add a tool to read RSS feeds")
    created = json.loads(
        next(r for r in model.requests if "agentGroupId" in str(r.results)).results[0]
    )
    assert created["role"] == "builder"
    assert {each.name for each in sandboxed.sandbox.list_containers()} == {
        "main",
        created["agentGroupId"],
    }
    builders = [request for request in model.requests if "You are a builder" in request.system]
    assert builders[1].results[0].split() == ["Dockerfile", "src"]
    assert "create_agent" not in builders[0].tools
    assert "> I added read_rss" in built
    assert "19 new and 0 modified lines" in built
    assert "It needs no rebuild" in built
    assert re.findall(r"\[card\] (.*)", built) == ["The draft is ready. Send it to the admins?"]
    image = sandboxed.image()

    card = chat.say("submit it")
    assert "Size: 19 new and 0 modified lines, and no rebuild" in card
    assert re.search(r"Tests: [1-9]\d+ existing and 1 new tests pass", card)
    assert all(f"| +{line}".strip() in card for line in READ_RSS.splitlines())
    assert "read_rss" not in model.requests[-1].tools

    assert "agent> Result: Otters return" in chat.say("/approve")
    assert sandboxed.image() == image

    chat.say("/undo", "hi")
    assert "read_rss" not in model.requests[-1].tools
