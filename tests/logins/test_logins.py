"""OAuth logins, through the real command."""

import re
import sqlite3
import tarfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from selfwright_bot.store.vault import Vault
from tests.logins.person import LINK, add_server, approve, browse, links, log_in, next_link, start
from tests.logins.provider import TOOLS, Provider
from tests.standins.model import Held, call
from tests.support.served import becomes, card, exchange, new_served_bot

ALLOWED = dict.fromkeys(TOOLS, "allow")


@pytest.fixture(scope="module")
def wiki():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def bot(tmp_path_factory, wiki):
    """With the server `wiki`, to which Ana has made the first login."""
    with new_served_bot(tmp_path_factory.mktemp("logins")) as served:
        chat = served.serve(mode="team").telegram
        shown = add_server(served, "wiki", wiki, login="personal", tools=ALLOWED)
        assert "Live" in shown and "each person makes their own" in shown
        assert wiki.requests == []

        ana, room = served.member(chat)[0], chat.channel()
        [result] = served.calls(chat, ana, room, call("log_in", server="wiki"))
        assert "log_in" in served.model.requests[-1].tools
        assert "link in their direct messages" in result
        served.model.on("The login to wiki is made", call("mcp__wiki__whoami"))
        exchange(chat, ana, chat.dm(ana), browse(next_link(chat, ana), "ana"), "logged in to wiki")
        chat.tap(ana, card(chat, "no admin has seen it", room), "Approve")
        chat.sees(room, "Done as ana: ${wiki login}")
        review(served, "wiki")
        assert "log_in" not in served.model.requests[-1].tools
        served.ana = ana
        yield served
        served.check()


def review(bot, server):
    """An admin sees the tools that the first login has listed."""
    chat = bot.slack
    chat.tap(chat.admin, card(chat, f"server {server} has new or changed tools"), "Approve")


def whoami(bot, chat, user, room=None, server="wiki"):
    return bot.calls(chat, user, room or chat.dm(user), call(f"mcp__{server}__whoami"))[0]


def newcomer(bot, chat):
    """Someone who is logged in to the wiki."""
    user = bot.member(chat)[0]
    log_in(chat, user, "wiki", user.name + chat.platform)
    assert f"Done as {user.name}" in whoami(bot, chat, user)
    return user, user.name + chat.platform


def test_a_second_person_in_a_thread_needs_their_own_login_and_their_job_goes_on(bot):
    chat = bot.telegram
    room, ben = chat.thread(), bot.member(chat)[0]
    assert "Done as ana" in whoami(bot, chat, bot.ana, room)
    assert whoami(bot, chat, ben, room).startswith("Nothing was done. wiki needs a login.")
    link = next_link(chat, ben)
    assert "needs a login" in whoami(bot, chat, ben, room)
    assert set(links(chat, ben)) == {link}
    assert not any("/authorize" in each.text for each in chat.shown(room))
    exchange(chat, ben, chat.dm(ben), "/pending", "Logging in to wiki")

    exchange(chat, ben, chat.dm(ben), browse(link, "ben"), "You are logged in")
    chat.sees(room, "Done as ben")
    assert "Done as ana" in whoami(bot, chat, bot.ana, room)


def test_whoever_writes_during_anothers_turn_does_not_get_their_login(bot):
    chat = bot.telegram
    room, ben = chat.thread(), bot.member(chat)[0]
    bot.model.on("Ana's question", held := Held(call("mcp__wiki__whoami")))
    bot.model.on("Ben's question", call("mcp__wiki__whoami"))
    chat.say(bot.ana, room, "Ana's question", mention=True)
    assert held.reached.wait(60)
    chat.say(ben, room, "Ben's question", mention=True)
    exchange(chat, ben, room, "!login", "I have sent you the list")  # So his question is stored.
    held.release()
    chat.sees(room, "Result: Nothing was done. wiki needs a login.")
    assert sum("Done as ana" in each.text for each in chat.shown(room)) == 1
    assert next_link(chat, ben)


