import json
import sqlite3
from contextlib import closing

from selfwright_bot.store.database import Database
from selfwright_bot.store.schema import MIGRATIONS
from selfwright_bot.store.store import FILE_NAME, Store
from tests.standins.model import call
from tests.support.served import exchange


def test_a_private_schedule_is_out_of_everyone_elses_sight_and_reach(served):
    chat, admin = served.slack, served.slack.admin
    owner, dm = served.member(chat)
    [made] = served.calls(chat, owner, dm, call("set_schedule", task="Gecko.", in_minutes=600))
    id = json.loads(made)["id"]
    for person, room in ((admin, chat.dm(admin)), (owner, chat.channel("group"))):
        exchange(chat, person, room, "!schedules", "no schedules here")
        for verb in ("pause", "resume", "cancel"):
            exchange(chat, person, room, f"!schedules {verb} {id}", f"no schedule {id} here")
        calls = call("list_schedules"), call("cancel_schedule", id=id)
        listed, cancelled = served.calls(chat, person, room, *calls)
        assert "Gecko" not in listed and "no schedule" in cancelled
    served.model.on("The task:\nGecko.", call("bash", command="touch ran"), "It ran.")
    served.calls(chat, owner, dm, call("set_schedule", id=id, in_minutes=0.01))
    chat.sees(dm, "It ran.")
    assert (served.workspace(owner) / "ran").exists()


def test_one_from_before_team_mode_keeps_its_files_and_is_private(unstarted):
    served, chat = unstarted.serve(), unstarted.slack
    owner, dm = served.member(chat)
    served.shell(chat, owner, dm, "echo 42 apples > stock.txt")
    served.calls(chat, owner, dm, call("set_schedule", task="Count.", in_minutes=600))
    served.process.stop()
    with closing(sqlite3.connect(served.installation.home / FILE_NAME)) as db, db:
        db.execute("UPDATE schedules SET body = json_remove(body, '$.own_space')")
    served.serve(mode="team")
    exchange(chat, chat.admin, chat.dm(chat.admin), "!schedules", "no schedules here")
    served.model.on("The task:\nCount.", call("bash", command="cat stock.txt"), "Counted.")
    served.calls(chat, owner, dm, call("set_schedule", id=1, in_minutes=0.01))
    chat.sees(dm, "Counted.")
    assert served.model.requests[-1].results[0].strip() == "42 apples"


def test_a_slack_dm_of_the_first_release_is_its_persons(tmp_path):
    zoe = "Zoë (HR) (slack:U1)"

    def said(who):
        text = f"[{who}, Mon 2026-12-21 09:00 UTC, in a direct message]\nAsk [Bo (slack:U9), x]"
        return json.dumps([{"type": "text", "text": text}])

    with closing(Database(tmp_path / FILE_NAME, MIGRATIONS[:1])) as db:
        db.run("INSERT INTO revisions VALUES (1, '{\"files\": {}}', NULL)")
        db.run("INSERT INTO agents (id, name, role, revision) VALUES ('main', 'main', 'main', 1)")
        for id, chat in enumerate(("D1", "D1", "D2"), start=1):
            columns = "id, agent, platform, chat, thread, private"
            db.run(
                f"INSERT INTO conversations ({columns}) VALUES (?1, 'main', 'slack', ?2, ?1, 1)",
                id,
                chat,
            )
        db.run("INSERT INTO transcript VALUES (1, 1, 'user', 1, ?)", said(zoe))
        db.run("INSERT INTO spending VALUES ('2026-12-21', 'main', 'slack:U1', ?, 1, 1, 1)", zoe)
    with closing(Store(tmp_path)) as store:
        audiences = [store.conversations.get(id).audience for id in (1, 2, 3)]
        assert audiences == ["slack:U1", "slack:U1", "slack:D2"]
        assert store.people.named("slack:U1") == zoe
