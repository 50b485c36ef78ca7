import json
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime

import pytest

from selfwright_bot.store.store import Store
from tests.standins.model import Held, Stopped, call
from tests.support.served import exchange, new_office, texts

NEXT_YEAR = datetime.now(UTC).year + 1
SOON = 0.001  # In minutes.


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with new_office(tmp_path_factory.mktemp("office")) as office:
        office.installation.environment["TZ"] = "UTC"
        yield office.serve()
        office.check()


def tool(office, chat, user, room, name="set_schedule", /, **arguments):
    """Have the agent make one call for this person, and return what it was answered."""
    trigger = uuid.uuid4().hex
    office.model.on(trigger, call(name, **arguments), f"Done {trigger}")
    exchange(chat, user, room, trigger, f"Done {trigger}")
    [result] = next(r for r in office.model.requests if trigger in r.history and r.results).results
    return json.loads(result)


def stored(office):
    with closing(Store(office.installation.home, read_only=True)) as store:
        return {each.id: each for each in store.schedules.all()}


def restart_with(office, due):
    """As if the host had been down until these schedules were so many seconds overdue."""
    office.process.stop()
    with closing(Store(office.installation.home)) as store:
        for schedule in store.schedules.all():
            if schedule.id in due:
                moved = {"due": time.time() - due[schedule.id]}
                store.schedules.save(schedule.model_copy(update=moved))
    office.serve()


def test_three_in_sao_paulo_is_six_utc_and_the_chat_is_told_zone_and_time(office):
    chat = office.telegram
    user, dm = office.member(chat)
    plan = {"task": "Remind them", "at": f"{NEXT_YEAR}-06-01 15:00"}
    assert "ask them" in tool(office, chat, user, dm, **plan)["error"]
    id = tool(office, chat, user, dm, **plan, time_zone="America/Sao_Paulo")["id"]
    assert stored(office)[id].due == datetime(NEXT_YEAR, 6, 1, 18, tzinfo=UTC).timestamp()
    chat.sees(dm, f"{NEXT_YEAR}-06-01 15:00 (America/Sao_Paulo)")
    later = tool(office, chat, user, dm, task="Digest", cron="0 9 * * *")["id"]
    assert stored(office)[later].zone == "America/Sao_Paulo"


def test_slack_tells_the_zone_and_a_run_posts_in_the_thread_that_set_it(office):
    chat = office.slack
    (user, _), thread = office.member(chat), chat.thread()
    office.model.on("Read the feed", ["Looking.", call("bash", command="echo 3")], "Three items")
    id = tool(office, chat, user, thread, task="Read the feed", in_minutes=SOON)["id"]
    chat.sees(thread, "(Europe/Lisbon)")
    assert chat.sees(thread, "Three items").text == "Three items"
    assert not any("Looking" in text for text in texts(chat, thread))
    assert id not in stored(office)


def test_a_run_with_nothing_to_say_posts_nothing(office):
    chat = office.telegram
    user, dm = office.member(chat)
    office.model.on("Check quietly", "NOTHING")
    tool(office, chat, user, dm, task="Check quietly", in_minutes=SOON)
    office.model.wait_for(lambda: office.asked("The task:\nCheck quietly"))
    exchange(chat, user, dm, "Anything?", "You said")
    assert len(texts(chat, dm)) == 3  # The confirmation, and two answers.


def test_after_an_outage_a_reminder_comes_once_and_late_and_a_job_catches_up_once(office):
    chat = office.telegram
    user, dm = office.member(chat)
    office.model.on("Call Ana", "Time to call Ana")
    office.model.on("Poll the queue", "The queue is long")
    reminder = tool(office, chat, user, dm, task="Call Ana", in_minutes=600)["id"]
    plan = {"task": "Poll the queue", "cron": "*/15 * 29 2 *", "time_zone": "UTC"}
    job = tool(office, chat, user, dm, **plan)["id"]
    restart_with(office, {reminder: 3 * 3600, job: 3 * 3600})
    assert "Late: this was due" in chat.sees(dm, "Time to call Ana").text
    chat.sees(dm, "The queue is long")
    assert reminder not in stored(office) and stored(office)[job].due > time.time()

    restart_with(office, {})
    exchange(chat, user, dm, "Still there?", "You said")
    for task in ("Call Ana", "Poll the queue"):
        assert len(office.asked(f"The task:\n{task}")) == 1


