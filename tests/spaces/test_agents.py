"""Agents, cards and changes: what another space can see of them, and do to them."""

import json
from contextlib import closing

from selfwright_bot.app.metrics import metrics
from selfwright_bot.store.store import Store
from selfwright_bot.team.registry import MOST_EACH
from selfwright_workers.folders import Folders
from tests.standins.model import call
from tests.support.served import becomes, card, exchange


def made(served, chat, user, room, name, **more):
    [result] = served.calls(chat, user, room, call("create_agent", name=name, **more))
    return json.loads(result)["agentGroupId"]


def test_a_private_agent_is_unknown_to_every_other_space_until_it_is_shared(served):
    chat, admin = served.telegram, served.telegram.admin
    (owner, dm), (other, others) = served.member(chat), served.member(chat)
    id = made(served, chat, owner, dm, "Zebra", instructions="Okapi matters.")
    served.model.on("> Get it.", call("install_packages", pip=["no-such-quagga"]), "Asked.")
    served.calls(chat, owner, dm, call("send_to_agent", agentGroupId=id, text="Get it."))
    chat.sees(dm, "failed its trial")
    listed = exchange(chat, owner, dm, "/changes", f"asked by {owner.name}").text
    assert id in listed and "quagga" in listed
    exchange(chat, owner, dm, "/usage", f"Zebra ({id})")

    served.calls(chat, other, others, call("list_agents"))
    seen = served.calls(
        chat, admin, chat.dm(admin), call("list_agents"), call("retire_agent", agentGroupId=id)
    )
    assert "No such agent" in seen[1]
    for command, answer in [
        ("/agents", "The assistant (main): a"),
        ("/agents retire Zebra", "No such agent"),
        (f"/bind {id}", "No such agent"),
        ("/usage", "Today"),
        ("/status", "Sandbox"),
        ("/changes", ""),
    ]:
        seen.append(exchange(chat, admin, chat.dm(admin), command, answer).text)
    status = served.installation.run("status", "--json")
    with closing(Store(served.installation.home, read_only=True)) as store:
        seen += [status, metrics(json.loads(status), 0, store).decode()]
    assert id not in "".join(seen)
    seen += [served.installation.run(*each) for each in (["audit", "export"], ["agents"])]
    assert [word for word in ("zebra", "okapi", "quagga") if word in "".join(seen).lower()] == []

    assert made(served, chat, admin, chat.dm(admin), "Zebra") != id
    assert (
        "shared"
        not in exchange(chat, admin, chat.dm(admin), f"/bind Zebra {admin.id}", "now answers").text
    )
    exchange(chat, admin, chat.dm(admin), "/bind main", "now answers")
    exchange(chat, admin, chat.dm(admin), f"/bind Zebra {chat.channel().id}", "is now shared")
    assert id not in exchange(chat, other, others, "/agents", "Zebra").text


def test_one_person_cannot_use_up_the_agents(served):
    chat = served.slack
    greedy, other = served.member(chat), served.member(chat)
    calls = [call("create_agent", name=f"Aide {number}") for number in range(MOST_EACH + 1)]
    *fine, refused = served.calls(chat, *greedy, calls)
    assert "agentGroupId" in fine[-1] and f"{MOST_EACH} agents already" in refused
    assert made(served, chat, *other, "Aide 0") not in fine[0]


def test_the_teams_builder_works_in_the_space_that_asked(served):
    chat = served.slack
    (owner, dm), (other, others) = served.member(chat), served.member(chat)
    id = made(served, chat, owner, chat.channel(), "Common builder")
    served.model.on("> Mark it.", call("bash", command="touch ibex /draft/src/ibex.py"), "Marked.")
    served.model.on("> Look.", call("bash", command="ls . /draft/src /team"), "Looked.")
    served.calls(chat, owner, dm, call("send_to_agent", agentGroupId=id, text="Mark it."))
    chat.sees(dm, "ended without a report")
    assert (served.workspace(owner, id) / "ibex").exists()
    assert not (Folders(served.installation.home).workspace(id) / "ibex").exists()
    exchange(chat, owner, dm, "!agents", "last task: ended")
    assert f"({id}): builder, asleep\n" in exchange(chat, other, others, "!agents", id).text + "\n"
    served.calls(chat, other, others, call("send_to_agent", agentGroupId=id, text="Look."))
    chat.sees(others, "ended without a report")
    last = [each for each in served.model.requests if "> Look." in each.history][-1]
    assert "tools" in last.results[0] and "ibex" not in last.history + last.results[0]


def test_only_its_creator_or_an_admin_retires_an_agent_without_a_card(served):
    chat = served.slack
    (creator, dm), (other, others) = served.member(chat), served.member(chat)
    first, second = (made(served, chat, creator, chat.channel(), name) for name in ("Ant", "Bee"))
    [result] = served.calls(chat, other, others, call("retire_agent", agentGroupId=first))
    assert "asked the admins" in result
    request = card(chat, "Retire Ant")
    assert request.buttons[0] == "Approve" and not request.links
    assert "Only an admin" in chat.tap(other, request, "Approve")
    chat.tap(chat.admin, request, "Reject", reason="in use")
    chat.sees(others, "Retiring Ant: Rejected")
    becomes(chat, request, "in use")
    exchange(chat, other, others, "!agents retire Ant", "asked the admins")
    chat.tap(chat.admin, card(chat, "Retire Ant"), "Approve")
    chat.sees(others, "Retiring Ant: Approved")
    assert first not in exchange(chat, other, others, "!agents", second).text
    [result] = served.calls(chat, creator, dm, call("retire_agent", agentGroupId=second))
    assert json.loads(result) == {"retired": second}


def test_a_private_request_shows_others_no_more_than_what_it_asks_for(served):
    chat = served.slack
    (asker, dm), (other, others) = served.member(chat), served.member(chat)
    ask = call("install_packages", pip=["mdurl"], reason="for my appeal")
    number = json.loads(served.calls(chat, asker, dm, ask)[0])["change"]
    request = card(chat, "pip mdurl")
    assert "for my appeal" in request.text and not request.links
    withdraw = call("withdraw_request", change=number)
    seen = served.calls(chat, other, others, call("list_environment"), withdraw)
    assert "You have no request" in seen[1]
    seen += [exchange(chat, other, others, each, "mdurl").text for each in ("!changes", "!status")]
    exchange(chat, chat.admin, chat.dm(chat.admin), "!changes", asker.id)
    seen += served.calls(chat, other, others, call("install_packages", pip=["mdurl"]), withdraw)
    assert "stays open" in seen[-1] and card(chat, "pip mdurl")
    assert asker.id not in "".join(seen) and "appeal" not in "".join(seen)
    served.calls(chat, asker, dm, withdraw)
    becomes(chat, request, "Withdrawn")


def test_people_are_listed_with_their_names(served):
    chat = served.telegram
    member, dm = served.member(chat)
    exchange(chat, member, dm, "/status", "Changes in force")
    exchange(chat, chat.admin, chat.dm(chat.admin), "/users", f"{member.name} ({member.id})")
    exchange(chat, chat.admin, chat.dm(chat.admin), "/admins", f"admin ({chat.admin.id})")
    unseen, admin_dm = chat.user("unseen"), chat.dm(chat.admin)
    exchange(chat, chat.admin, admin_dm, f"/users add {unseen.id}", "may talk")
    exchange(chat, chat.admin, admin_dm, "/users", f"{unseen.id} (name unknown until they write")
