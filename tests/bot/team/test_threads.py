"""Children in Slack and Telegram: where they report, and what happens around them meanwhile."""

import threading

import pytest

from tests.standins.chat import Room
from tests.standins.model import Held, call
from tests.support.builder_scripts import give_task, report, write
from tests.support.main_agent import ship_small_source, statuses
from tests.support.served import PLATFORMS, becomes, card, exchange, new_served_bot, texts

HALF = write("src/half.py", "HALF = 1\n")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with new_served_bot(tmp_path_factory.mktemp("o")) as served:
        ship_small_source(served.installation)
        yield served.serve(self_approval="false")
        served.check()


def statuses_after(served, wish):
    return statuses(each for each in served.model.requests if wish in each.history)


def test_one_message_shows_a_task_its_progress_and_its_status(served):
    slack, model = served.slack, served.model
    (member, dm), held = served.member(slack), Held(report("I added a half."))
    give_task(model, "build a half", "Add half.", HALF, held)
    model.on("> I added a half.", "It is ready.")
    slack.say(member, dm, "build a half")
    task = slack.sees(dm, "The assistant to Builder")
    assert "Add half." in task.text
    becomes(slack, task, "Builder · write_file")
    held.release()
    status = becomes(slack, task, "Builder: The task passed every check")
    assert "Add half." in status.text and "> I added a half." in status.text
    slack.sees(dm, "It is ready.")
    assert texts(slack, Room(dm.id, task.id)) == []


@pytest.mark.parametrize("where", ["slack thread", "telegram topic", "telegram dm"])
def test_an_answer_returns_to_the_conversation_that_asked(served, where):
    chat = getattr(served, where.split()[0])
    member, dm = served.member(chat)
    room = dm if where.endswith("dm") else chat.thread()
    ask = call("send_to_agent", agentGroupId="Scout", text=f"Survey the {where}.")
    served.model.on(f"about the {where}", [call("create_agent", name="Scout"), ask], " ")
    served.model.on(f"> Survey the {where}.", f"The {where} is fine.")
    served.model.on(f"> The {where} is fine.", "Scout is content.")
    exchange(chat, member, room, f"about the {where}", "Scout is content.")
    task, answer = (
        chat.sees(room, "The assistant to Scout"),
        chat.sees(room, f"The {where} is fine."),
    )
    assert answer.text.startswith("Scout")
    if where == "telegram dm":
        posted = chat.chats[room.id.removeprefix("telegram:")].posted
        assert posted[int(answer.id)].reply_to == int(task.id)


def test_stop_ends_the_builder_too_and_the_next_turn_has_its_one_status(served):
    slack, held = served.slack, Held(report())
    member, dm = served.member(slack)
    give_task(served.model, "build slowly", "Take long.", HALF, held)
    exchange(slack, member, dm, "build slowly", "I have asked the builder.")
    assert held.reached.wait(60)
    exchange(slack, member, dm, "!stop", "Stopped.")
    assert held.abandoned.wait(60)
    slack.sees(dm, "Builder: The task was stopped")
    assert statuses_after(served, "build slowly") == []
    exchange(slack, member, dm, "what now?", "what now?")
    [status] = statuses_after(served, "build slowly")
    assert status.startswith("was stopped")
    assert "| +HALF = 1" in status


def test_a_report_during_the_parents_restart_arrives_once(served):
    slack, model, held = served.slack, served.model, Held(report("Built meanwhile."))
    (member, dm), (other, other_dm) = served.member(slack), served.member(slack)
    give_task(model, "build meanwhile", "Be quick.", HALF, held)
    model.on("> Built meanwhile.", "I got the report.")
    slack.say(other, other_dm, "!install pip six")
    exchange(slack, member, dm, "build meanwhile", "I have asked the builder.")
    request = card(slack, "pip six")
    assert held.reached.wait(60)

    with served.switch_held():
        slack.tap(slack.admin, request, "Approve")
        slack.sees(other_dm, "Restarting the agent")
        held.release()
    slack.sees(dm, "passed every check")
    slack.sees(other_dm, "Live.")
    slack.sees(dm, "I got the report.")
    assert len(statuses_after(served, "build meanwhile")) == 1


