import pytest

from tests.standins.model import ModelStandIn


@pytest.fixture
def model():
    with ModelStandIn() as stand_in:
        yield stand_in
