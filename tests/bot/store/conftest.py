from contextlib import closing

import pytest

from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.store.store import Store


@pytest.fixture
def main_store(tmp_path):
    """A store with the main agent in it."""
    with closing(Store(tmp_path)) as store:
        first = store.agents.add_revision(shipped_revision(), None)
        store.agents.add(MAIN, MAIN, first.id, "main", None)
        yield store
