import os

import pytest

from tests.installation import Installation
from tests.standins.model import ModelStandIn

NO_ENGINE = "the Docker half needs an engine: set DOCKER_HOST, or run .ci/run"


@pytest.fixture(scope="session", params=["local", "docker"])
def sandbox_kind(request):
    if request.param == "docker" and not os.environ.get("DOCKER_HOST"):
        if os.environ.get("REQUIRE_DOCKER"):
            pytest.fail(NO_ENGINE)
        pytest.skip(NO_ENGINE)
    return request.param


@pytest.fixture
def model():
    with ModelStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def selfwright(tmp_path, model):
    """For what does not depend on the sandbox."""
    with Installation(tmp_path, "local", **model.settings) as installation:
        yield installation
    assert not model.refusals


@pytest.fixture
def sandboxed(tmp_path, model, sandbox_kind):
    with Installation(tmp_path, sandbox_kind, **model.settings) as installation:
        yield installation
    assert not model.refusals
