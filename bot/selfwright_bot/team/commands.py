"""/agents and /bind."""

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.access import is_channel, is_person
from selfwright_bot.domain.feature import Command, Invocation
from selfwright_bot.store.store import Store
from selfwright_bot.team.listing import listing, tree
from selfwright_bot.team.registry import AgentRegistry
from selfwright_bot.team.retirements import Retirements

_AGENTS = "Write /agents to list them, or /agents retire NAME to delete one."
_BIND = (
    "Write /bind NAME to have that agent answer in this chat, or /bind NAME ID for a channel or "
    "someone's direct messages, such as telegram:1234. /bind main gives it back."
)


def team_commands(store: Store, registry: AgentRegistry, retirements: Retirements) -> list[Command]:
    def agents(call: Invocation) -> str:
        audience = call.conversation.space().audience
        if not call.words:
            return tree(listing(store, audience), store.people.named)
        if call.words[0] != "retire" or len(call.words) < 2:
            raise Refused(_AGENTS)
        if not (call.by_admin or retirements.team_mode):
            raise Refused("Only an admin can retire an agent.")
        agent = registry.find(" ".join(call.words[1:]), store.agents.known_to(audience))
        if retirements.needs_card(agent, call.message.sender):
            return retirements.ask(agent, call.conversation, call.message)
        registry.retire(agent, str(call.message.sender))
        return f"{agent.name} is retired, with its memory, its files and its open requests."

    def bind(call: Invocation) -> str:
        words, target = call.words, call.message.audience
        if len(words) > 1 and (is_person(words[-1]) or is_channel(words[-1])):
            *words, target = words
        if not words:
            raise Refused(_BIND)
        known = store.agents.known_to(call.conversation.space().audience)
        agent = registry.find(" ".join(words), known)
        if agent.role == "builder":
            raise Refused("A builder takes tasks from its parent alone. Bind a specialist.")
        answer = f"{agent.name} now answers {store.people.named(target)}."
        if not agent.is_known_to(target):
            if agent.parent and (parent := store.agents.get(agent.parent)).audience:
                raise Refused(
                    f"{agent.name} belongs to {parent.name}, which is private. Bind that."
                )
            store.agents.make_public(agent.id)
            answer += (
                " It was private, and is now shared: everyone can see it, and use its instructions"
                " and shared notes. Your conversations with it and your files stay private."
            )
        store.agents.bind(target, agent.id)
        store.audit.add(str(call.message.sender), "bound", f"{target} to {agent.id}")
        return answer

    return [
        Command("agents", "The agents: /agents [retire NAME]", agents),
        Command("bind", "Have an agent answer a chat: /bind NAME [ID]", bind, admins_only=True),
    ]