def test_a_schedule_asks_its_owner_to_log_in_and_then_goes_on(bot):
    chat = bot.slack
    user, room = bot.member(chat)[0], chat.thread()
    bot.model.on("read the wiki later", call("mcp__wiki__whoami"))
    bot.calls(chat, user, room, call("set_schedule", task="read the wiki later", in_minutes=0.01))
    exchange(chat, user, chat.dm(user), browse(next_link(chat, user), "owner"), "You are logged in")
    chat.sees(room, "Done as owner")


def test_a_specialist_works_with_the_login_of_whoever_asked_until_an_undo(bot, wiki):
    chat, model = bot.slack, bot.model
    user, dm = bot.member(chat)
    server = {"name": "books", "url": f"{wiki.url}/mcp", "login": "personal", "tools": ALLOWED}
    model.on("> get the books", call("add_mcp_server", **server), "Asked for it.")
    model.on("> read the books", call("log_in", server="books"), "They have a link.")
    model.on("The login to books is made", call("mcp__books__whoami"))

    def hand_over(text):
        bot.calls(chat, user, dm, call("send_to_agent", agentGroupId="Clerk", text=text))

    bot.calls(chat, user, dm, call("create_agent", name="Clerk"))
    hand_over("get the books")
    chat.tap(chat.admin, shown := card(chat, "server books"), "Approve")
    number = re.search(r"Change: (\d+)", becomes(chat, shown, "Live").text)[1]
    hand_over("read the books")
    exchange(chat, user, dm, browse(next_link(chat, user), "reader"), "You are logged in")
    chat.tap(user, card(chat, "no admin has seen it", dm), "Approve")
    model.wait_for(lambda: [r for r in bot.asked("Done as reader") if "> " in r.text])

    exchange(chat, chat.admin, chat.dm(chat.admin), f"!undo {number}", "Live.")
    wiki.wait_for(lambda: wiki.grant_of("reader").revoked)
    assert "books" not in exchange(chat, user, dm, "!login", "wiki (yours)").text


@pytest.mark.parametrize("platform", ["slack", "telegram"])
def test_each_way_of_pasting_gets_an_answer_and_none_reaches_the_model(bot, platform):
    chat = getattr(bot, platform)
    (user, dm), (other, others_dm) = bot.member(chat), bot.member(chat)
    old = browse(start(chat, user, "wiki"))
    link = start(chat, user, "wiki")
    address, asked = browse(link), len(bot.model.requests)

    exchange(chat, other, others_dm, address, "someone else's link")
    exchange(chat, other, others_dm, link, "That is the link itself")
    exchange(chat, user, dm, old, "no longer open")
    said = chat.say(user, dm, address[:-5])
    chat.sees(dm, "cut short")
    chat.edit(said, f"Sorry, here: {address}. Thanks!")
    assert "send the rest again" in chat.sees(dm, "You are logged in to wiki").text
    answer = exchange(chat, user, chat.channel(), address, "used that address already")
    assert "delete it" in answer.text
    assert len(bot.model.requests) == asked


def test_an_address_in_a_thread_or_a_quote_is_hidden_from_the_model(bot):
    for chat in bot.chats:
        user, room = bot.member(chat)[0], chat.thread()
        said = chat.say(user, room, browse(start(chat, user, "wiki")))
        wish = f"what is {uuid.uuid4().hex}"
        exchange(chat, user, room, wish, "You said", reply_to=said)
        assert "login address is hidden" in bot.asked(wish)[0].text


def test_declining_says_so(bot):
    chat = bot.slack
    user, dm = bot.member(chat)
    exchange(chat, user, dm, browse(start(chat, user, "wiki"), "nobody"), "Access was declined")
    exchange(chat, user, dm, "!login", "wiki (yours): not logged in")


