"""Agents that the main agent creates: what they have, whom they reach, and how they go."""

import json
import re

import pytest

from selfwright_bot.team.registry import MOST_AGENTS, role_from
from selfwright_bot.turns.queue import LONGEST_CHAIN
from tests.standins.model import call
from tests.support.builder_scripts import report, write
from tests.support.clock_server import CLOCK_SERVER
from tests.support.main_agent import new_main_agent, statuses


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with new_main_agent(tmp_path_factory.mktemp("t")) as main_agent:
        yield main_agent.open()


@pytest.fixture
def main_agent(shared):
    shared.say("/new")
    return shared


def create(main_agent, name, **more):
    return json.loads(main_agent.result("create_agent", name=name, **more))


def send(to, text):
    return call("send_to_agent", agentGroupId=to, text=text)


def ask(main_agent, name, text, *replies):
    """The main agent writes to its child, which then gives these replies."""
    main_agent.model.on(f"> {text}", *replies)
    return main_agent.calls(send(name, text))


def results(outcome, marker):
    """Of the agent with this in its instructions."""
    return [r for each in outcome.requests if marker in each.system for r in each.results]


@pytest.mark.parametrize(
    ("name", "instructions", "role"),
    [
        ("Builder", "", "builder"),
        ("rss_builder", "", "builder"),
        ("ToolBuilder", "", "builder"),
        ("Smith", "You are a careful builder agent.", "builder"),
        ("Smith", "You are Builder.", "builder"),
        ("Bodybuilder coach", "", "specialist"),
        ("Research", "If you need a tool, ask a builder.", "specialist"),
    ],
)
def test_an_agent_is_a_builder_if_it_is_called_one(name, instructions, role):
    assert role_from(name, instructions) == role


def test_a_specialist_has_its_parents_packages_and_its_own_memory_and_changes(main_agent):
    main_agent.installation.run("secret", "set", "CRM_TOKEN", input="hunter2-hunter2")
    server = {"command": "python3", "args": ["-c", CLOCK_SERVER], "env": {"KEY": "${CRM_TOKEN}"}}
    main_agent.calls(
        call("write_file", path="memory/own.md", content="The parent's note"),
        call("add_mcp_server", name="clock", **server),
    )
    main_agent.say("/approve", "/install pip cowsay==6.1", "/approve")
    made = create(main_agent, "Scout", instructions="Scout ahead.")
    assert made["role"] == "specialist"

    look = "cowsay -t moo; ls memory; echo Trail > memory/trail.md; grep -sc KEY= /proc/*/environ"
    done = ask(main_agent, "Scout", "Look around.", call("bash", command=look), "All is quiet.")
    scouts = [each for each in done.requests if each.system.startswith("Scout ahead.")]
    seen = scouts[-1].results[0]
    assert "| moo |" in seen and "environ:0" in seen
    assert "own.md" not in seen + scouts[-1].prompt and "environ:1" not in seen
    assert not [tool for tool in scouts[-1].tools if tool.startswith("mcp__")]
    parent = done.requests[-1]
    assert f"From the agent Scout (agentGroupId {made['agentGroupId']}):\n> All is" in parent.text
    assert "mcp__clock__now" in parent.tools
    assert "trail.md" not in parent.prompt

    main_agent.model.on("(removal of pip cowsay): Approved", "The cow has left.")
    asked = ask(
        main_agent, "Scout", "Drop it.", call("remove_from_environment", pip=["cowsay"]), "Asked"
    )
    assert f"[card] The agent {made['agentGroupId']} wants removal of pip cowsay" in asked.shown
    assert "> The cow has left." in main_agent.say("/approve").requests[-1].text
    assert "| moo |" in main_agent.result("bash", command="cowsay -t moo")

    change = re.search(r"Change: (\d+)", asked.shown)[1]
    assert "which is retired" in main_agent.say("/agents retire scout", f"/undo {change}").shown


