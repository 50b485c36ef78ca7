import os

import pytest

from tests.cluster.cluster import Cluster, output_of
from tests.support.machine import CHECKOUT


@pytest.fixture(scope="session")
def cluster():
    if not (os.environ.get("CLUSTER") and os.environ.get("DOCKER_HOST")):
        pytest.fail("These tests need CLUSTER and DOCKER_HOST. See .ci/cluster, or run .ci/run.")
    return Cluster(os.environ["CLUSTER"])


@pytest.fixture(scope="session")
def pod_image(cluster):
    """deploy/Dockerfile's image of this checkout, in the cluster's registry."""
    name = f"{cluster.registry}/selfwright"
    built = output_of(CHECKOUT / ".ci/pod-image", name).strip().removeprefix("sha256:")
    output_of("docker", "tag", built, image := f"{name}:{built[:12]}")
    output_of("docker", "push", image)
    return image
