import re

from selfwright_bot.chat.access_requests import MOST_CARDS_AN_HOUR, MOST_GUESSES
from tests.support.served import becomes, card, exchange, texts


def test_a_stranger_gets_one_line_and_no_model_call_until_an_admin_lets_them_in(served, chat):
    stranger = chat.user("admin")  # An admin's name counts for nothing.
    thread, before = chat.thread(), len(served.model.requests)
    for text in ("hello <!channel> @everyone", "!status", "!admins add " + stranger.id):
        chat.say(stranger, thread, text, mention=True)
    exchange(chat, chat.admin, thread, "!stop", "Nothing is running")  # A chat is read in order.
    copies = {each: card(each, stranger.id) for each in served.chats}
    assert "They wrote: hello <!channel> @everyone" in copies[chat].text
    assert [copy.pings for copy in copies.values()] == [[], []]
    assert "Only an admin" in chat.tap(stranger, copies[chat], "Approve")

    assert chat.tap(chat.admin, copies[chat], "Approve") == "Approved."
    chat.sees(thread, "You have been let in")
    assert len(chat.shown(thread)) == 3 and "I have asked an admin" in texts(chat, thread)[0]
    assert len(served.model.requests) == before
    for each, copy in copies.items():
        assert becomes(each, copy, "Approved by admin.").buttons == []
        assert sum(stranger.id in text for text in texts(each, each.admin_channel)) == 1
    exchange(chat, stranger, chat.dm(stranger), "thank you", "You said")


def test_admins_let_in_a_whole_channel_and_shut_it_again(served, chat):
    visitor, thread = chat.user("visitor"), chat.thread()
    exchange(chat, chat.admin, thread, "!users add here", f"Everyone in {thread.id}")
    exchange(chat, visitor, thread, "as a guest", "as a guest")
    exchange(chat, visitor, chat.dm(visitor), "and in private?", "Sorry")
    exchange(chat, chat.admin, chat.dm(chat.admin), f"!users remove {thread.id}", "no longer")
    chat.say(visitor, thread, "still there?", mention=True)
    exchange(chat, chat.admin, thread, "!users", "Users:")
    assert len(served.asked(f"({visitor.id})")) == 1


def test_admins_add_and_remove_users_and_admins(served, chat):
    person, admin, dm = chat.user("newcomer"), chat.deputy, chat.dm(chat.deputy)
    named = f"<@{person.id.removeprefix('slack:')}>" if chat.platform == "slack" else person.id
    own_dm = chat.dm(person)
    exchange(chat, admin, dm, f"!users add {named}", f"{person.id} may talk")
    exchange(chat, person, own_dm, f"!admins add {named}", "Only an admin")
    exchange(chat, admin, dm, f"!admins add {named}", "is an admin now")
    exchange(chat, person, own_dm, f"!admins remove {admin.id}", "is in SELFWRIGHT_ADMINS")
    exchange(chat, person, own_dm, f"!admins remove {named}", "no longer an admin")
    exchange(chat, admin, dm, f"!users remove {named}", "no longer let in")
    exchange(chat, person, own_dm, "hello?", "Sorry")


def test_a_crowd_makes_only_a_few_cards_and_they_outlast_a_dead_admin_channel(unstarted):
    slack = unstarted.slack
    slack.remove_bot(slack.admin_channel)
    unstarted.serve(admin_channel=slack.admin_channel.id, admins=slack.admin.id)
    admin_dm = slack.dm(slack.admin)
    crowd = [slack.user("stranger") for _ in range(MOST_CARDS_AN_HOUR + 1)]
    lines = [exchange(slack, each, slack.dm(each), "hi", "Sorry").text for each in crowd]
    assert f"Ask an admin to let in {crowd[-1].id}" in lines[-1]

    assert (
        "Invite the app"
        in slack.sees(admin_dm, f"could not post a card in {slack.admin_channel.id}").text
    )
    card(slack, crowd[-2].id, admin_dm)
    first = card(slack, crowd[0].id, admin_dm)
    slack.tap(slack.admin, first, "Reject", reason="not on the team")
    assert becomes(slack, first, "Rejected by admin: not on the team").buttons == []
    exchange(slack, slack.admin, admin_dm, f"!users add {crowd[1].id}", "may talk")
    assert slack.sees(admin_dm, "let in with a command").buttons == []
    assert sum("Someone new" in text for text in texts(slack, admin_dm)) == MOST_CARDS_AN_HOUR
    assert unstarted.model.requests == []


def test_with_no_admin_nobody_approves_until_someone_sends_the_pairing_code(unstarted):
    slack, telegram = unstarted.chats
    unstarted.serve(admins="", admin_channel=slack.admin_channel.id)
    code = re.search(r"Pairing code: (\S+)", unstarted.process.output)[1]
    member, dm = unstarted.member(slack)
    slack.say(member, dm, "!install pip cowsay")

    guesser = telegram.user("guesser")
    guesses = telegram.dm(guesser)
    exchange(telegram, guesser, guesses, "hi", "I have no admin yet")
    for guess in [*["AAAA-BBBB-CCCC"] * MOST_GUESSES, code]:
        telegram.say(guesser, guesses, guess)
    telegram.sees(guesses, "your last try")
    assert "not the pairing code" in texts(telegram, guesses)[1]
    request = card(slack, "cowsay")
    assert "Only an admin" in slack.tap(member, request, "Approve")

    exchange(slack, member, dm, f"`{code.lower()}`", "You are the first admin")
    late = telegram.user("latecomer")
    exchange(telegram, late, telegram.dm(late), code, "Sorry")
    assert exchange(slack, member, dm, "!admins", "Admins:").text.startswith(
        f"Admins: {member.name} ({member.id})\n"
    )
    exchange(slack, member, dm, f"!admins remove {member.id}", "the only admin")
    assert slack.tap(member, request, "Reject") == "Rejected."
    assert unstarted.model.requests == []