def test_calls_side_by_side_share_one_refresh_and_a_dead_grant_asks_again(bot, wiki):
    chat = bot.slack
    user, account = newcomer(bot, chat)
    for wiki.rotates in (False, True):
        before = wiki.grant_of(account).refreshes
        wiki.drop_access_tokens()
        with ThreadPoolExecutor() as pool:
            rooms = [chat.thread() for _ in range(3)]
            results = list(pool.map(lambda room: whoami(bot, chat, user, room), rooms))
        assert results == [f"Done as {account}: ${{wiki login}}"] * 3
        assert wiki.grant_of(account).refreshes == before + 1

    wiki.grant_of(account).revoked = True
    assert whoami(bot, chat, user).startswith("Nothing was done. wiki needs a login.")
    exchange(chat, user, chat.dm(user), "!login", "no longer accepts it")
    exchange(chat, user, chat.dm(user), browse(next_link(chat, user), "anew"), "Done as anew")


def test_more_rights_are_asked_for_once(bot, wiki):
    chat = bot.slack
    user, account = newcomer(bot, chat)
    dm = chat.dm(user)
    for tool, then in (("delete_page", "Done as"), ("drop_wiki", "lacks the right")):
        known = links(chat, user)
        assert "needs a login" in bot.calls(chat, user, dm, call(f"mcp__wiki__{tool}"))[0]
        link = next_link(chat, user, known)
        assert "Done as" in whoami(bot, chat, user)
        exchange(chat, user, dm, browse(link, account), "Result: Done as")
        assert then in bot.calls(chat, user, dm, call(f"mcp__wiki__{tool}"))[0]
    assert wiki.grant_of(account).scopes == ["read", "write"]


def test_revoking_and_losing_access_end_it_at_the_provider_too(bot, wiki):
    chat = bot.slack
    user, account = newcomer(bot, chat)
    exchange(chat, user, chat.dm(user), "!login revoke wiki", "here and at its provider")
    assert wiki.grant_of(account).revoked
    assert "needs a login" in whoami(bot, chat, user)
    audit = bot.installation.run("audit")
    assert re.search(f"logged in.*wiki of main, for {user.id}", audit)
    assert re.search(f"login revoked.*wiki of main, for {user.id}", audit)

    guest, admins = chat.user("guest"), chat.dm(chat.admin)
    exchange(chat, chat.admin, admins, f"!users add {guest.id}", guest.id)
    log_in(chat, guest, "wiki", "guest")
    chat.say(chat.admin, admins, f"!users remove {guest.id}")
    wiki.wait_for(lambda: wiki.grant_of("guest").revoked)

    user, account = newcomer(bot, chat)
    bot.installation.run("forget", user.id, "--yes")
    wiki.wait_for(lambda: wiki.grant_of(account).revoked)


def test_the_teams_login_is_the_askers_to_make_and_stays_with_its_url(bot):
    chat = bot.slack
    asker, (other, dm) = bot.member(chat), bot.member(chat)
    with Provider() as first, Provider() as second:
        add_server(bot, "crm", first, asker, login="shared", tools=ALLOWED)
        [result] = bot.calls(chat, other, dm, call("log_in", server="crm"))
        assert "The admins have been told" in result
        chat.sees(chat.admin_channel, "crm waits for the team's login")
        exchange(chat, other, dm, "!login crm", "Only an admin")

        log_in(chat, asker[0], "crm", "sales")
        chat.sees(dm, "The login to crm is made, and you have its tools")
        review(bot, "crm")
        assert "Done as sales" in whoami(bot, chat, other, server="crm")
        exchange(chat, other, dm, "!login revoke crm", "Only an admin")

        add_server(bot, "crm", second, login="shared", tools=ALLOWED)
        first.wait_for(lambda: first.grant_of("sales").revoked)
        exchange(chat, other, dm, "!login", "crm (the team's): not logged in")
        assert not any(header for _, header in second.requests)


