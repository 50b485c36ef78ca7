import pytest

from tests.installation import Installation
from tests.standins.model import ModelStandIn


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with (
        ModelStandIn() as model,
        Installation(tmp_path_factory.mktemp("h"), "local", **model.settings) as installation,
    ):
        yield model, installation, installation.chat()


@pytest.fixture
def talk(shared):
    """The model, the installation and a new conversation, in a chat that the module shares."""
    model, _, chat = shared
    chat.say("/new")
    model.requests.clear()
    model.refusals.clear()
    yield shared
    assert not model.refusals
