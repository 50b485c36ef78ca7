"""Commands outside a chat's messages: /selfwright, the Home tab, and Telegram's menus."""

from tests.standins.model import call
from tests.support.served import admins_menu, card, exchange, texts


def test_a_slash_command_is_answered_for_its_sender_alone(served):
    slack, (member, dm) = served.slack, served.member(served.slack)
    channel, before = slack.channel(), len(served.model.requests)
    slack.remove_bot(channel)
    assert "Slack: connected" in slack.slash(member, channel, "status")
    assert "/selfwright status" in slack.slash(member, channel, "")
    assert slack.slash(member, channel, "users") == "Only an admin can use /selfwright users."
    for words in ("stop", "Stop now", "new", "users add here"):
        assert slack.slash(member, channel, words).startswith("This would act on your DM")
    assert slack.slash(member, dm, "STOP") == "Nothing is running here."
    for words in ("what is the time? <!channel>", "approve", "@here"):
        assert "That is no command" in slack.slash(member, dm, words)
    assert "not been let in" in slack.slash(slack.user("outsider"), channel, "status")
    assert texts(slack, channel) == texts(slack, dm) == []
    assert len(served.model.requests) == before


def test_a_slash_command_is_its_senders_own_wherever_it_is_written(served):
    slack = served.slack
    (first, dm), (second, _) = served.member(slack), served.member(slack)
    served.shell(slack, first, dm, "echo a-private-word")
    for shared in (slack.channel("im"), slack.channel("group"), slack.channel()):
        assert "a-private-word" in slack.slash(first, shared, "activity")
        assert "a-private-word" not in slack.slash(second, shared, "activity")


def test_a_slash_command_names_people_by_mention(served):
    slack, newcomer = served.slack, served.slack.user("newcomer")
    mention = f"<@{newcomer.id.removeprefix('slack:')}|newcomer>"
    slack.slash(slack.admin, slack.admin_channel, f"users add {mention}")
    exchange(slack, newcomer, slack.dm(newcomer), "am I in?", "am I in?")


def test_the_home_tab_shows_each_person_what_waits_for_them(served):
    slack = served.slack
    (asker, dm), (other, _) = served.member(slack), served.member(slack)
    served.calls(slack, asker, dm, call("allow_host", host="home.example.com", reason="to read"))
    waiting = card(slack, "home.example.com")

    def waits(person):
        home = slack.open_home(person)
        assert "Installed: " in home and "Today (UTC): about $" in home
        return home.partition("The assistant, and what")[0]

    assert "Waiting for you:" in waits(slack.admin) and "home.example.com" in waits(slack.admin)
    assert "You asked, and others decide:" in waits(asker)
    assert "Nothing is waiting for you." in waits(other)
    assert slack.open_home(slack.user("visitor")).startswith("You have not been let in")
    slack.tap(slack.admin, waiting, "Reject")
    assert "Nothing is waiting for you." in waits(asker)
    slack.sees(dm, "You said: [Selfwright]")  # Or a later test would count this request.


def test_telegram_offers_the_admins_commands_to_admins_alone(served):
    chat = served.telegram
    (member, dm), admin, group = served.member(chat), chat.admin, chat.admin_channel
    everything = admins_menu(chat)
    own = {name for name, help in everything.items() if help.endswith("(admins)")}
    assert {"users", "admins"} <= own and set(chat.menu(member, dm)) == everything.keys() - own
    chat.wait_for(lambda: chat.menu(admin, group) == everything)

    def offered():
        return [chat.menu(member, room) == everything for room in (dm, group)]

    assert offered() == [False, False]
    chat.say(admin, chat.dm(admin), f"/admins add {member.id}")
    chat.wait_for(lambda: offered() == [True, True])
    chat.say(admin, chat.dm(admin), f"/admins remove {member.id}")
    chat.wait_for(lambda: offered() == [False, False])
