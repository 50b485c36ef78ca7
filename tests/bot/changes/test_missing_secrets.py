"""A request that names an unset secret, as the asker and the admins see it."""

import json
import subprocess
import uuid
from contextlib import closing

import pytest

from selfwright_bot.domain.chat import Place
from selfwright_bot.domain.secret_uses import uses_of
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Host, Server
from tests.standins.model import call
from tests.support.processes import wait_until
from tests.support.served import becomes, card, exchange, new_served_bot

ENTER = "Enter in a form"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with new_served_bot(tmp_path_factory.mktemp("secrets")) as served:
        yield served.serve(mode="team")


@pytest.fixture
def served(shared):
    yield shared
    shared.check()


def server(name, *secrets):
    env = {each: f"${{{each}}}" for each in secrets}
    return call("add_mcp_server", name=name, command="true", env=env, reason=f"For {name}")


def holders(served, mark):
    """The files that have it. Neither the model nor the bot's output may."""
    assert mark not in json.dumps([each.body for each in served.model.requests])
    assert mark not in served.process.output
    search = ["grep", "-rlF", "--devices=skip", mark, "."]
    done = subprocess.run(search, cwd=served.installation.home, capture_output=True, text=True)
    return sorted(done.stdout.split())


def is_known(served, shown):
    """The bot learns a card's message id a moment after the platform shows it."""
    with closing(Store(served.installation.home, read_only=True)) as store:
        return store.posts.asks_for_secrets(Place(*shown.room.id.split(":")), shown.id)


def test_each_secret_is_listed_with_all_the_places_where_it_would_go():
    remote = Server(name="crm", url="https://crm.example/${B}", headers={"Key": "${A}"})
    host = Host(name="api.example", headers={"Key": "${A}"})
    crm = "the MCP server crm, at https://crm.example/${B}"
    assert uses_of([remote, None, host]) == {"A": [crm, "the host api.example"], "B": [crm]}


def test_an_admin_enters_them_in_slack_and_all_who_asked_go_on(served):
    slack, telegram, mark = served.slack, served.telegram, uuid.uuid4().hex
    askers = [(chat, *served.member(chat)) for chat in served.chats]
    headers = {"X-Key": "${CRM_KEY}", "X-Token": "${CRM_TOKEN}"}
    wanted = call("allow_host", host="localhost:8444", headers=headers, reason="For crm")
    for asker in askers:
        for refusal in served.calls(*asker, wanted, wanted):
            assert "`selfwright secret set CRM_KEY`" in refusal
    shown = card(slack, "The assistant needs 2 secrets")
    assert [each.id for each in slack.shown(shown.room) if "CRM_KEY" in each.text] == [shown.id]
    for words in (
        "For crm",
        askers[0][1].id,
        "CRM_KEY goes to: the host localhost:8444",
    ):
        assert words in shown.text
    assert list(card(telegram, "selfwright secret set CRM_KEY").buttons) == ["Reject"]
    assert json.loads(served.installation.run("changes", "--json") or "[]") == []
    for asker in (*askers, (slack, slack.admin, slack.dm(slack.admin))):
        exchange(*asker, "!pending", "The assistant needs 2 secrets")

    assert "Only an admin" in slack.tap(askers[0][1], shown, ENTER)
    form, stale = (slack.open_form(each, shown, ENTER) for each in (slack.admin, slack.deputy))
    assert "passes through Slack" in str(form)
    assert "Only an admin" in slack.submit(askers[0][1], form, {"CRM_KEY": mark})["CRM_KEY"]
    assert "Enter a value" in slack.submit(slack.admin, form, {"CRM_KEY": " \n"})["CRM_KEY"]
    assert "not text" in slack.submit(slack.admin, form, {"CRM_TOKEN": f"{mark}\0"})["CRM_TOKEN"]
    other = json.loads(json.dumps(form).replace("CRM_KEY", "OTHER"))
    assert "does not ask for" in slack.submit(slack.admin, other, {"OTHER": mark})["OTHER"]

    assert slack.submit(slack.admin, form, {"CRM_TOKEN": f" token-{mark}\n"}) == {}
    becomes(slack, shown, "needs the secret CRM_KEY")
    key = "\n".join(["-----BEGIN KEY-----", *[mark * 2] * 40, "-----END KEY-----"])
    late = slack.submit(slack.deputy, stale, {"CRM_KEY": key, "CRM_TOKEN": "second"})
    assert late == {"CRM_TOKEN": "CRM_TOKEN was set meanwhile. Leave this empty."}
    served.model.on("CRM_KEY, CRM_TOKEN are set", wanted, "I have asked again.")
    assert slack.submit(slack.deputy, stale, {"CRM_KEY": key}) == {}
    for chat, _, dm in askers:
        chat.sees(dm, "I have asked again.")
    assert "Approve" in card(slack, "The assistant wants").buttons
    assert not becomes(slack, shown, "CRM_KEY, CRM_TOKEN are set.").buttons
    assert "closed" in slack.submit(slack.admin, form, {"CRM_KEY": mark})["CRM_KEY"]

    vault = served.installation.home / "secrets"
    assert (vault / "CRM_KEY").read_text() == key
    assert (vault / "CRM_TOKEN").read_text() == f"token-{mark}"
    assert holders(served, mark) == ["./secrets/CRM_KEY", "./secrets/CRM_TOKEN"]
    audit = served.installation.run("audit").splitlines()
    assert [line for line in audit if slack.deputy.id in line and "Secret CRM_KEY" in line]


