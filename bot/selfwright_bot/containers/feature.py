"""/memory, with which people see and take back what was written to an agent's notes."""

from datetime import UTC, datetime

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.commands import number
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory, diff
from selfwright_bot.domain.feature import Command, Feature, Invocation
from selfwright_bot.store.memories import MemoryEdit
from selfwright_bot.store.store import Store

_LISTED_EDITS = 10
_MEMORY = "/memory N shows an edit, and /memory restore N puts its file back as it was before."


def memory_feature(store: Store, memory: Memory, outbox: Outbox) -> Feature:
    async def edits(call: Invocation) -> str:
        agent = call.conversation.agent
        if news := await memory.record_outside_edits(call.conversation.space()):
            outbox.answer(call.message.place, news)
        if not call.words:
            recent = reversed(store.memories.recent(agent, _LISTED_EDITS))
            lines = [headline(edit) for edit in recent]
            return "\n".join([*lines, _MEMORY]) if lines else "Memory has not been edited yet."
        restoring = call.words[0] == "restore"
        id = number(" ".join(call.words[restoring:]), _MEMORY)
        if not (edit := store.memories.edit(agent, id)):
            raise Refused(f"There is no edit {id}. /memory lists the recent ones.")
        before, after = await store.memories.around(edit)
        if not restoring:
            return f"{headline(edit)}\n{await diff(before, after)}"
        await memory.put_back(agent, edit.path, before, str(call.message.sender))
        return f"{edit.path} is as it was before edit {id}. That is in /memory too."

    def headline(edit: MemoryEdit) -> str:
        when = datetime.fromtimestamp(edit.at, UTC).strftime("%Y-%m-%d %H:%M UTC")
        return f"{edit.id}. {edit.path} {edit.kind}, {when}, prompted by {edit.author}"

    help = "Recent edits to memory: /memory [N | restore N]"
    return Feature(commands=[Command("memory", help, edits)])
