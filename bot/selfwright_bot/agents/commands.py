"""/status, /stop, /new and /memory."""

from datetime import UTC, datetime

from selfwright_bot.agents.memory import diff
from selfwright_bot.agents.turns import Turns
from selfwright_bot.changes import cards
from selfwright_bot.changes.change import OPEN
from selfwright_bot.changes.edits import describe_installed
from selfwright_bot.chat.commands import Handler, Invocation, number
from selfwright_bot.errors import Refused
from selfwright_bot.store.memories import MemoryEdit

_LISTED_EDITS = 10
_MEMORY = "/memory N shows an edit, and /memory restore N puts its file back as it was before."


def agent_commands(turns: Turns, sandbox: str) -> dict[str, Handler]:
    store, memory = turns.store, turns.memory

    def status(call: Invocation) -> str:
        agent = store.agents.get(call.conversation.agent)
        running = turns.supervisor.agents[agent.id]
        state = turns.supervisor.state(agent.id)
        more = {"down": f". {running.failure}", "asleep": ", and wakes on a message"}
        installed = describe_installed(store.agents.revision(agent.revision).content)
        lines = [
            f"{agent.name} is {state}{more.get(state, '')}",
            f"Revision {agent.revision}, in the {sandbox} sandbox",
            f"Model: {turns.steps.model.name if turns.steps else 'none, since there is no key'}",
            f"Installed: {', '.join(installed) or 'nothing added yet'}",
        ]
        lines += [f"Server {name}: {how}" for name, how in running.box.server_health().items()]
        lines += [
            f"{cards.name(each)}: {cards.status(each)}" for each in store.changes.having(OPEN)
        ]
        for platform, adapter in turns.adapters.items():
            if platform != "terminal":
                lines.append(f"{platform.title()}: {adapter.outage or 'connected'}")
        return "\n".join(lines)

    def stop(call: Invocation) -> str:
        return "Stopped." if turns.stop(call.conversation.id) else "Nothing is running here."

    def new(call: Invocation) -> str:
        if call.words:  # Perhaps "/new york weather?", which must not cost a conversation.
            raise Refused("Write /new alone to start afresh, or leave out the / to ask me that.")
        turns.start_over(call.conversation.id)
        return "This is a new conversation. Memory and files are kept."

    def edits(call: Invocation) -> str:
        agent = call.conversation.agent
        if news := memory.record_outside_edits(agent):
            turns.outbox.say(call.message.place, news)
        if not call.words:
            recent = reversed(store.memories.recent(agent, _LISTED_EDITS))
            lines = [headline(edit) for edit in recent]
            return "\n".join([*lines, _MEMORY]) if lines else "Memory has not been edited yet."
        restoring = call.words[0] == "restore"
        id = number(" ".join(call.words[restoring:]), _MEMORY)
        if not (edit := store.memories.edit(agent, id)):
            raise Refused(f"There is no edit {id}. /memory lists the recent ones.")
        before = store.memories.content_before(edit)
        if not restoring:
            return f"{headline(edit)}\n{diff(before, edit.content)}"
        memory.put_back(agent, edit.path, before, str(call.message.sender))
        return f"{edit.path} is as it was before edit {id}. That is in /memory too."

    def headline(edit: MemoryEdit) -> str:
        when = datetime.fromtimestamp(edit.at, UTC).strftime("%Y-%m-%d %H:%M UTC")
        existed = store.memories.content_before(edit) is not None
        verb = "deleted" if edit.content is None else "changed" if existed else "created"
        return f"{edit.id}. {edit.path} {verb}, {when}, prompted by {edit.author}"

    def usage(call: Invocation) -> str:
        answer = turns.budget.command(call)
        turns.check()  # A higher cap lets the kept messages through.
        return answer

    return {"usage": usage, "status": status, "stop": stop, "new": new, "memory": edits}