def test_messages_reach_a_parent_or_a_child_and_the_depth_is_capped(main_agent):
    create(main_agent, "Upper", instructions="Be upper.")
    sibling = create(main_agent, "Sibling")["agentGroupId"]
    main_agent.model.on(
        "> Go deeper.",
        send("main", "Hello."),
        call("create_agent", name="Lowest"),
        call("create_agent", name="Builder"),
        "Reached the bottom.",
    )
    main_agent.model.on("> Reached the bottom.", "Passing it up.")
    done = ask(
        main_agent,
        "Upper",
        "Go down.",
        send(sibling, "Hello."),
        send("Upper", "Hello."),
        call("retire_agent", agentGroupId=sibling),
        call("create_agent", name="Lower", instructions="Be lower."),
        send("Lower", "Go deeper."),
        "Delegated.",
    )
    upper, lower = results(done, "Be upper."), results(done, "Be lower.")
    assert all("No such agent is within reach" in each for each in [*upper[:3], lower[0]])
    assert "too far from the main agent" in lower[1]
    assert json.loads(lower[2])["role"] == "builder"
    assert "> Passing it up." in done.requests[-1].text
    for beyond in ("Lower", "main", "parent"):
        assert "within reach" in main_agent.result(
            "send_to_agent", agentGroupId=beyond, text="Hello."
        )
    tree = main_agent.say("/agents").shown
    assert re.search(r"\n( +)Upper .*\n\1  Lower .*specialist.*\n\1    Builder .*builder", tree)
    assert "Lower" not in main_agent.say("/agents retire Upper", "/agents").shown


def test_one_budget_ends_a_ring_of_thanks(main_agent):
    create(main_agent, "Polite")
    main_agent.model.on("> Thanks.", send("Politer", "Thank you."), "Noted.")
    main_agent.model.on("> Thank you.", "Welcome.")
    main_agent.model.on("> Welcome.", "Noted.")
    main_agent.model.on("> Noted.", send("Polite", "Thanks."), "Passed on.")
    done = ask(main_agent, "Polite", "Begin.", call("create_agent", name="Politer"), "Noted.")
    assert done.shown.count(f"has led to {LONGEST_CHAIN} rounds") == 1
    assert 10 < sum(bool(each.text) for each in done.requests) <= LONGEST_CHAIN + 1
    assert "> Here." in ask(main_agent, "Polite", "Still there?", "Here.").requests[-1].text


def test_retiring_clears_everything_and_a_namesake_inherits_nothing(main_agent):
    first = create(main_agent, "Builder", instructions="Be the first.")
    again = create(main_agent, "builder", instructions="Be the second.")
    assert again["agentGroupId"] == first["agentGroupId"]
    assert "You have this agent already" in again["note"]
    note = call("write_file", path="memory/old.md", content="Old habits")
    main_agent.task(note, write("src/old.py", "OLD = 1\n"), report())
    assert "[card]" in main_agent.submit()
    assert "[card]" in main_agent.task(call("install_packages", pip=["six"])).shown

    retired = main_agent.say("/agents retire Builder", "hi")
    assert retired.shown.count("Withdrawn, since Builder was retired") >= 2
    assert "retired the builder" in retired.status
    assert "Live." not in main_agent.say("/approve").shown
    assert not (main_agent.installation.home / "agents" / first["agentGroupId"]).exists()
    assert first["agentGroupId"] not in {
        each.name for each in main_agent.installation.sandbox.list_containers()
    }

    assert create(main_agent, "Builder")["agentGroupId"] != first["agentGroupId"]
    assert "no draft that passed" in main_agent.result("submit_change", agentGroupId="Builder")
    done = main_agent.task(call("bash", command="ls -R /workspace /draft"))
    assert not re.search(r"old\.(md|py)", done.results[0])
    assert not any("Be the first" in each.system for each in done.requests)
    assert len(statuses(done.requests)) == 1


def test_the_number_of_agents_is_capped_and_bad_commands_say_what_to_write(main_agent):
    done = main_agent.calls([call("create_agent", name=f"Extra {n}") for n in range(MOST_AGENTS)])
    assert f"There are {MOST_AGENTS} agents already" in done.requests[-1].errors[0]
    assert (
        len(re.findall(r"\(main\): |\): (specialist|builder)", main_agent.say("/agents").shown))
        == MOST_AGENTS
    )
    assert "retired" in main_agent.result("retire_agent", agentGroupId="Extra 0")
    assert "Extra 0" not in main_agent.result("list_agents")
    assert "Give a name of up to 40" in main_agent.result("create_agent", name="../up")
    assert create(main_agent, "Fresh", role="builder")["role"] == "builder"
    for line, answer in {
        "/agents retire main": "can't be retired",
        "/agents drop": "Write /agents to list",
        "/bind": "Write /bind NAME",
        "/bind Fresh": "Bind a specialist",
        "/bind nobody": "Name one of: main",
    }.items():
        assert answer in main_agent.say(line).shown
    main_agent.say(*(f"/agents retire Extra {number}" for number in range(MOST_AGENTS)))
