import pytest

from tests.support.builder_chat import new_workshop


@pytest.fixture(scope="session")
def shared_workshop(tmp_path_factory):
    with new_workshop(tmp_path_factory.mktemp("w")) as workshop:
        yield workshop.open()


@pytest.fixture
def shop(shared_workshop):
    shared_workshop.say("/new")
    return shared_workshop
