"""What each migration makes of rows that the samples beside this do not hold."""

from contextlib import closing

import pytest

from selfwright_bot.store.database import Database
from selfwright_bot.store.schema import MIGRATIONS
from selfwright_bot.store.store import FILE_NAME, Store


def first_schema(folder, facts):
    with closing(Database(folder / FILE_NAME, MIGRATIONS[:1])) as db:
        for name, value in facts.items():
            db.run("INSERT INTO facts VALUES (?, ?)", name, value)


@pytest.mark.parametrize("read_only", [False, True])
def test_each_fact_moves_to_its_own_table(tmp_path, read_only):
    facts = {
        "sandbox": "docker",
        "running": "yes",
        "cap": "2026-12-01 12.5",
        "zone of slack:U02AB": "America/Sao_Paulo",
        "tools of scout-1a2b3c issue-tracker": '[{"name": "find"}]',
    }
    first_schema(tmp_path, facts)
    with closing(Store(tmp_path, read_only=read_only)) as store:
        assert store.installation.sandbox() == "docker" and store.installation.is_running()
        assert store.spending.cap_on("2026-12-01") == 12.5
        assert store.spending.cap_on("2026-12-02") is None
        assert store.people.time_zone("slack:U02AB") == "America/Sao_Paulo"
        assert store.agents.server_tools("scout-1a2b3c", "issue-tracker") == [{"name": "find"}]


def test_a_bot_that_was_stopped_in_good_order_is_not_taken_for_crashed(tmp_path):
    first_schema(tmp_path, {"running": ""})
    with closing(Store(tmp_path)) as store:
        assert not store.installation.is_running() and store.installation.sandbox() is None


def test_looking_at_an_older_store_leaves_it_fit_for_the_older_bot(tmp_path):
    first_schema(tmp_path, {"sandbox": "local"})
    Store(tmp_path, read_only=True).close()
    with closing(Database(tmp_path / FILE_NAME, MIGRATIONS[:1])) as db:
        assert db.values("SELECT value FROM facts") == ["local"]