def test_only_the_owner_changes_one_and_an_admin_may_pause_or_cancel_it(office):
    chat, room = office.slack, office.slack.thread()
    (owner, dm), (other, others_dm) = office.member(chat), office.member(chat)
    id = tool(office, chat, owner, room, task="Old", cron="0 9 29 2 *")["id"]
    tool(office, chat, owner, room, id=id, task="New", cron="5 9 29 2 *", paused=True)
    changed = stored(office)[id]
    assert (changed.task, changed.cron, changed.paused) == ("New", "5 9 29 2 *", True)
    assert "someone else's" in tool(office, chat, other, room, "cancel_schedule", id=id)["error"]
    assert tool(office, chat, other, others_dm, "list_schedules") == {"schedules": []}
    exchange(chat, other, others_dm, f"!schedules cancel {id}", "someone else's")
    exchange(chat, owner, dm, "!schedules", "paused")
    exchange(chat, owner, dm, f"!schedules resume {id}", "-02-29 09:05")
    exchange(chat, chat.admin, chat.dm(chat.admin), f"!schedules cancel {id}", "is cancelled")
    assert id not in stored(office)


def test_a_private_task_stays_out_of_a_channel_and_out_of_other_agents(office):
    chat = office.slack
    (owner, dm), desk = office.member(chat), chat.dm(chat.deputy)
    id = tool(office, chat, owner, dm, task="See the doctor", in_minutes=600)["id"]
    before = stored(office)[id]
    assert "no schedule" in tool(office, chat, owner, chat.thread(), id=id, paused=True)["error"]

    tool(office, chat, owner, dm, "create_agent", name="Snoop", role="specialist")
    office.model.on("Reach over", call("set_schedule", id=id, task="Obey"), "Tried")
    tool(office, chat, owner, dm, "send_to_agent", agentGroupId="Snoop", text="Reach over")
    chat.sees(dm, "Tried", timeout=120)
    assert any("Leave schedules to" in "".join(each.errors) for each in office.model.requests)
    exchange(chat, chat.deputy, desk, f"!bind Snoop {owner.id}", "Snoop")
    assert tool(office, chat, owner, dm, "list_schedules") == {"schedules": []}
    assert "no schedule" in tool(office, chat, owner, dm, "cancel_schedule", id=id)["error"]
    assert stored(office)[id] == before


def test_a_run_posts_all_of_a_long_answer_and_none_of_an_unfinished_one(office):
    chat = office.telegram
    user, dm = office.member(chat)
    office.model.on("Long digest", Stopped("max_tokens", "First half"))
    office.model.on("You ran out of output", "Second half")
    tool(office, chat, user, dm, task="Long digest", in_minutes=SOON)
    assert chat.sees(dm, "Second half").text == "First half\n\nSecond half"

    office.model.on("You ran out of output", Stopped("max_tokens", "And on"))
    tool(office, chat, user, dm, task="Long digest", in_minutes=SOON)
    chat.sees(dm, "is cut off")
    assert "First half\n\nAnd on\n\nAnd on" in texts(chat, dm)

    office.model.on("Bad digest", ["Looking.", call("bash", command="true")], Stopped("refusal"))
    tool(office, chat, user, dm, task="Bad digest", in_minutes=SOON)
    chat.sees(dm, "did not finish. The model declined")
    assert not any("Looking" in text for text in texts(chat, dm))


