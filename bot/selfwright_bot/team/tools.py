"""The tools with which agents create, brief and retire each other."""

from typing import Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from selfwright_bot.agents.toolbox import Arguments, Caller, HostTool, Toolbox
from selfwright_bot.builders.assignments import Assignments
from selfwright_bot.changes.tools import asker_of, receipt
from selfwright_bot.errors import Refused
from selfwright_bot.model.protocol import Json
from selfwright_bot.store.agents import Agent
from selfwright_bot.team.courier import Courier
from selfwright_bot.team.roster import Roster, role_from
from selfwright_memory.document import LONGEST_INSTRUCTIONS

_LONGEST_MESSAGE = 20_000


class NewAgent(Arguments):
    name: str
    instructions: str = Field("", max_length=LONGEST_INSTRUCTIONS)
    role: Literal["builder", "specialist"] | SkipJsonSchema[None] = None


class Other(Arguments):
    agentGroupId: str


class Letter(Other):
    text: str = Field(pattern=r"\S", max_length=_LONGEST_MESSAGE)
    files: list[str] = Field([], max_length=50)


def add_team_tools(
    toolbox: Toolbox, roster: Roster, courier: Courier, assignments: Assignments
) -> None:
    agents = courier.turns.store.agents

    def child(caller: Caller, id: str) -> Agent:
        return roster.find(id, agents.children(caller.conversation.agent))

    async def create(caller: Caller, given: NewAgent) -> Json:
        me, name = agents.get(caller.conversation.agent), given.name.strip()
        for have in agents.children(me.id):
            if have.name.lower() == name.lower():
                return _listed(have) | {"note": "You have this agent already. It is unchanged."}
        role = given.role or role_from(name, given.instructions)
        return _listed(roster.create(me, name, given.instructions, role))

    async def send(caller: Caller, given: Letter) -> Json:
        me = agents.get(caller.conversation.agent)
        if me.parent and given.agentGroupId in ("parent", me.parent):
            to = agents.get(me.parent)
        else:
            reachable = agents.children(me.id) + ([agents.get(me.parent)] if me.parent else [])
            to = roster.find(given.agentGroupId, reachable)
        roster.require_welcome(to, caller.cause.sender)
        if me.role == "builder":
            facts = await assignments.report(caller, given.text)
            return {"reported": True, "checked": facts, "next": "End your turn."}
        sent: Json = {"sent": True, "next": "End your turn. Any answer comes as a message."}
        if to.role == "builder":
            if await assignments.begin(caller, to, given.text, given.files):
                sent["note"] = "It starts afresh: its last draft was not submitted, and is gone."
        elif given.files:
            raise Refused("Only a builder's task takes `files`. Leave it out.")
        else:
            courier.require_budget(caller)
            courier.send(caller, to, given.text)
        return sent

    async def check(caller: Caller, given: Arguments) -> Json:
        review = await assignments.review(caller)
        return {"passes": not review.reasons, "checked": review.facts()}

    async def submit(caller: Caller, given: Other) -> Json:
        return receipt(assignments.submit(child(caller, given.agentGroupId), asker_of(caller)))

    async def list_agents(caller: Caller, given: Arguments) -> Json:
        return {"agents": [_listed(each) for each in agents.children(caller.conversation.agent)]}

    async def retire(caller: Caller, given: Other) -> Json:
        agent = child(caller, given.agentGroupId)
        roster.require_unbound(agent)
        roster.retire(agent, caller.agent.id)
        return {"retired": agent.id}

    toolbox.add(
        HostTool(
            "create_agent",
            "Start an agent with its own container and memory: a builder, to change your source "
            "or Dockerfile, or a specialist, for a field of work.",
            NewAgent,
            create,
        ),
        HostTool(
            "send_to_agent",
            'Write to an agent that you created, or to "parent". To a builder it is one task, and '
            "files are the paths that it may change, such as src/tools/x.py. From a builder it is "
            "the report.",
            Letter,
            send,
            roles=("main", "specialist", "builder"),
        ),
        HostTool(
            "check_draft",
            "Run the checks that your report will face, without reporting.",
            Arguments,
            check,
            roles=("builder",),
        ),
        HostTool(
            "submit_change",
            "Send a builder's checked draft to the admins, once the user has confirmed it.",
            Other,
            submit,
        ),
        HostTool("list_agents", "The agents that you created.", Arguments, list_agents),
        HostTool(
            "retire_agent",
            "Delete an agent that you created, with its memory and files. This can't be undone.",
            Other,
            retire,
        ),
    )


def _listed(agent: Agent) -> Json:
    return {"agentGroupId": agent.id, "name": agent.name, "role": agent.role}