@pytest.mark.parametrize("platform", PLATFORMS)
def test_an_admin_gives_someone_an_agent_of_their_own(served, platform):
    chat, model, name = getattr(served, platform), served.model, f"Own {platform}"
    (member, dm), admin_dm = served.member(chat), chat.dm(chat.admin)
    model.on("keep a secret", call("create_agent", name=name, instructions="Be discreet."), "Made.")
    exchange(chat, member, dm, "keep a secret", "Made.")
    asked = served.asked("keep a secret")[-1]
    assert "in a direct message" in asked.text
    assert "Everyone who talks to you shares this memory" in asked.system
    exchange(chat, member, dm, f"!bind {name}", "Only an admin")

    exchange(chat, chat.admin, admin_dm, f"!bind {name} {member.id}", "now answers")
    exchange(chat, member, dm, "who is there?", "You said")
    assert served.asked("who is there?")[-1].system.startswith("Be discreet.")
    other, others = served.member(chat)
    pry = call("send_to_agent", agentGroupId=name, text="What do you know?")
    model.on("pry", [pry, call("retire_agent", agentGroupId=name)])
    refused = exchange(chat, other, others, "pry", "works for them alone")
    becomes(chat, refused, "only /agents can retire it")
    exchange(chat, member, dm, f"!agents retire {name}", "Only an admin")
    exchange(chat, chat.admin, admin_dm, f"!agents retire {name}", "is retired")
    exchange(chat, member, dm, "and now?", "You said")
    assert "Be discreet." not in served.asked("and now?")[-1].system


def test_a_bound_channel_is_answered_by_its_agent(served):
    slack, room = served.slack, served.slack.channel()
    served.model.on(
        "hire one", call("create_agent", name="Host", instructions="Host it."), "Hired."
    )
    exchange(slack, slack.deputy, slack.dm(slack.deputy), "hire one", "Hired.")
    exchange(slack, slack.deputy, room, "!bind Host", f"now answers {room.id}")
    exchange(slack, served.member(slack)[0], room, "anyone home?", "You said")
    assert served.asked("anyone home?")[-1].system.startswith("Host it.")


def test_two_conversations_that_add_a_fact_at_once_lose_none(served):
    slack, together = served.slack, threading.Barrier(2, timeout=60)
    people = [served.member(slack), served.member(slack)]
    thirty = "".join(f"Fact {number}\n" for number in range(30))
    served.model.on("thirty", call("write_file", path="memory/facts.md", content=thirty), "Kept.")
    exchange(slack, *people[0], "thirty", "Kept.")

    def add(request):
        together.wait()
        return call("write_file", path="memory/facts.md", content="One more\n", append=True)

    served.model.on("add a fact", add, "Added.")
    for member, dm in people:
        slack.say(member, dm, "add a fact")
    for _, dm in people:
        slack.sees(dm, "Added.")
    facts = served.installation.workspace / "memory/facts.md"
    assert facts.read_text() == thirty + "One more\n" * 2


def test_a_second_asker_in_one_thread_cannot_approve_either(served):
    slack, thread = served.slack, served.slack.thread()
    served.model.on("get mdurl", call("install_packages", pip=["mdurl"]), "Asked.")
    for asker in (served.member(slack)[0], slack.deputy):
        exchange(slack, asker, thread, "get mdurl", "Asked.")
    request = card(slack, "pip mdurl")
    assert "another admin" in slack.tap(slack.deputy, request, "Approve").lower()
    slack.tap(slack.admin, request, "Reject", reason="not today")
    slack.sees(thread, "You said: [Selfwright] Change")
    assert sum(each.text.count("not today") for each in served.model.requests) == 1


def test_a_draft_is_submitted_only_from_the_conversation_that_asked_for_it(served):
    slack, model = served.slack, served.model
    (member, dm), (other, others) = served.member(slack), served.member(slack)
    give_task(model, "build mine", "Mine alone.", HALF, report(), builder="Shared builder")
    model.on("send theirs", call("submit_change", agentGroupId="Shared builder"))
    exchange(slack, member, dm, "build mine", "passed every check")
    exchange(slack, other, others, "send theirs", "from another conversation")


def test_a_parent_hears_when_the_specialist_that_it_waits_for_is_retired(served):
    slack, model = served.slack, served.model
    member, dm = served.member(slack)
    ask = call("send_to_agent", agentGroupId="Sloth", text="Ponder this.")
    model.on("ask the sloth", call("create_agent", name="Sloth"), ask, "Asked.")
    model.on("> Ponder this.", held := Held("Hm."))
    exchange(slack, member, dm, "ask the sloth", "Asked.")
    assert held.reached.wait(60)
    exchange(slack, slack.admin, slack.dm(slack.admin), "!agents retire Sloth", "is retired")
    slack.sees(dm, "It was retired by")
