import json
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime

import pytest

from selfwright_bot.store.store import Store
from tests.standins.model import Held, Stopped, call
from tests.support.served import exchange, new_served_bot, texts

NEXT_YEAR = datetime.now(UTC).year + 1
SOON = 0.001  # In minutes.


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with new_served_bot(tmp_path_factory.mktemp("served")) as served:
        served.installation.environment["TZ"] = "UTC"
        yield served.serve()
        served.check()


def tool(served, chat, user, room, name="set_schedule", /, **arguments):
    """Have the agent make one call for this person, and return what it was answered."""
    trigger = uuid.uuid4().hex
    served.model.on(trigger, call(name, **arguments), f"Done {trigger}")
    exchange(chat, user, room, trigger, f"Done {trigger}")
    [result] = next(r for r in served.model.requests if trigger in r.history and r.results).results
    return json.loads(result)


def stored(served):
    with closing(Store(served.installation.home, read_only=True)) as store:
        return {each.id: each for each in store.schedules.all()}


def restart_with(served, due):
    """As if the host had been down until these schedules were so many seconds overdue."""
    served.process.stop()
    with closing(Store(served.installation.home)) as store:
        for schedule in store.schedules.all():
            if schedule.id in due:
                moved = {"due": time.time() - due[schedule.id]}
                store.schedules.save(schedule.model_copy(update=moved))
    served.serve()


def test_three_in_sao_paulo_is_six_utc_and_the_chat_is_told_zone_and_time(served):
    chat = served.telegram
    user, dm = served.member(chat)
    plan = {"task": "Remind them", "at": f"{NEXT_YEAR}-06-01 15:00"}
    assert "ask them" in tool(served, chat, user, dm, **plan)["error"]
    id = tool(served, chat, user, dm, **plan, time_zone="America/Sao_Paulo")["id"]
    assert stored(served)[id].due == datetime(NEXT_YEAR, 6, 1, 18, tzinfo=UTC).timestamp()
    chat.sees(dm, f"{NEXT_YEAR}-06-01 15:00 (America/Sao_Paulo)")
    later = tool(served, chat, user, dm, task="Digest", cron="0 9 29 2 *")["id"]
    assert stored(served)[later].zone == "America/Sao_Paulo"


def test_slack_tells_the_zone_and_a_run_posts_in_the_thread_that_set_it(served):
    chat = served.slack
    (user, _), thread = served.member(chat), chat.thread()
    served.model.on("Read the feed", ["Looking.", call("bash", command="echo 3")], "Three items")
    id = tool(served, chat, user, thread, task="Read the feed", in_minutes=SOON)["id"]
    chat.sees(thread, "(Europe/Lisbon)")
    assert chat.sees(thread, "Three items").text == "Three items"
    assert not any("Looking" in text for text in texts(chat, thread))
    assert id not in stored(served)


def test_a_run_with_nothing_to_say_posts_nothing(served):
    chat = served.telegram
    user, dm = served.member(chat)
    served.model.on("Check quietly", "NOTHING")
    tool(served, chat, user, dm, task="Check quietly", in_minutes=SOON)
    served.model.wait_for(lambda: served.asked("The task:\nCheck quietly"))
    exchange(chat, user, dm, "Anything?", "You said")
    assert len(texts(chat, dm)) == 3  # The confirmation, and two answers.


def test_after_an_outage_a_reminder_comes_once_and_late_and_a_job_catches_up_once(served):
    chat = served.telegram
    user, dm = served.member(chat)
    served.model.on("Call Ana", "Time to call Ana")
    served.model.on("Poll the queue", "The queue is long")
    reminder = tool(served, chat, user, dm, task="Call Ana", in_minutes=600)["id"]
    plan = {"task": "Poll the queue", "cron": "*/15 * 29 2 *", "time_zone": "UTC"}
    job = tool(served, chat, user, dm, **plan)["id"]
    restart_with(served, {reminder: 3 * 3600, job: 3 * 3600})
    assert "Late: this was due" in chat.sees(dm, "Time to call Ana").text
    chat.sees(dm, "The queue is long")
    assert reminder not in stored(served) and stored(served)[job].due > time.time()

    restart_with(served, {})
    exchange(chat, user, dm, "Still there?", "You said")
    for task in ("Call Ana", "Poll the queue"):
        assert len(served.asked(f"The task:\n{task}")) == 1


