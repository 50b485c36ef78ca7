import hashlib
import json
import sqlite3
from contextlib import closing

from tests.installation import PATIENCE
from tests.standins.model import call
from tests.standins.telegram import TelegramStandIn


def test_every_deed_is_chained_and_tampering_shows(selfwright, model):
    assert "no audit log" in selfwright.run("audit", status=1)
    selfwright.run("secret", "set", "TRACKER_TOKEN", input="hunter2-hunter2\n")
    server = {"name": "tracker", "command": "false", "env": {"TOKEN": "${TRACKER_TOKEN}"}}
    model.on("connect", call("add_mcp_server", **server), "Asked.")
    with TelegramStandIn() as telegram:
        admin, member = telegram.user("admin"), telegram.user("mem\x1b[2Jber")
        admins = telegram.dm(admin)
        telegram.patience = PATIENCE  # The server's SDK may have to be fetched.
        selfwright.serve(telegram, SELFWRIGHT_ADMINS=admin.id)
        telegram.say(admin, admins, f"/users add {member.id}")
        telegram.sees(admins, "may talk")
        telegram.say(member, telegram.dm(member), "/install pip cowsay")
        card = telegram.sees(admins, "wants pip cowsay")
        telegram.tap(member, card, "Approve")
        telegram.tap(admin, card, "Approve")
        telegram.sees(admins, "Live.")
        selfwright.run("undo")
        telegram.say(member, telegram.dm(member), "connect")
        telegram.tap(admin, telegram.sees(admins, "wants server tracker"), "Approve")
        telegram.sees(admins, "It failed")

    exported = selfwright.run("audit", "export")
    entries = [json.loads(line) for line in exported.splitlines()]
    by = {str(admin.id): "admin", str(member.id): "member", "terminal:you": "operator"}
    deeds = [
        (next((name for id, name in by.items() if f"({id})" in e["who"]), "bot"), e["action"])
        for e in entries
    ]
    assert deeds == [
        ("admin", "role set"),
        *[("member", "requested"), ("bot", "awaiting approval"), ("member", "tap refused")],
        *[("admin", "approved"), ("bot", "live")],
        *[("operator", "requested"), ("operator", "undone"), ("bot", "live")],
        *[("member", "requested"), ("bot", "awaiting approval"), ("admin", "approved")],
        *[("bot", "secret used")] * 3,  # An approved change gets three tries.
        ("bot", "failed"),
    ]
    assert entries[2]["content"] == entries[4]["content"] == entries[5]["content"]
    assert "hunter2" not in exported
    previous = ""
    for entry in entries:  # As docs/security.md says to.
        sealed = entry.pop("hash")
        text = json.dumps(entry, sort_keys=True, separators=(",", ":"))
        assert (entry["previous"], sealed) == (previous, hashlib.sha256(text.encode()).hexdigest())
        previous = sealed
    assert "\x1b" not in selfwright.run("audit")
    assert previous in selfwright.run("audit", "verify", previous)

    for found, tampering in [
        ("cut short", "DELETE FROM audit WHERE number > 9"),
        ("Entry 5 was changed", "UPDATE audit SET who = 'another' WHERE number = 5"),
        ("Entry 4 was changed or taken out", "DELETE FROM audit WHERE number = 4"),
    ]:
        with closing(sqlite3.connect(selfwright.home / "selfwright.db")) as db, db:
            db.execute(tampering)
        assert found in selfwright.run("audit", "verify", previous, status=1)