def test_a_server_that_wants_a_login_says_so_and_one_by_hand_works(bot):
    chat = bot.slack
    user, dm = bot.member(chat)
    with Provider(registers=False) as provider:
        add_server(bot, "desk", provider)
        told = bot.model.wait_for(lambda: bot.asked("wants an OAuth login"))[0].text
        assert 'with login "personal"' in told and "HTTP 401" not in told

        add_server(bot, "desk", provider, login="personal")
        said = exchange(chat, user, dm, "!login desk", "registered by hand").text
        provider.clients["ours"] = (re.findall(r"http\S+selfwright-login\S+", said), "s3cr3t-desk")
        Vault(bot.installation.home).set("DESK", "s3cr3t-desk")
        given = {"client_id": "ours", "client_secret": "${DESK}", "tools": ALLOWED}
        assert "client id: ours" in add_server(bot, "desk", provider, login="personal", **given)
        log_in(chat, user, "desk", "clerk")
        bot.calls(chat, user, dm, call("log_in", server="desk"))
        review(bot, "desk")
        assert "Done as clerk" in whoami(bot, chat, user, server="desk")

        approve(bot, call("remove_from_environment", servers=["desk"]))
        provider.wait_for(lambda: provider.grant_of("clerk").revoked)


def test_a_server_cannot_send_the_bot_to_a_private_address_that_it_may_not_write_to(bot, wiki):
    chat = bot.slack
    with Provider() as inside:
        wiki.issuer = inside.url
        try:
            user, dm = bot.member(chat)
            exchange(chat, user, dm, "!login wiki", "ask for it with allow_host")
            approve(bot, call("allow_host", host=inside.url, methods=["GET"]))
            exchange(chat, user, dm, "!login wiki", "ask for it with allow_host")
        finally:
            wiki.issuer = None
        assert inside.requests == []


def test_links_tokens_and_their_expiry_outlast_a_crash_and_show_nowhere(bot, wiki, tmp_path):
    chat = bot.slack
    user, dm = bot.member(chat)
    assert "needs a login" in whoami(bot, chat, user)
    link = next_link(chat, user)
    wiki.lifetime = 2
    brief, account = newcomer(bot, chat)
    wiki.lifetime = 3600
    bot.process.kill()
    bot.serve()
    exchange(chat, user, dm, browse(link, "late"), "Done as late")
    assert f"Done as {account}" in whoami(bot, chat, brief)

    home = bot.installation.home
    bot.installation.run("backup", str(tmp_path / "backup.tar.gz"))
    with tarfile.open(tmp_path / "backup.tar.gz") as tar:
        places = {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}
    files = [*home.glob("selfwright.db*"), *home.glob("logs/*"), *home.glob("agents/**/*")]
    places |= {path: path.read_bytes() for path in files if path.is_file()}
    places["model"] = repr([each.body for each in bot.model.requests]).encode()
    places["output"] = bot.process.output.encode()
    secret = re.compile("|".join(wiki.issued).encode())
    assert [name for name, data in places.items() if secret.search(data)] == []
    assert any(secret.search(path.read_bytes()) for path in home.glob("logins/*/*"))


def test_in_the_terminal_a_link_expires_and_the_next_one_works(selfwright, model, wiki):
    model.on("connect", call("add_mcp_server", name="wiki", url=f"{wiki.url}/mcp", login="shared"))
    model.on("The login to wiki is made", call("mcp__wiki__whoami"))
    chat = selfwright.chat()
    chat.say("connect", "/approve")
    old = LINK.search(chat.say("/login wiki"))[0]
    with closing(sqlite3.connect(selfwright.home / "selfwright.db")) as db, db:
        db.execute("UPDATE login_links SET at = at - 1801")
    chat.prints("This login link has expired")
    assert "no longer open" in chat.say(browse(old))

    model.on("who am I", call("log_in", server="wiki"))
    address = browse(LINK.search(chat.say("who am I"))[0], "operator")
    assert "Done as operator" in chat.say(address)
