import fcntl
import os
import subprocess

import pytest

from tests.installation import Installation
from tests.standins.model import ModelStandIn
from tests.support.first_image import build_the_first_image
from tests.support.sdk_shelf import SdkShelf

NO_ENGINE = "the Docker half needs an engine: set DOCKER_HOST, or run .ci/run"
_CHEAP = {
    "_one_sdk",
    "worker_id",
    "tmp_path_factory",
    "event_loop_policy",
    "sandbox_kind",
    "_no_processes_if_fast",
}
_BOTS = {"selfwright", "sandbox_kind", "served", "unstarted", "unconfigured"}


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="skip what starts a process, or is slow")


def pytest_collection_modifyitems(config, items):
    """Tests of one file that share a bot go to one process. Others go to any that is free."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs
        if config.getoption("fast") and (item.get_closest_marker("slow") or _BOTS & set(fixtures)):
            item.add_marker(pytest.mark.skip("it is slow"))
        if any(
            each[-1].scope != "function" for name, each in fixtures.items() if name not in _CHEAP
        ):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))


@pytest.fixture(scope="session", autouse=True)
def _no_processes_if_fast(request):
    """Skipped at the attempt, so that few tests need to be marked as slow."""

    def skip(*_, **__):
        pytest.skip("it starts a process")

    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("fast"):
            patch.setattr(subprocess.Popen, "__init__", skip)
        yield


@pytest.fixture(scope="session", autouse=True)
def _one_sdk(tmp_path_factory, worker_id):
    base = tmp_path_factory.getbasetemp()
    Installation.sdk_shelf = SdkShelf((base if worker_id == "master" else base.parent) / "sdk")


@pytest.fixture(scope="session", params=["local", "docker"])
def sandbox_kind(request, tmp_path_factory):
    if request.param == "docker" and not os.environ.get("DOCKER_HOST"):
        if os.environ.get("REQUIRE_DOCKER"):
            pytest.fail(NO_ENGINE)
        pytest.skip(NO_ENGINE)
    if request.param == "docker":
        # One test process builds it while the others wait.
        with (tmp_path_factory.getbasetemp().parent / "first-image.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            build_the_first_image()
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
