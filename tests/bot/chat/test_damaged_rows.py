import sqlite3
from contextlib import closing

from tests.standins.model import Held
from tests.support.served import exchange


def test_damaged_messages_stop_no_start_and_hold_up_none_behind_them(unstarted):
    served, chat = unstarted.serve(), unstarted.telegram
    member, dm = served.member(chat)
    served.model.on("first", held := Held("The first is answered."))
    chat.say(member, dm, "first")
    assert held.reached.wait(60)
    chat.say(member, dm, "second")
    chat.say(member, dm, "third")
    exchange(chat, member, dm, "/status", "The assistant is working")
    served.process.kill()
    with closing(sqlite3.connect(served.installation.home / "selfwright.db")) as db, db:
        db.execute("UPDATE conversations SET cause = '{\"text\": '")
        db.execute("UPDATE pending_messages SET cause = '[]' WHERE cause LIKE '%second%'")

    held.release()
    served.serve()
    chat.sees(dm, "The first is answered.")
    chat.sees(dm, "third")
    chat.sees(dm, "I can't read a message that I failed to store")
