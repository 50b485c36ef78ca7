import os

import pytest

NO_ENGINE = "the Docker half needs an engine: set DOCKER_HOST, or run .ci/run"


@pytest.fixture(scope="session", params=["local", "docker"])
def sandbox_kind(request):
    if request.param == "docker" and not os.environ.get("DOCKER_HOST"):
        if os.environ.get("REQUIRE_DOCKER"):
            pytest.fail(NO_ENGINE)
        pytest.skip(NO_ENGINE)
    return request.param
