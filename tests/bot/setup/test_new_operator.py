"""The README, followed to its end."""

from tests.installation import Installation
from tests.standins.model import call
from tests.support.served import card, exchange


def test_init_a_schedule_a_backup_and_a_restore(unconfigured, tmp_path_factory):
    old, model, chat = unconfigured.installation, unconfigured.model, unconfigured.telegram
    admin, dm = chat.admin, chat.dm(chat.admin)
    init = old.start("init")
    for line in (model.key, chat.token, "n", "n"):
        init.type(line)
    start = init.prints("Pairing code: ")
    chat.say(admin, dm, init.output[start:].split()[2])
    chat.tap(admin, card(chat, "A test card", dm), "Approve")
    assert init.finish() == 0

    bot = old.serve()
    model.on("every minute", call("set_schedule", task="Tides", cron="* * * * *", time_zone="UTC"))
    exchange(chat, admin, dm, "Tell me the tides every minute", "Schedule 1")
    exchange(chat, admin, dm, "/schedules pause 1", "paused")
    old.run("backup", "selfwright.tar.gz")
    assert bot.stop() == 0

    with Installation(tmp_path_factory.mktemp("new"), "local") as new:
        (new.folder / ".env").write_bytes((old.folder / ".env").read_bytes())
        new.run("restore", str(old.folder / "selfwright.tar.gz"))
        new.serve()
        model.on("The task:\nTides", "High tide is at noon")
        exchange(chat, admin, dm, "/schedules resume 1", "next")
        chat.sees(dm, "High tide is at noon", timeout=120)
    assert not model.refusals and not chat.refusals
