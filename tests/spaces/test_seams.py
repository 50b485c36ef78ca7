"""Where spaces, background commands, caps and forgetting meet."""

import json
import sqlite3
from contextlib import closing

from selfwright_bot.containers.pool import name_of
from selfwright_bot.domain.agents import MAIN, Space
from selfwright_bot.store.store import FILE_NAME
from tests.spaces.test_containers import names
from tests.spaces.test_forgetting import holding, new_mark
from tests.standins.model import call
from tests.support.machine import eventually
from tests.support.served import card, exchange


def container_held(served, user):
    """Their container can neither start nor stop meanwhile."""
    return served.installation.sandbox._cache.lock(f"container-{name_of(Space(MAIN, user.id))}")


def sql(served, statement):
    with closing(sqlite3.connect(served.installation.home / FILE_NAME)) as db, db:
        return db.execute(statement).fetchall()


def test_the_fixed_prompt_of_a_private_space_is_small(unstarted):
    served, chat = unstarted.serve(mode="team"), unstarted.telegram  # With no other test's hosts.
    exchange(chat, *served.member(chat), "how small", "how small")
    body = served.asked("how small")[0].body
    assert len(json.dumps([body["system"], body["tools"]])) <= 14_000


def test_a_private_job_outlasts_a_switch_and_keeps_its_place_at_the_cap(unstarted):
    served, chat = unstarted.serve(mode="team", awake_spaces="1"), unstarted.telegram
    (user, dm), other = served.member(chat), served.member(chat)
    served.shell(chat, user, dm, "mkfifo gate")
    served.calls(chat, user, dm, call("bash", command="cat gate; echo thawed", background=True))
    served.model.on("> thawed", call("bash", command="ls gate"), "The job is done.")
    served.model.on("me too", call("bash", command="true"), "My turn.")
    with (served.workspace(user) / "gate").open("w"):
        served.calls(chat, *other, call("install_packages", npm=["ms@2.1.3"], reason="time"))
        chat.tap(chat.admin, card(chat, "npm ms"), "Approve")
        chat.sees(other[1], "Live.")
        exchange(chat, *other, "me too", "All containers are busy")
    chat.sees(dm, "The job is done.")
    chat.sees(other[1], "My turn.")
    assert "status 0" in served.asked("> thawed")[0].text
    assert eventually(lambda: len(names(served)) == 1)


def test_forgetting_outlasts_a_start_and_a_kill_and_needs_an_id(unstarted):
    served, chat = unstarted.serve(mode="team"), unstarted.telegram
    (early, earlys), (late, lates), mark = served.member(chat), served.member(chat), new_mark()
    served.shell(chat, early, chat.channel(), "echo plan > plan.txt")
    assert "nothing private" in served.installation.run("forget", "", "--yes", status=1)
    assert (served.installation.workspace / "plan.txt").exists()

    served.model.on(f"start {mark}", call("bash", command=f"echo {mark} > note"))
    with container_held(served, early):
        chat.say(early, earlys, f"start {mark}")
        assert eventually((served.workspace(early) / "AGENTS.md").exists)
        exchange(chat, early, earlys, "/forget", "It deletes")
        chat.say(early, earlys, "/forget confirm")
        assert eventually(lambda: sql(served, "SELECT 1 FROM forgettings"))
    chat.sees(earlys, "is forgotten")
    assert holding(served, mark) == [] and not served.workspace(early).exists()
    assert eventually(lambda: names(served) == {MAIN})

    served.shell(chat, late, lates, f"echo {mark} > memory/private/me.md")
    exchange(chat, late, lates, "/forget", "It deletes")
    with container_held(served, late):
        chat.say(late, lates, "/forget confirm")
        assert eventually(lambda: not sql(served, "SELECT 1 FROM containers WHERE audience != ''"))
        served.process.kill()
    assert holding(served, mark)
    served.serve()
    chat.sees(lates, "is forgotten")
    assert holding(served, mark) == [] and names(served) <= {MAIN}


def test_a_schedule_in_the_teams_space_takes_no_private_upload_there(unstarted):
    served, chat, mark = unstarted.serve(mode="team"), unstarted.telegram, new_mark()
    user, dm = served.member(chat)
    served.calls(chat, user, dm, call("set_schedule", task="Count.", in_minutes=600))
    served.shell(chat, user, dm, "mkfifo gate")
    served.model.on("hold on", call("bash", command="cat gate"))
    served.model.on("The task:\nCount.", "Counted.")
    chat.say(user, dm, "hold on")
    with (served.workspace(user) / "gate").open("w"):
        chat.say(user, dm, "my payslip", files=[("pay.txt", mark.encode())])
        exchange(chat, user, dm, "/stop", "Stopped.")
    served.process.stop()
    as_of_old = "json_set(json_remove(body, '$.own_space'), '$.due', 0 + strftime('%s'))"
    sql(served, f"UPDATE schedules SET due = strftime('%s'), body = {as_of_old}")
    served.serve()
    chat.sees(dm, "Counted.")
    assert not (served.installation.workspace / "uploads/pay.txt").exists()
    assert (served.workspace(user) / "uploads/pay.txt").read_text() == mark
