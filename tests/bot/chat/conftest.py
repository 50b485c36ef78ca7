"""One contract for both platforms, through the real command."""

import pytest

from tests.support.served import PLATFORMS, new_served_bot


@pytest.fixture(scope="session")
def shared_served(tmp_path_factory):
    with new_served_bot(tmp_path_factory.mktemp("served")) as served:
        yield served.serve()


@pytest.fixture
def served(shared_served):
    yield shared_served
    shared_served.check()


@pytest.fixture(params=PLATFORMS)
def chat(request, served):
    return getattr(served, request.param)


@pytest.fixture
def unstarted(tmp_path):
    """Not yet started."""
    with new_served_bot(tmp_path) as served:
        yield served
        served.check()
