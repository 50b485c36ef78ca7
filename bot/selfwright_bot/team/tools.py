"""The tools with which agents create, brief and retire each other."""

import asyncio
import re
from typing import Any, Literal
from weakref import WeakValueDictionary

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.changes.asking.checks import wanted_check
from selfwright_bot.changes.asking.packages import Packages, wanted_packages
from selfwright_bot.changes.asking.parts import PartReader, Parts
from selfwright_bot.changes.asking.reasons import Reason
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.changes.tools import asker_of, receipt
from selfwright_bot.domain.agents import Agent
from selfwright_bot.domain.change import Part
from selfwright_bot.domain.tools import Arguments, BotTool, Caller
from selfwright_bot.model.models import Models
from selfwright_bot.store.agents import Agents
from selfwright_bot.team.builder_tasks import BuilderTasks
from selfwright_bot.team.messenger import AgentMessenger
from selfwright_bot.team.registry import AgentRegistry, role_from
from selfwright_bot.team.retirements import Retirements
from selfwright_bot.team.task_queue import TaskQueue
from selfwright_memory.document import LONGEST_INSTRUCTIONS
from selfwright_workers.revision import Package

_LONGEST_MESSAGE = 20_000


class NewAgent(Arguments):
    name: str
    instructions: str = Field("", max_length=LONGEST_INSTRUCTIONS)
    role: Literal["builder", "specialist"] | SkipJsonSchema[None] = None
    model: str = ""


class WhichAgent(Arguments):
    agentGroupId: str


class Submission(WhichAgent):
    reason: Reason = ""
    task: int | SkipJsonSchema[None] = None


class Request(Parts):
    reason: Reason = ""
    agentGroupId: str = ""
    task: int | SkipJsonSchema[None] = None


class DraftCheck(Packages):
    check: str = ""


class AgentMessage(WhichAgent):
    text: str = Field(pattern=r"\S", max_length=_LONGEST_MESSAGE)
    files: list[str] = Field([], max_length=50)
    part: str = Field("", description='Of a feature in several tasks: "2 of 3".')


