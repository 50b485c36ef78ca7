"""A builder's queue, which is the same in both modes."""

import json

from selfwright_bot.team.task_queue import MOST_QUEUED_EACH
from tests.standins.model import Held, call
from tests.support.builder_scripts import report, write
from tests.support.main_agent import ship_small_source
from tests.support.served import becomes, card, exchange


def task(text):
    return call("send_to_agent", agentGroupId="Builder", text=text)


def test_tasks_wait_their_turn_through_a_restart_and_each_keeps_its_draft(unstarted):
    ship_small_source(unstarted.installation)
    served, chat, model = unstarted.serve(), unstarted.slack, unstarted.model
    first, second, third = (served.member(chat) for _ in range(3))
    tool = 'def run() -> str:\n    """One."""\n    return "1"\n'
    model.on("> Heron.", write("src/tools/one.py", tool), held := Held(report()), "Done.")
    model.on("> Stork.", write("src/two.py", "B = 2\n"), report(), "Done.")
    served.calls(chat, *first, call("create_agent", name="Builder"), task("Heron."))
    assert held.reached.wait(60)
    assert "queued" in served.calls(chat, *second, task("Stork."))[0]
    *_, refused = served.calls(chat, *third, [task("Crane.")] * (MOST_QUEUED_EACH + 1))
    assert "Too many tasks" in refused
    exchange(chat, *third, "!stop", "Stopped.")
    chat.sees(third[1], "stopped before it began")

    served.process.kill()
    held.release()
    served.serve()
    chat.sees(first[1], "src/tools/one.py (")
    assert "one.py" not in chat.sees(second[1], "src/two.py (").text
    assert not served.asked("> Crane.")
    assert "Heron" not in served.asked("> Stork.")[0].history

    submit = call("submit_change", agentGroupId="Builder", reason="to count")
    assert "no draft" in served.calls(chat, *third, submit)[0]
    assert "change" in json.loads(served.calls(chat, *first, submit)[0])
    request = card(chat, "src/tools/one.py")
    assert "Why: to count" in request.text and "Heron" not in request.text
    chat.tap(chat.admin, request, "Approve")
    chat.sees(first[1], "Live.")
    exchange(chat, *first, "!status", "Built tools: one")

    model.on("> Egret.", held := Held("Hm."))
    served.calls(chat, *first, task("Egret."))
    assert held.reached.wait(60)
    served.calls(chat, *third, task("Crane."))
    exchange(chat, chat.admin, chat.dm(chat.admin), "!agents retire Builder", "is retired")
    chat.sees(third[1], "retired the builder")
    assert held.abandoned.wait(60) and not served.asked("> Crane.")
    held.release()


def test_a_task_at_its_persons_cap_gives_way_and_is_not_woken_meanwhile(unstarted):
    ship_small_source(unstarted.installation)
    served, chat, model = unstarted.serve(), unstarted.slack, unstarted.model
    first, second, admins = served.member(chat), served.member(chat), chat.dm(chat.admin)
    model.on("> Heron.", call("install_packages", npm=["ms@2.1.3"], reason="time"), "Asked.")
    model.on("> Stork.", write("src/two.py", "B = 2\n"), held := Held(report()), "Done.")
    served.calls(chat, *first, call("create_agent", name="Builder"), task("Heron."))
    request = card(chat, "npm ms")
    served.calls(chat, *second, task("Stork."))
    exchange(chat, chat.admin, admins, f"!usage cap 0 {first[0].id}", "is $0.00")
    assert held.reached.wait(60)

    exchange(chat, chat.admin, admins, f"!usage cap 5 {first[0].id}", "is $5.00")
    chat.tap(chat.admin, request, "Approve")
    becomes(chat, request, "Live.")
    served.calls(chat, *first, call("list_agents"))
    model.on("> Heron.", write("src/one.py", "A = 1\n"), report(), "Done.")
    held.release()
    assert "one.py" not in chat.sees(second[1], "src/two.py (").text
    assert "two.py" not in chat.sees(first[1], "src/one.py (").text
    assert all("> Heron." in each.text for each in served.asked("Approved by admin"))
