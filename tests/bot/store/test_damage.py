from selfwright_bot.store.store import FILE_NAME
from tests.standins.telegram import TelegramStandIn
from tests.support.stores import query


def test_a_running_bot_says_once_that_its_store_is_damaged_and_goes_on(selfwright):
    with TelegramStandIn() as telegram:
        admin = telegram.user("admin")
        bot, dm = selfwright.serve(telegram, SELFWRIGHT_ADMINS=admin.id), telegram.dm(admin)
        telegram.say(admin, dm, "/help")
        telegram.sees(dm, "/undo")
        home = selfwright.home
        pages = query(home, "SELECT rootpage FROM sqlite_schema WHERE tbl_name = 'memory_edits'")
        query(home, "PRAGMA wal_checkpoint(TRUNCATE)")
        with (home / FILE_NAME).open("r+b") as file:
            for page in pages:
                file.seek((page - 1) * 4096)
                file.write(b"\xff" * 4096)
        # A write by another makes the bot read the file again.
        query(home, "UPDATE installation SET running = 2")
        for _ in range(3):
            telegram.say(admin, dm, "/memory")
        telegram.sees(dm, "selfwright restore")
        telegram.say(admin, dm, "/users")
        telegram.sees(dm, "none besides the admins")
        assert bot.stop() == 0
    assert bot.output.count("is damaged") == 1 and "Traceback" not in bot.output
    assert "is damaged" in selfwright.run("backup", "copy.tar.gz", status=1)