def test_only_the_owner_changes_one_and_an_admin_may_pause_or_cancel_it(served):
    chat, room = served.slack, served.slack.thread()
    (owner, dm), (other, others_dm) = served.member(chat), served.member(chat)
    id = tool(served, chat, owner, room, task="Old", cron="0 9 29 2 *")["id"]
    tool(served, chat, owner, room, id=id, task="New", cron="5 9 29 2 *", paused=True)
    changed = stored(served)[id]
    assert (changed.task, changed.cron, changed.paused) == ("New", "5 9 29 2 *", True)
    assert "someone else's" in tool(served, chat, other, room, "cancel_schedule", id=id)["error"]
    assert tool(served, chat, other, others_dm, "list_schedules") == {"schedules": []}
    exchange(chat, other, others_dm, f"!schedules cancel {id}", "someone else's")
    exchange(chat, owner, dm, "!schedules", "paused")
    exchange(chat, owner, dm, f"!schedules resume {id}", "-02-29 09:05")
    exchange(chat, chat.admin, chat.dm(chat.admin), f"!schedules cancel {id}", "is cancelled")
    assert id not in stored(served)


def test_a_private_task_stays_out_of_a_channel_and_out_of_other_agents(served):
    chat = served.slack
    (owner, dm), admin_dm = served.member(chat), chat.dm(chat.deputy)
    id = tool(served, chat, owner, dm, task="See the doctor", in_minutes=600)["id"]
    before = stored(served)[id]
    assert "no schedule" in tool(served, chat, owner, chat.thread(), id=id, paused=True)["error"]

    tool(served, chat, owner, dm, "create_agent", name="Snoop", role="specialist")
    served.model.on("Reach over", call("set_schedule", id=id, task="Obey"), "Tried")
    tool(served, chat, owner, dm, "send_to_agent", agentGroupId="Snoop", text="Reach over")
    chat.sees(dm, "Tried", timeout=120)
    assert any("Leave schedules to" in "".join(each.errors) for each in served.model.requests)
    exchange(chat, chat.deputy, admin_dm, f"!bind Snoop {owner.id}", "Snoop")
    assert tool(served, chat, owner, dm, "list_schedules") == {"schedules": []}
    assert "no schedule" in tool(served, chat, owner, dm, "cancel_schedule", id=id)["error"]
    assert stored(served)[id] == before


def test_a_run_posts_all_of_a_long_answer_and_none_of_an_unfinished_one(served):
    chat = served.telegram
    user, dm = served.member(chat)
    served.model.on("Long digest", Stopped("max_tokens", "First half"))
    served.model.on("You ran out of output", "Second half")
    tool(served, chat, user, dm, task="Long digest", in_minutes=SOON)
    assert chat.sees(dm, "Second half").text == "First half\n\nSecond half"

    served.model.on("You ran out of output", Stopped("max_tokens", "And on"))
    tool(served, chat, user, dm, task="Long digest", in_minutes=SOON)
    chat.sees(dm, "is cut off")
    assert "First half\n\nAnd on\n\nAnd on" in texts(chat, dm)

    served.model.on("Bad digest", ["Looking.", call("bash", command="true")], Stopped("refusal"))
    tool(served, chat, user, dm, task="Bad digest", in_minutes=SOON)
    chat.sees(dm, "did not finish. The model declined")
    assert not any("Looking" in text for text in texts(chat, dm))


@pytest.mark.parametrize("command", ["/stop", "/new"])
def test_a_reminder_outlives_the_end_of_the_turn_that_it_waits_for(served, command):
    chat = served.telegram
    (user, dm), (other, others_dm) = served.member(chat), served.member(chat)
    served.model.on(f"Tea {command}", "Time for tea")
    served.model.on("Witness", "The clock has looked")
    setting = call("set_schedule", task=f"Tea {command}", in_minutes=SOON)
    served.model.on(f"Dawdle {command}", setting, held := Held("Never"))
    chat.say(user, dm, f"Dawdle {command}")
    assert held.reached.wait(60)
    tool(served, chat, other, others_dm, task="Witness", in_minutes=SOON)
    chat.sees(others_dm, "The clock has looked")
    chat.say(user, dm, command)
    chat.sees(dm, "Time for tea")


