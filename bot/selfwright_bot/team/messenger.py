"""Carries messages between a parent and its child, and shows them in the chat that led to them.

An agent that is written to gets a conversation of its own, whose `origin` is the sender's. So
its answer has one place to go.
"""

import uuid

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import Agent, Conversation
from selfwright_bot.domain.chat import Message, Notice, Reply
from selfwright_bot.domain.events import TurnEnded
from selfwright_bot.domain.tools import Caller
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import TurnQueue


class AgentMessenger:
    def __init__(self, store: Store, queue: TurnQueue, outbox: Outbox) -> None:
        self._store = store
        self._queue = queue
        self._outbox = outbox

    def require_room_in_chain(self, caller: Caller) -> None:
        if not self._queue.may_chain(caller.cause):
            raise Refused("Not sent: this request has set off too many messages. End your turn.")

    def send(self, caller: Caller, to: Agent, text: str) -> None:
        here = caller.conversation
        if here.origin and self._store.conversations.get(here.origin).agent == to.id:
            with self._store.transaction(durable=True):
                self.answer(here, caller.cause, text)
            caller.answered.set()
        else:
            self.ask(here, caller.cause, to, text)

    def ask(self, here: Conversation, cause: Message, to: Agent, text: str) -> None:
        sender = self._store.agents.get(here.agent)
        with self._store.transaction(durable=True):
            # The message itself starts the thread in which the other reports.
            root = f"thread:{uuid.uuid4().hex}"
            there = self._store.conversations.branch(here, to.id, root)
            shown = Reply(f"**{sender.name} to {to.name}**\n\n{text}")
            self._outbox.put(root, here.place, shown, under=here.root)
            self._queue.post(there.id, cause, f"{_from(sender)}\n{_quoted(text)}")

    def turn_ended(self, turn: TurnEnded) -> None:
        """An agent that was asked and only spoke has still answered."""
        if turn.conversation.origin and not turn.answered:
            self.answer(turn.conversation, turn.cause, turn.said, for_agent=turn.trouble)

    def answer(
        self,
        conversation: Conversation,
        cause: Message,
        text: str,
        *,
        checked: str = "",
        for_agent: str = "",
        wakes: bool = True,
    ) -> None:
        """Back to the conversation that asked. `checked` is shown as the bot's own word."""
        assert conversation.origin
        sender = self._store.agents.get(conversation.agent)
        posts: list[Reply | Notice] = [Reply(f"**{sender.name}**\n\n{text}")] if text else []
        posts += [Notice(f"{sender.name}: {checked}")] if checked else []
        for post in posts:
            self._outbox.put(uuid.uuid4().hex, conversation.place, post, under=conversation.root)
        if not wakes and not self._store.transcripts.size(conversation.origin):
            return  # It has started over, and knows nothing of what it asked.
        parts = [_from(sender), _quoted(text), checked and f"Selfwright: {checked}", for_agent]
        self._queue.post(conversation.origin, cause, "\n".join(filter(None, parts)), wakes)


def _from(agent: Agent) -> str:
    return f"From the agent {agent.name} (agentGroupId {agent.id}):"


def _quoted(text: str) -> str:
    """So that an agent's words can't pass for what the bot found."""
    return "\n".join(f"> {line}" for line in text.splitlines())
