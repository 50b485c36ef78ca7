"""One contract for both platforms, through the real command."""

import pytest

from tests.support.served import PLATFORMS, new_office


@pytest.fixture(scope="session")
def shared_office(tmp_path_factory):
    with new_office(tmp_path_factory.mktemp("office")) as office:
        yield office.serve()


@pytest.fixture
def office(shared_office):
    yield shared_office
    shared_office.check()


@pytest.fixture(params=PLATFORMS)
def chat(request, office):
    return getattr(office, request.param)


@pytest.fixture
def own_office(tmp_path):
    """Not yet started."""
    with new_office(tmp_path) as office:
        yield office
        office.check()
