import os
import shutil

import pytest


@pytest.fixture
def needs():
    """Skips for want of a Docker engine, root or a program. Under .ci/run it fails instead."""

    def check(*programs):
        missing = [program for program in programs if not shutil.which(program)]
        missing += [] if os.environ.get("DOCKER_HOST") else ["DOCKER_HOST"]
        missing += [] if os.geteuid() == 0 else ["root"]
        if missing:
            give_up = pytest.fail if os.environ.get("REQUIRE_DOCKER") else pytest.skip
            give_up(f"this needs {', '.join(missing)}: run .ci/run")

    return check
