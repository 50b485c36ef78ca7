"""A newer Selfwright ships another runner to an agent that has edited its own."""

from contextlib import closing
from unittest.mock import Mock

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.changes import upgrades
from selfwright_bot.changes.faults import Faults
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.change import Change, State
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Revision
from tests.support.builder_scripts import report
from tests.support.main_agent import in_draft, new_main_agent


def test_an_upgrade_merges_and_one_that_collides_follows_an_undo(tmp_path):
    def upgrade(old, new):
        main_agent.chat.finish()
        table = main_agent.container / "src/table.py"
        table.write_text(table.read_text().replace(old, new))
        return main_agent.open().chat.output

    def rows():
        return main_agent.result("bash", command="sed -n '1p;9p' /app/src/table.py").splitlines()

    with new_main_agent(tmp_path) as main_agent:
        main_agent.open().make_live(in_draft("sed -i '1s/= 1/= \"own\"/' src/table.py"), report())
        main_agent.say("/undo", "/undo 2")

        told = upgrade("ROW_9 = 9", "ROW_9 = 90")
        assert "(runner upgrade) of the assistant" in told
        assert "[card]" not in told
        assert rows() == ['ROW_1 = "own"', "ROW_9 = 90"]

        told = " ".join(upgrade("ROW_1 = 1", "ROW_1 = 10").split())
        assert "collides with its own edits in src/table.py" in told
        assert "To drop them: /undo 3. " in told
        assert rows() == ['ROW_1 = "own"', "ROW_9 = 90"]
        assert "+ROW_1 = 10" in main_agent.task(in_draft("cat UPGRADE.diff")).results[0]

        start = len(main_agent.chat.output)
        main_agent.say("/undo 3")
        main_agent.chat.prints("(runner upgrade) of the assistant", start)
        assert rows() == ["ROW_1 = 10", "ROW_9 = 90"]


async def test_an_upgrade_waits_for_a_request_that_comes_while_it_is_merged(tmp_path, monkeypatch):
    old, new = (Revision(files={"src/a.py": each}, stock=each) for each in ("old", "new"))
    request = Change(id=1, agent=MAIN, at=0, askers=[], reason="", asked=[], edits=[])
    requests, outbox, tasks = Mock(), Mock(), Tasks(Mock())

    async def merging(function, *arguments, size):
        if not store.changes.find(request.id):
            store.changes.save(request)
        return function(*arguments)

    monkeypatch.setattr(upgrades, "compute", merging)
    with closing(Store(tmp_path)) as store:
        store.agents.keep_stock(old)
        store.agents.add(MAIN, MAIN, store.agents.add_revision(old, None).id, "main", None)
        upgrader = upgrades.Upgrades(store, requests, outbox, tasks, Faults(outbox), new)
        upgrader.reconcile()
        await tasks.settled()
        requests.open.assert_not_called()

        store.changes.save(request.model_copy(update={"state": State.REFUSED}))
        upgrader.reconcile()
        await tasks.settled()
        requests.open.assert_called_once()
        outbox.tell_admins.assert_not_called()
