"""Carries messages between a parent and its child, and shows them in the chat that led to them.

An agent that is written to gets a conversation of its own, whose `origin` is the sender's. So
its answer has one place to go.
"""

import uuid

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import Agent, Conversation, title
from selfwright_bot.domain.assignment import Rework
from selfwright_bot.domain.chat import Message, Notice, Reply
from selfwright_bot.domain.events import TurnEnded
from selfwright_bot.domain.text import clip
from selfwright_bot.domain.tools import Caller
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import TurnQueue

_GLIMPSE = 400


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
        who = sender.name if sender.parent else title(sender.name)
        with self._store.transaction(durable=True):
            # The message itself starts the thread in which the other reports.
            root = f"thread:{uuid.uuid4().hex}"
            there = self._store.conversations.branch(here, to.id, root)
            shown: Reply | Notice = Reply(f"**{who} to {to.name}**\n\n{text}")
            if to.role == "builder":  # Its progress and its status will take this one's place.
                shown = Notice(f"{who} to {to.name}: {_glimpse(text)}", done=False)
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
        ends_task: bool = False,
    ) -> None:
        """Back to the conversation that asked. `checked` is shown as the bot's own word."""
        assert conversation.origin
        sender = self._store.agents.get(conversation.agent)
        if checked:
            self._show_status(conversation, f"{sender.name}: {checked}", text, ends_task)
        elif text:
            said = Reply(f"**{sender.name}**\n\n{text}")
            self._outbox.put(uuid.uuid4().hex, conversation.place, said, under=conversation.root)
        if not wakes and not self._store.transcripts.size(conversation.origin):
            return  # It has started over, and knows nothing of what it asked.
        parts = [_from(sender), _quoted(text), checked and f"Selfwright: {checked}", for_agent]
        self._queue.post(conversation.origin, cause, "\n".join(filter(None, parts)), wakes)

    def no_new_card(self, rework: Rework) -> str:
        """Tells the admins, who were promised one, and returns the same words for the parent."""
        above = "".join(f" Nor does change {id}, which builds on it." for id in rework.above)
        news = f"The rework of change {rework.change} did not succeed, so it gets no new card."
        self._outbox.tell_admins(news + above)
        return news + above

    def take_down(self, conversation: Conversation) -> None:
        """The message of a task that will start again."""
        self._outbox.remove(conversation.root)

    def _show_status(self, there: Conversation, status: str, report: str, ends_task: bool) -> None:
        parts = [status, report and f"It reports:\n{_quoted(report)}"]
        task = self._store.posts.unfinished_text(there.root).splitlines()[-1:] if ends_task else []
        notice = Notice("\n\n".join(filter(None, [*task, *parts])))
        if task:
            self._outbox.put(there.root, there.place, notice)
        else:
            self._outbox.put(uuid.uuid4().hex, there.place, notice, under=there.root)


def _glimpse(text: str) -> str:
    return clip(" ".join(text.split()), _GLIMPSE)


def _from(agent: Agent) -> str:
    return f"From the agent {agent.name} (agentGroupId {agent.id}):"


def _quoted(text: str) -> str:
    """So that an agent's words can't pass for what the bot found."""
    return "\n".join(f"> {line}" for line in text.splitlines())
