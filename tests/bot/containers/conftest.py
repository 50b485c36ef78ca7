import uuid
from dataclasses import dataclass

import pytest

from tests.installation import Installation, Process
from tests.standins.model import ModelStandIn, call


@dataclass
class Agent:
    installation: Installation
    model: ModelStandIn
    chat: Process
    shown: str = ""  # What the chat showed for the last call.

    def use(self, tool, /, **input):
        """Have it call a tool, and return the result."""
        asked = len(self.model.requests)
        self.model.on(word := f"task {uuid.uuid4().hex}", call(tool, **input), "Noted.")
        self.shown = self.chat.say(word)
        return self.model.requests[asked + 1].results[0]

    def shell(self, command, **more):
        return self.use("bash", command=command, **more).strip()

    def stop(self):
        self.chat.say("/stop")

    def admins_hear(self, text):
        self.chat.prints(text)

    def child_shell(self, id, command):
        self.model.on(word := f"request {uuid.uuid4().hex}", call("bash", command=command), "Ran.")
        self.use("send_to_agent", agentGroupId=id, text=word)
        return next(r.results[0] for r in self.model.requests if r.results and _is_after(r, word))


def _is_after(request, word):
    return word in str(request.body["messages"][-3])


@pytest.fixture(scope="module")
def settings():
    return {}


@pytest.fixture(scope="module")
def agent(tmp_path_factory, sandbox_kind, settings):
    folder = tmp_path_factory.mktemp("c")
    with (
        ModelStandIn() as model,
        Installation(folder, sandbox_kind, **model.settings, **settings) as installation,
    ):
        yield Agent(installation, model, installation.chat())
    assert not model.refusals
