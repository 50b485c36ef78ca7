import asyncio
from contextlib import closing
from types import SimpleNamespace

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.domain.change import OPERATOR
from selfwright_bot.forgetting import forgetter as forgetter_module
from selfwright_bot.forgetting.forgetter import Forgetter
from selfwright_bot.store.store import Store


async def test_a_refusal_is_logged_once_and_tried_less_and_less_often(
    tmp_path, monkeypatch, caplog
):
    refusals, pauses = ["It is busy."] * 7 + ["It is still busy."], []

    async def delete(id):
        if refusals:
            raise Refused(refusals.pop(0))

    async def sleep(seconds):
        pauses.append(seconds)

    timeless = SimpleNamespace(Lock=asyncio.Lock, sleep=sleep)
    monkeypatch.setattr(forgetter_module, "asyncio", timeless)
    with closing(Store(tmp_path)) as store:
        forgetter = Forgetter(store, SimpleNamespace(delete=delete), None, None, Tasks(list))
        await forgetter.finished(forgetter.begin("telegram:1", None, OPERATOR, None))

    assert pauses == [1, 2, 4, 8, 16, 32, 60, 60]
    logged = [each.getMessage() for each in caplog.records if each.name == Forgetter.__module__]
    assert logged == [
        "Forgetting 1 has to wait. It is busy.",
        "Forgetting 1 has to wait. It is still busy.",
    ]
