"""What people and agents can do with a conversation: /stop, /new, `send_file` and `search`."""

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.domain.feature import Command, Feature, Invocation
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import TurnQueue
from selfwright_bot.turns.sent import SentFiles
from selfwright_bot.turns.tools import conversation_tools


def conversation_feature(
    store: Store, queue: TurnQueue, memory: Memory, outbox: Outbox, sent: SentFiles
) -> Feature:
    def stop(call: Invocation) -> str:
        return "Stopped." if queue.stop(call.conversation.id) else "Nothing is running here."

    def new(call: Invocation) -> str:
        if call.words:  # Perhaps "/new york weather?", which must not cost a conversation.
            raise Refused("Write /new alone to start afresh, or leave out the / to ask me that.")
        queue.start_over(call.conversation.id)
        return "This is a new conversation. Memory and files are kept."

    return Feature(
        tools=conversation_tools(store, memory, outbox, sent),
        commands=[
            Command("stop", "Stop what I am doing here", stop),
            Command("new", "Start this conversation afresh", new),
        ],
    )
