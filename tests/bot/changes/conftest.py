import time
import uuid

import pytest

from tests.installation import PATIENCE, Installation
from tests.standins.model import ModelStandIn, call


class McpAgent:
    """A terminal chat, in which the agent makes whichever calls the test gives it."""

    def __init__(self, installation, model):
        self.installation = installation
        self.model = model
        self.chat = installation.chat()

    def restart(self, **settings):
        assert self.chat.finish() == 0
        self.chat = self.installation.chat(**settings)

    def script(self, *calls):
        """Returns the message that sets them off."""
        self.model.on(message := f"task {uuid.uuid4().hex}", list(calls), "Done.")
        return message

    def use(self, *calls):
        """Returns the request that brings the model their results."""
        self.chat.say(self.script(*calls))
        return self.model.requests[-1]

    def result(self, tool, /, **input):
        request = self.use(call(tool, **input))
        assert not request.errors
        return request.results[0]

    def error(self, tool, /, **input):
        return self.use(call(tool, **input)).errors[0]

    def ask(self, **server):
        """Returns what the chat shows, up to the card or the trial's failure."""
        return self.chat.say(self.script(call("add_mcp_server", **server)))

    def approve(self):
        said = self.chat.say("/approve")
        assert "Live." in self.model.requests[-1].text, said

    def remove(self, *names):
        card = self.chat.say(self.script(call("remove_from_environment", servers=names)))
        assert all(f"- MCP server {name}\n" in card for name in names)
        self.approve()
        assert not [name for name in self.model.requests[-1].tools if name.startswith("mcp__")]

    def status_shows(self, text):
        """Nothing is said when a server's health changes, so this has to ask."""
        deadline = time.monotonic() + PATIENCE / 4
        while text not in (status := self.chat.say("/status")):
            assert time.monotonic() < deadline, status
            time.sleep(0.2)
        return status


@pytest.fixture(scope="module")
def installed(tmp_path_factory, sandbox_kind):
    """One data folder for all tests, so that the SDK is fetched once."""
    folder = tmp_path_factory.mktemp("servers")
    with ModelStandIn() as model, Installation(folder, sandbox_kind, **model.settings) as ours:
        yield ours, model
    assert not model.refusals


@pytest.fixture
def mcp_agent(installed):
    mcp_agent = McpAgent(*installed)
    mcp_agent.chat.say("/new")
    yield mcp_agent
    mcp_agent.chat.stop()
