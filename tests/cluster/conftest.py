"""All tests share one installation of the chart, in team mode. Each uses people of its own."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from selfwright_bot.containers.shipped import shipped_revision
from selfwright_workers.jobs import Build
from selfwright_workers.sandboxes.image_transfer import repository_in
from selfwright_workers.sandboxes.kubernetes.images import build_for_pods
from selfwright_workers.settings import WorkerSettings
from tests.cluster.cluster import HOST, Cluster
from tests.cluster.model import PersistentModel
from tests.cluster.release import AGENTS, Release
from tests.cluster.site import Site
from tests.installation import PATIENCE
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support.served import ServedBot


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (served := item.funcargs.get("installed")):
        with suppress(AssertionError):  # The cluster may be past answering.
            report.sections.append(("The cluster", served.installation.describe()))
    return report


@pytest.fixture(scope="session")
def cluster():
    if not (os.environ.get("CLUSTER") and os.environ.get("DOCKER_HOST")):
        pytest.fail("These tests need CLUSTER and DOCKER_HOST. See .ci/cluster, or run .ci/run.")
    return Cluster(os.environ["CLUSTER"])


@pytest.fixture(scope="session")
def pod_image(cluster, tmp_path_factory):
    """deploy/Dockerfile's image of this checkout, in the registry and on both nodes.

    The agents' first image gets there meanwhile, so that no test waits for its large layers.
    """
    settings = WorkerSettings(home=tmp_path_factory.mktemp("image"), registry=cluster.registry)

    def agents():
        job = Build(sandbox="kubernetes", revision=shipped_revision())
        digest = build_for_pods(job, settings, print).image
        cluster.pull(f"{repository_in(cluster.registry)}@{digest}")

    with ThreadPoolExecutor() as threads:
        image, _ = threads.map(lambda make: make(), (cluster.push_pod_image, agents))
    return image


@contextmanager
def _for_pods(cluster, stand_in):
    stand_in.host, stand_in.patience = HOST, PATIENCE
    with ExitStack() as stack:
        with cluster.network():
            stack.enter_context(stand_in)
        yield stand_in


@pytest.fixture(scope="session")
def installed(cluster, pod_image, tmp_path_factory):
    """As Helm leaves it, on a cluster that enforces no policy."""
    with ExitStack() as stack:
        kinds = (PersistentModel, SlackStandIn, TelegramStandIn)
        model, *chats = (stack.enter_context(_for_pods(cluster, kind())) for kind in kinds)
        release = stack.enter_context(Release(cluster, pod_image, model.settings))
        served = ServedBot(release, model, *chats).serve(mode="team")
        stack.enter_context(release.build_machine(tmp_path_factory.mktemp("builds")))
        yield served


@pytest.fixture
def served(installed, cluster):
    cluster.run("enforce", AGENTS)
    yield installed
    installed.check()


@pytest.fixture
def release(installed):
    return installed.installation


@pytest.fixture
def site(cluster):
    with _for_pods(cluster, Site()) as stand_in:
        yield stand_in
