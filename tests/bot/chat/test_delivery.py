from tests.installation import Installation
from tests.standins.model import Held
from tests.support.served import exchange, texts


def test_replies_outlast_rate_limits_and_outages_in_order(served, chat):
    member, dm = served.member(chat)
    chat.fail("rate limit")
    chat.fail("outage", times=2)
    commands = {"!stop": "Nothing is running", "!help": "Just write", "!memory 9": "no edit 9"}
    for command in commands:
        chat.say(member, dm, command)
    chat.sees(dm, "no edit 9")
    for answer, text in zip(commands.values(), texts(chat, dm), strict=True):
        assert answer in text


def test_a_permanent_failure_is_told_to_the_admins(served, chat):
    member, _ = served.member(chat)
    served.model.on("slowly", held := Held("Too late."))
    chat.say(member, thread := chat.thread(), "slowly", mention=True)
    assert held.reached.wait(60)
    chat.remove_bot(thread)
    held.release()
    for each in served.chats:
        each.sees(each.admin_channel, f"I could not post a reply in {thread.id}")


def test_a_bad_token_or_a_second_poller_stops_the_start_and_the_first_goes_on(
    served, tmp_path, monkeypatch
):
    slack, telegram = served.chats
    monkeypatch.setattr(telegram, "rival_seconds", 9)  # A busy bot is slow to poll again.
    starts = [
        (slack.settings | {"SLACK_BOT_TOKEN": "xoxb-wrong"}, "SLACK_BOT_TOKEN was refused"),
        (telegram.settings | {"TELEGRAM_BOT_TOKEN": "1:wrong"}, "not accept TELEGRAM_BOT_TOKEN"),
        (telegram.settings, "Another program is receiving the messages for this TELEGRAM_BOT"),
    ]
    with Installation(tmp_path, "local") as rival:
        running = {
            cause: rival.start("serve", **settings, SELFWRIGHT_HOME=str(tmp_path / str(number)))
            for number, (settings, cause) in enumerate(starts)
        }
        for cause, process in running.items():
            assert process.finish() == 1
            assert cause in process.output
            assert "wrong" not in process.output and "Traceback" not in process.output
    for chat in served.chats:
        assert len(chat.refusals) == 1  # The wrong token.
        chat.refusals.clear()
        exchange(chat, *served.member(chat), "still there?", "still there?")


def test_nothing_is_lost_or_repeated_across_a_crash(served):
    served.model.on("a story", held := Held("Once upon a time it ended.", after="Once upon a time"))
    stories, stuck, late = ({chat: served.member(chat) for chat in served.chats} for _ in range(3))
    for chat in served.chats:
        chat.say(*stories[chat], "a story")
        chat.sees(stories[chat][1], "Once upon a time", streaming=chat is served.telegram)
    for chat in served.chats:
        before = chat.failed_sends
        chat.fail("outage", times=1000)
        chat.say(*stuck[chat], "!stop")
        chat.wait_for(lambda chat=chat, before=before: chat.failed_sends > before)
    served.process.kill()

    held.release()
    for chat in served.chats:
        chat.fail("outage", times=0)
        chat.say(*late[chat], "while you were out")
    served.serve()
    for chat in served.chats:
        for (_, dm), text in (
            (stories[chat], "Once upon a time it ended."),
            (stuck[chat], "Nothing is running"),
            (late[chat], "while you were out"),
        ):
            assert [chat.sees(dm, text)] == chat.shown(dm)


def test_status_shows_an_outage_of_the_other_platform(served):
    slack, telegram = served.chats
    telegram.fail("poll", times=1000)
    served.process.prints("Cannot reach Telegram")
    exchange(slack, *served.member(slack), "!status", "Telegram: Cannot reach Telegram")
    telegram.fail("poll", times=0)
    exchange(telegram, *served.member(telegram), "back again", "back again")
