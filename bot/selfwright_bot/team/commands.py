"""/agents and /bind."""

from selfwright_bot.chat.access import Access, is_channel, is_person
from selfwright_bot.chat.commands import Handler, Invocation
from selfwright_bot.errors import Refused
from selfwright_bot.store.store import Store
from selfwright_bot.team.listing import listing, tree
from selfwright_bot.team.roster import Roster

_AGENTS = "Write /agents to list them, or /agents retire NAME to delete one."
_BIND = (
    "Write /bind NAME to have that agent answer in this chat, or /bind NAME ID for a channel or "
    "someone's direct messages, such as telegram:1234. /bind main gives it back."
)


def team_commands(store: Store, roster: Roster, access: Access) -> dict[str, Handler]:
    def agents(call: Invocation) -> str:
        if not call.words:
            return tree(listing(store))
        if call.words[0] != "retire" or len(call.words) < 2:
            raise Refused(_AGENTS)
        if not access.is_admin(call.message.sender.id):
            raise Refused("Only an admin can retire an agent.")
        agent = roster.find(" ".join(call.words[1:]), store.agents.all())
        roster.retire(agent, str(call.message.sender))
        return f"{agent.name} is retired, with its memory, its files and its open requests."

    def bind(call: Invocation) -> str:
        words, target = call.words, call.message.audience
        if len(words) > 1 and (is_person(words[-1]) or is_channel(words[-1])):
            *words, target = words
        if not words:
            raise Refused(_BIND)
        agent = roster.find(" ".join(words), store.agents.all())
        if agent.role == "builder":
            raise Refused("A builder takes tasks from its parent alone. Bind a specialist.")
        store.agents.bind(target, agent.id)
        store.audit.add(str(call.message.sender), "bound", f"{target} to {agent.id}")
        return f"{agent.name} now answers {target}."

    return {"agents": agents, "bind": bind}