def team_tools(
    agents: Agents,
    models: Models | None,
    registry: AgentRegistry,
    messenger: AgentMessenger,
    builder_tasks: BuilderTasks,
    waiting: TaskQueue,
    retirements: Retirements,
    requests: ChangeRequests,
    parts: PartReader,
) -> list[BotTool[Any]]:
    creating: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    def children(caller: Caller) -> list[Agent]:
        known = agents.known_to(caller.conversation.space().audience)
        return [each for each in known if each.parent == caller.agent.id]

    def child(caller: Caller, id: str) -> Agent:
        return registry.find(id, children(caller))

    async def create(caller: Caller, given: NewAgent) -> Json:
        me, name = agents.get(caller.conversation.agent), given.name.strip()
        audience = caller.conversation.space().audience
        async with creating.setdefault((me.id, name.lower()), asyncio.Lock()):
            for have in children(caller):
                if (have.name.lower(), have.audience) == (name.lower(), audience):
                    return _listed(have) | {"note": "You have this agent already. It is unchanged."}
            role = given.role or role_from(name, given.instructions)
            by, model = caller.cause.sender, models.named(given.model) if models else ""
            agent = await registry.create(me, name, given.instructions, role, by, audience)
        agents.set_model(agent.id, model)
        return _listed(agent)

    async def send(caller: Caller, given: AgentMessage) -> Json:
        me = agents.get(caller.conversation.agent)
        if me.parent and given.agentGroupId in ("parent", me.parent):
            to = agents.get(me.parent)
        else:
            reachable = children(caller) + ([agents.get(me.parent)] if me.parent else [])
            to = registry.find(given.agentGroupId, reachable)
        registry.require_welcome(to, caller.cause.sender)
        if me.role == "builder":
            facts = await builder_tasks.report(caller, given.text)
            return {"reported": True, "checked": facts, "next": "End your turn."}
        sent: Json = {"sent": True, "next": "End your turn. Any answer comes as a message."}
        if to.role == "builder":
            if note := await waiting.add(caller, to, given.text, given.files, _part(given.part)):
                sent["note"] = note
        elif given.files or given.part:
            extra = "files" if given.files else "part"
            raise Refused(f"Only a builder's task takes `{extra}`. Leave it out.")
        else:
            messenger.require_room_in_chain(caller)
            messenger.send(caller, to, given.text)
        return sent

    async def check(caller: Caller, given: DraftCheck) -> Json:
        for new in wanted_check(given.check).values():
            builder_tasks.replace_check(caller, new)
        packages: list[Package] | None = [] if given.model_fields_set - {"check"} else None
        if given.has_packages:
            live = agents.live(caller.agent.owner).content
            packages = list(wanted_packages(given.names(), live).values())
        review = await builder_tasks.review(caller, packages)
        return {"passes": not review.reasons, "checked": review.facts()}

    async def request(caller: Caller, given: Request) -> Json:
        agent, asker = caller.agent.owner, asker_of(caller)
        builder = child(caller, given.agentGroupId) if given.agentGroupId else None
        if given.task is not None and not builder:
            raise Refused("`task` picks one of a builder's drafts. Give agentGroupId too.")
        wanted = await parts.read(caller, given, with_draft=bool(builder))
        along = wanted.components
        if builder:
            change = builder_tasks.submit(builder, asker, given.reason, given.task, along)
        else:
            change = requests.ask(agent, asker, along, given.reason)
        return receipt(change, wanted.notes)

    async def submit(caller: Caller, given: Submission) -> Json:
        builder = child(caller, given.agentGroupId)
        return await request(caller, Request(**given.model_dump() | {"agentGroupId": builder.id}))

    async def list_agents(caller: Caller, given: Arguments) -> Json:
        return {"agents": [_listed(each) for each in children(caller)]}

    async def retire(caller: Caller, given: WhichAgent) -> Json:
        agent = child(caller, given.agentGroupId)
        if registry.is_bound(agent):
            raise Refused(f"An admin has given {agent.name} a chat, so only /agents can retire it.")
        if retirements.needs_card(agent, caller.cause.sender):
            asked = retirements.ask(agent, caller.conversation, caller.cause)
            return {"retired": None, "note": f"{asked} The chat will be told their answer."}
        registry.retire(agent, caller.agent.id)
        return {"retired": agent.id}

    return [
        BotTool(
            "create_agent",
            "Start an agent with its own container and memory: a builder, to change your source "
            "or Dockerfile, or a specialist, for a field of work."
            + (f" `model` is one of: {', '.join(models.offered)}." if models else ""),
            NewAgent,
            create,
        ),
        BotTool(
            "send_to_agent",
            'Write to an agent that you created, or to "parent". To a builder it is one task, and '
            "files are the paths that it may change, such as src/tools/x.py. From a builder it is "
            "the report.",
            AgentMessage,
            send,
            roles=("main", "specialist", "builder"),
        ),
        BotTool(
            "check_draft",
            "Run the checks that your report will face, without reporting. Name the packages that "
            "the draft needs: it is tested with them from then on, and they go on its card.",
            DraftCheck,
            check,
            roles=("builder",),
        ),
        BotTool(
            "request_change",
            "Ask for all parts of an ability on one card. servers and hosts take their own tools' "
            "arguments; a skill is {source, path?}, a git URL or a folder; "
            "agentGroupId adds a builder's draft. check is a shell command that proves "
            "it works, with no workspace; `call-tool NAME JSON` calls a tool.",
            Request,
            request,
        ),
        BotTool(
            "submit_change",
            "Send a builder's checked draft to the admins, once the user has confirmed it.",
            Submission,
            submit,
        ),
        BotTool("list_agents", "The agents that you created.", Arguments, list_agents),
        BotTool(
            "retire_agent",
            "Delete an agent that you created, with its memory and files. This can't be undone.",
            WhichAgent,
            retire,
        ),
    ]


def _part(text: str) -> Part | None:
    if not text:
        return None
    found = re.fullmatch(r"([0-9]{1,2}) ?(?:of|/) ?([0-9]{1,2})", text.strip())
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise Refused('Write `part` as "2 of 3", or leave it out.')
    return Part(number=int(found[1]), of=int(found[2]))


def _listed(agent: Agent) -> Json:
    return {"agentGroupId": agent.id, "name": agent.name, "role": agent.role}