@pytest.mark.parametrize("platform", ["slack", "telegram"])
def test_a_value_in_a_reply_goes_nowhere_and_a_rejection_is_passed_on(served, platform):
    chat, mark, name = getattr(served, platform), uuid.uuid4().hex, f"{platform.upper()}_PASS"
    user, dm = served.member(chat)
    served.calls(chat, user, dm, server(platform, name))
    shown = card(chat, name)
    wait_until(lambda: is_known(served, shown))
    for text in (mark, f"!reject {mark}"):
        exchange(chat, chat.admin, shown.room, text, "not read or kept", reply_to=shown)
    served.model.on("were not set. Rejected by", f"No {name}, sorry.")
    assert "Rejected" in chat.tap(chat.admin, shown, "Reject")
    chat.sees(dm, f"No {name}, sorry.")
    exchange(chat, chat.admin, shown.room, mark, "not read or kept", reply_to=shown)
    assert holders(served, mark) == []


def test_a_space_sees_withdraws_and_forgets_only_its_own_few_requests(served):
    slack = served.slack
    ours, theirs = ((slack, *served.member(slack)) for _ in range(2))
    results = served.calls(*ours, *(server(f"s{n}", f"FEW_{n}") for n in range(6)))
    assert ["have been asked" in each for each in results] == [True] * 5 + [False]
    first, last = card(slack, "FEW_0"), card(slack, "FEW_4")
    calls = call("list_environment"), call("withdraw_request", secret="FEW_0")
    listed, withdrawn = served.calls(*theirs, *calls)
    assert "FEW_" not in listed
    assert "No request of yours" in withdrawn
    assert "FEW_0" in served.calls(*ours, *calls)[0]
    assert not becomes(slack, first, "Withdrawn by the agent.").buttons

    exchange(*ours, "!forget me", "confirm")
    slack.say(*ours[1:], "!forget confirm")
    assert "For s4" not in becomes(slack, last, "Withdrawn.").text


def test_one_set_while_the_bot_is_stopped_wakes_its_asker_and_another_expires(served):
    chat, selfwright = served.telegram, served.installation
    (user, dm), (other, other_dm) = served.member(chat), served.member(chat)
    login = {"Authorization": "Bearer ${ORDERS}"}
    served.calls(chat, user, dm, call("allow_host", host="localhost:8443", headers=login))
    served.calls(chat, other, other_dm, server("late", "NEVER"))
    assert "the host localhost:8443" in card(chat, "ORDERS").text
    never = card(chat, "NEVER goes to: the MCP server late, which runs true")
    served.process.stop()

    assert "`selfwright secret set ORDERS`" in selfwright.run("secret", "list")
    selfwright.run("secret", "set", "ORDERS", input="orders-token\n")
    assert "ORDERS is not set" not in selfwright.run("secret", "list")
    served.model.on("ORDERS is set", "Going on.")
    served.model.on("were not set. Expired", "Nobody set it.")
    served.serve(card_hours="0.0003")
    chat.sees(dm, "Going on.")
    chat.sees(other_dm, "Nobody set it.")
    assert not becomes(chat, never, "Expired").buttons
