"""A package, a builder's tool and an MCP server are asked for, approved, used and undone."""

from tests.cluster.release import AGENTS
from tests.cluster.site import HEADLINE
from tests.standins.model import call
from tests.support.served import becomes, card, exchange
from tests.test_whole_ability import script


def test_a_digest_of_a_package_a_built_tool_and_a_skill_and_its_undo(served, site):
    slack = served.slack
    member, dm = served.member(slack)
    script(served.model, site.address)

    exchange(slack, member, dm, "give me a morning digest of our feeds", "It looks right")
    slack.tap(member, card(slack, "The draft is ready", dm), "Approve")
    request = card(slack, "A morning digest")
    slack.tap(slack.admin, request, "Approve")
    assert f"> - {HEADLINE}" in becomes(slack, request, "Live.").text
    slack.sees(dm, HEADLINE)
    parts = """ls /app/skills/morning-digest /app/src/tools/read_feed.py
        python3 -c 'import feedparser; print("imported")'"""
    assert "SKILL.md\nimported" in served.shell(slack, member, dm, parts)

    served.model.on("Live.", "It is undone.")
    exchange(slack, slack.admin, slack.dm(slack.admin), "!undo", "Live.")
    said = served.shell(slack, member, dm, f"{parts}; curl -sS {site.url}/")
    assert (said.count("No such file"), said.count("No module named")) == (2, 1)
    assert "allow_host" in said and HEADLINE not in said


def test_a_servers_package_arrives_and_it_runs_in_a_pod_of_its_own(served, cluster):
    chat = served.telegram
    user, dm = served.member(chat)
    server = {"command": "uvx", "args": ["mcp-server-time", "--local-timezone=UTC"]}
    use = call("mcp__time__get_current_time", timezone="Europe/Paris")
    served.model.on("Live.", use)
    served.calls(chat, user, dm, call("add_mcp_server", name="time", isolated=True, **server))
    request = card(chat, "MCP server")
    assert "get_current_time" in request.text
    chat.tap(chat.admin, request, "Approve")
    chat.sees(dm, "Europe/Paris")

    pods = cluster.list("pods", AGENTS, "-l", "selfwright.name")
    assert [e for e in pods if e["metadata"]["labels"]["selfwright.name"].startswith("server.")]
    assert served.shell(chat, user, dm, "pgrep -fc 'mcp.server.tim[e]'; :").strip() == "0"
