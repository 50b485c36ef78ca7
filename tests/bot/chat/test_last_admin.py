import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.settings import Settings
from selfwright_bot.chat.access import Access
from selfwright_bot.domain.chat import Person
from selfwright_bot.store.store import Store

ANA = Person("telegram:1", "Ana")


@pytest.fixture
def on_telegram(tmp_path):
    def with_admins(*admins, **settings):
        access = Access(Settings(**settings), store, ["telegram"])
        for id in admins:
            access.set_role(id, "admin", ANA)
        return access

    store = Store(tmp_path)
    yield with_admins
    store.close()


def test_an_admin_on_a_platform_that_is_not_running_does_not_count(on_telegram):
    access = on_telegram(ANA.id, "slack:U02AB")
    with pytest.raises(Refused, match="Add another one on Telegram first"):
        access.set_role(ANA.id, "user", ANA)
    access.set_role("slack:U02AB", "user", ANA)
    assert access.admins() == [ANA.id]


def test_two_approvals_need_two_admins(on_telegram):
    assert "SELFWRIGHT_APPROVALS=1" in on_telegram(ANA.id, "slack:U02AB", approvals=2).shortage()
    access = on_telegram("telegram:2", approvals=2)
    with pytest.raises(Refused, match="needs two approvals"):
        access.set_role("telegram:2", "user", ANA)
    access.set_role("telegram:3", "admin", ANA)
    access.set_role(ANA.id, "user", ANA)
    assert access.shortage() is None
