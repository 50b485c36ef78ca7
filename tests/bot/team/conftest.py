import pytest

from tests.support.main_agent import new_main_agent


@pytest.fixture(scope="session")
def shared_main_agent(tmp_path_factory):
    with new_main_agent(tmp_path_factory.mktemp("w")) as main_agent:
        yield main_agent.open()


@pytest.fixture
def main_agent(shared_main_agent):
    shared_main_agent.say("/new")
    return shared_main_agent
