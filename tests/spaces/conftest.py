"""Team mode, through the real command."""

import pytest

from tests.support.served import new_served_bot


@pytest.fixture(scope="session")
def shared_served(tmp_path_factory):
    with new_served_bot(tmp_path_factory.mktemp("team")) as served:
        yield served.serve(mode="team")


@pytest.fixture
def served(shared_served):
    yield shared_served
    shared_served.check()


@pytest.fixture
def unstarted(tmp_path):
    with new_served_bot(tmp_path) as served:
        yield served
        served.check()