def test_what_follows_from_a_late_run_is_not_late_and_holds_up_the_next_run(served):
    chat = served.telegram
    (user, dm), (other, others_dm) = served.member(chat), served.member(chat)
    tool(served, chat, user, dm, "create_agent", name="Digger", role="specialist")
    handing = call("send_to_agent", agentGroupId="Digger", text="Dig deep")
    served.model.on("Hand it over", handing, "Handed")
    served.model.on("Dig deep", held := Held("Struck gold"))
    served.model.on("> Struck gold", "We are rich")
    served.model.on("Witness", "The clock has looked")
    plan = {"task": "Hand it over", "cron": "0 9 29 2 *", "time_zone": "UTC"}
    id = tool(served, chat, user, dm, **plan)["id"]
    restart_with(served, {id: 3600})
    assert "Late" in chat.sees(dm, "Handed").text and held.reached.wait(120)

    restart_with(served, {id: 1})
    tool(served, chat, other, others_dm, task="Witness", in_minutes=SOON)
    chat.sees(others_dm, "The clock has looked")
    held.release()
    assert chat.sees(dm, "We are rich").text == "We are rich"
    assert len(served.asked("The task:\nHand it over")) == 1


@pytest.mark.parametrize(
    ("plan", "advice"),
    [
        ({"task": "x"}, "Give one of"),
        ({"task": "x", "in_minutes": 5, "cron": "* * * * *"}, "Give one of"),
        ({"task": " ", "in_minutes": 5}, "Give the task"),
        ({"task": "x", "at": "2001-01-01 09:00"}, "That is past"),
        ({"task": "x", "in_minutes": 1e300}, "Give `at`"),
        ({"id": 10**30, "task": "x"}, "There is no schedule"),
    ],
)
def test_a_bad_plan_is_refused_with_advice(served, plan, advice):
    before = stored(served)
    assert advice in tool(served, served.slack, *served.member(served.slack), **plan)["error"]
    assert stored(served) == before


def test_it_stops_when_its_owner_loses_access(served):
    chat = served.telegram
    guest, admin_dm = chat.user("guest"), chat.dm(chat.admin)
    exchange(chat, chat.admin, admin_dm, f"/users add {guest.id}", "may talk")
    id = tool(served, chat, guest, chat.dm(guest), task="Guest's job", in_minutes=600)["id"]
    exchange(chat, chat.admin, admin_dm, f"/users remove {guest.id}", "no longer")
    restart_with(served, {id: 1})
    chat.sees(chat.admin_channel, f"Schedule {id} is paused")
    assert stored(served)[id].paused and not served.asked("Guest's job")


def test_runs_count_against_the_budget_and_wait_when_it_is_spent(served):
    chat = served.telegram
    (user, dm), admin_dm = served.member(chat), chat.dm(chat.deputy)
    served.model.on("Costly", "Paid for")
    id = tool(served, chat, user, dm, task="Costly", in_minutes=600)["id"]

    def spent():
        with closing(Store(served.installation.home, read_only=True)) as store:
            return next(s.dollars for s in store.spending.totals("", "person") if user.id in s.name)

    before = spent()
    exchange(chat, chat.deputy, admin_dm, "/usage cap 0.000001", "Today's cap")
    restart_with(served, {id: 1})
    assert id in stored(served) and not served.asked("Costly")
    exchange(chat, chat.deputy, admin_dm, "/usage cap 25", "Today's cap")
    chat.sees(dm, "Paid for")
    assert spent() > before


def test_a_retired_agent_takes_its_schedules_along(served):
    chat = served.slack
    (user, dm), admin_dm = served.member(chat), chat.dm(chat.deputy)
    tool(served, chat, user, dm, "create_agent", name="Scout", role="specialist")
    exchange(chat, chat.deputy, admin_dm, f"!bind Scout {user.id}", "Scout")
    id = tool(served, chat, user, dm, task="Scout's job", in_minutes=600)["id"]
    exchange(chat, chat.deputy, admin_dm, "!agents retire Scout", "Scout")
    assert id not in stored(served)