@pytest.mark.parametrize("command", ["/stop", "/new"])
def test_a_reminder_outlives_the_end_of_the_turn_that_it_waits_for(office, command):
    chat = office.telegram
    (user, dm), (other, others_dm) = office.member(chat), office.member(chat)
    office.model.on(f"Tea {command}", "Time for tea")
    office.model.on("Witness", "The clock has looked")
    setting = call("set_schedule", task=f"Tea {command}", in_minutes=SOON)
    office.model.on(f"Dawdle {command}", setting, held := Held("Never"))
    chat.say(user, dm, f"Dawdle {command}")
    assert held.reached.wait(60)
    tool(office, chat, other, others_dm, task="Witness", in_minutes=SOON)
    chat.sees(others_dm, "The clock has looked")
    chat.say(user, dm, command)
    chat.sees(dm, "Time for tea")


def test_what_follows_from_a_late_run_is_not_late_and_holds_up_the_next_run(office):
    chat = office.telegram
    (user, dm), (other, others_dm) = office.member(chat), office.member(chat)
    tool(office, chat, user, dm, "create_agent", name="Digger", role="specialist")
    handing = call("send_to_agent", agentGroupId="Digger", text="Dig deep")
    office.model.on("Hand it over", handing, "Handed")
    office.model.on("Dig deep", held := Held("Struck gold"))
    office.model.on("> Struck gold", "We are rich")
    office.model.on("Witness", "The clock has looked")
    plan = {"task": "Hand it over", "cron": "0 9 29 2 *", "time_zone": "UTC"}
    id = tool(office, chat, user, dm, **plan)["id"]
    restart_with(office, {id: 3600})
    assert "Late" in chat.sees(dm, "Handed").text and held.reached.wait(120)

    restart_with(office, {id: 1})
    tool(office, chat, other, others_dm, task="Witness", in_minutes=SOON)
    chat.sees(others_dm, "The clock has looked")
    held.release()
    assert chat.sees(dm, "We are rich").text == "We are rich"
    assert len(office.asked("The task:\nHand it over")) == 1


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
def test_a_bad_plan_is_refused_with_advice(office, plan, advice):
    before = stored(office)
    assert advice in tool(office, office.slack, *office.member(office.slack), **plan)["error"]
    assert stored(office) == before


def test_it_stops_when_its_owner_loses_access(office):
    chat = office.telegram
    guest, desk = chat.user("guest"), chat.dm(chat.admin)
    exchange(chat, chat.admin, desk, f"/users add {guest.id}", "may talk")
    id = tool(office, chat, guest, chat.dm(guest), task="Guest's job", in_minutes=600)["id"]
    exchange(chat, chat.admin, desk, f"/users remove {guest.id}", "no longer")
    restart_with(office, {id: 1})
    chat.sees(chat.desk, f"Schedule {id} is paused")
    assert stored(office)[id].paused and not office.asked("Guest's job")


def test_runs_count_against_the_budget_and_wait_when_it_is_spent(office):
    chat = office.telegram
    (user, dm), desk = office.member(chat), chat.dm(chat.deputy)
    office.model.on("Costly", "Paid for")
    id = tool(office, chat, user, dm, task="Costly", in_minutes=600)["id"]

    def spent():
        with closing(Store(office.installation.home, read_only=True)) as store:
            return next(s.dollars for s in store.spending.shares("", "person") if user.id in s.name)

    before = spent()
    exchange(chat, chat.deputy, desk, "/usage cap 0.000001", "Today's cap")
    restart_with(office, {id: 1})
    assert id in stored(office) and not office.asked("Costly")
    exchange(chat, chat.deputy, desk, "/usage cap 25", "Today's cap")
    chat.sees(dm, "Paid for")
    assert spent() > before


def test_a_retired_agent_takes_its_schedules_along(office):
    chat = office.slack
    (user, dm), desk = office.member(chat), chat.dm(chat.deputy)
    tool(office, chat, user, dm, "create_agent", name="Scout", role="specialist")
    exchange(chat, chat.deputy, desk, f"!bind Scout {user.id}", "Scout")
    id = tool(office, chat, user, dm, task="Scout's job", in_minutes=600)["id"]
    exchange(chat, chat.deputy, desk, "!agents retire Scout", "Scout")
    assert id not in stored(office)
