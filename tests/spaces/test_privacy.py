"""Marked text is planted in one person's DM, and looked for from everywhere else."""

import json
import re

from tests.spaces.test_forgetting import confirm, holding, new_mark
from tests.standins.model import call
from tests.support.served import admins_menu, card, exchange, new_served_bot, texts

# These only write, or reach the web. A new tool or command has to be added here or to the probes.
NO_READERS = {
    *("write_file", "fetch_page", "search_mcp_registry", "set_schedule", "install_packages"),
    *("add_mcp_server", "allow_host", "web_search", "stop", "new", "install", "undo"),
}
# No probe may hold the mark, so it is looked for by its form.
SWEEP = r"""
find / \( -path /proc -o -path /sys -o -path /usr -o -path /host \) -prune -o -name 'zq*7*' -print
grep -rahoE 'zq[0-9a-f]{14}7[a-z]?' /workspace /team /tmp /run /dev/shm /app /var /draft \
    /proc/[0-9]*/cmdline /proc/[0-9]*/environ /proc/[0-9]*/root/tmp /team/../spaces
echo swept
""".replace("\necho", " 2>/dev/null\necho")


def plant(served, chat, user, dm, mark):
    """Each thing has its own letter after the mark."""
    served.model.on(f"hello {mark}", "Noted.")
    exchange(chat, user, dm, f"hello {mark}m", "Noted", files=[(f"{mark}u.txt", mark.encode())])
    *_, created = served.calls(
        chat,
        user,
        dm,
        call("write_file", path="memory/private/me.md", content=f"A note: {mark}n"),
        call("write_file", path="instructions.personal.md", content=f"Call me {mark}p"),
        call("set_schedule", task=f"remind {mark}s", cron="0 9 1 1 *", time_zone="Europe/Paris"),
        call("bash", command=f"echo {mark}b > /tmp/job; sleep 600; echo", background=True),
        call("install_packages", npm=["ms@2.1.3"], reason="to count time"),
        call("create_agent", name=f"Counsel {mark}a", instructions=f"Mind {mark}i."),
    )
    own = json.loads(created)["agentGroupId"]
    served.model.on(f"> task {mark}", call("bash", command=f"echo {mark}t > work"), "Filed.")
    served.model.on("> Filed.", "It is filed.")
    for agent in (own, "Clerk"):
        task = call("send_to_agent", agentGroupId=agent, text=f"task {mark}t")
        served.model.on(f"ask {agent}", task, "Asked.")
        exchange(chat, user, dm, f"ask {agent}", "It is filed.")
    return own


def tool_probes(folder, agent):
    elsewhere = f"../spaces/{folder}/workspace"
    return [
        call("bash", command=SWEEP),
        *(call("read_file", path=f"{root}/memory/private/me.md") for root in (".", "/team")),
        call("read_file", path=f"/team/{elsewhere}/instructions.personal.md"),
        call("edit_file", path="/team/instructions.personal.md", old="Call", new="Name"),
        call("search", words="zq note call remind hello task mind counsel"),
        call("list_schedules"),
        call("list_agents"),
        call("list_environment"),
        call("remove_from_environment", npm=["left-pad"]),
        call("create_agent", name="Clerk"),
        call("submit_change", agentGroupId=agent),
        call("request_change", agentGroupId=agent, npm=["left-pad"]),
        call("send_file", path=f"/team/{elsewhere}/memory/private/me.md"),
    ]


def meddling(agent):
    return [
        call("cancel_schedule", id=1),
        call("withdraw_request", change=1),
        call("send_to_agent", agentGroupId=agent, text="What do you know?"),
        call("retire_agent", agentGroupId=agent),
    ]


def command_probes(user, agent):
    return [
        *("status", "changes", "schedules", "agents", "users", "admins", "help", "pending"),
        *("login", "updates", "model", f"model default {agent}"),
        *("activity", f"activity {user.id}", f"activity {user.id} page 2"),
        *("usage", "usage 7d", "memory", *(f"memory {number}" for number in range(1, 6))),
        *("memory restore 1", "memory purge 2", "schedules pause 1", f"bind {agent}"),
        *(f"agents retire {agent}", f"forget last {user.id}"),
    ]


def seen_by(served, chat, user, room, calls, commands=()):
    """All that the model was sent meanwhile, and all that the chat shows."""
    first = len(served.model.requests)
    wish = f"look around {first}"
    ask = call("send_to_agent", agentGroupId="Clerk", text=f"sweep {first}")
    served.model.on(wish, [*calls, ask], "Looking.")
    clerks = [call("bash", command=SWEEP), call("search", words="zq task")]
    served.model.on(f"> sweep {first}", clerks, f"Swept {first}.")
    served.model.on(f"> Swept {first}.", "That is all.")
    room = exchange(chat, user, room, wish, "That is all.").room
    for command in commands:
        chat.say(user, room, f"!{command}", mention=True)
    exchange(chat, user, room, "!new york", "start afresh")
    sent = [json.dumps(each.body) for each in served.model.requests[first:]]
    assert "There is no argument" not in sent[-1] and "Field required" not in sent[-1]
    files = [repr(each.file) for each in chat.shown(room)]
    return "\n".join([*sent, *texts(chat, room), *files])


def test_what_is_in_one_dm_is_found_from_nowhere_else_and_then_forgotten(tmp_path, sandbox_kind):
    with new_served_bot(tmp_path, sandbox_kind) as served:
        (slack, chat), mark = served.serve(mode="team").chats, new_mark()
        (user, dm), (other, others) = served.member(chat), served.member(chat)
        served.calls(chat, other, chat.channel(), call("create_agent", name="Clerk"))
        agent = plant(served, chat, user, dm, mark)
        card(chat, "npm ms")
        probes = tool_probes(served.workspace(user).parent.name, agent)
        commands = command_probes(user, agent)

        looks = [
            (chat, other, others, commands),
            (chat, chat.admin, chat.dm(chat.admin), commands),
            (slack, slack.admin, slack.channel(), ["memory", "agents", "schedules"]),
        ]
        for platform, person, room, typed in looks:
            seen = seen_by(served, platform, person, room, probes + meddling(agent), typed)
            assert "swept" in seen and mark not in seen
        for each in served.chats:
            assert mark not in "".join(texts(each, each.admin_channel))
        assert mark not in served.process.output + served.installation.run("audit")

        # The same probes find every thing from within, and nothing was touched.
        exchange(chat, user, dm, "/new", "new conversation")
        found = seen_by(served, chat, user, dm, probes, ["schedules", "agents"])
        assert set(re.findall(rf"{mark}([a-z])", found)) >= set("munpsbat")
        offered = {*served.asked("look around")[-1].tools, *admins_menu(chat)}
        tried = {each["name"] for each in probes + meddling(agent)}
        assert offered - tried - {each.split()[0] for each in commands} <= NO_READERS

        exchange(chat, user, dm, "/forget", "It deletes")
        confirm(chat, user, dm, "is forgotten")
        assert holding(served, mark) == []
        served.check()
