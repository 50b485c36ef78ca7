"""What waits for each conversation's next turn. Features start and stop work through this."""

from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.events import ConversationStopped, MessageQueued, Publish, TurnEnded
from selfwright_bot.store.conversations import Conversations
from selfwright_bot.store.store import Store

NO_KEY = (
    "I have no model key yet. Put ANTHROPIC_API_KEY=... in a file .env, or in the environment, and "
    "start me again. Commands work without one (/help), and `selfwright demo` gives a tour."
)
LONGEST_CHAIN = 30  # Turns. A build of four tasks takes twelve.


def causes_of_work(conversations: Conversations, id: int) -> list[Message]:
    """The open turn's cause, and then that of each message that waits for a turn."""
    waiting = [each.cause for each in conversations.pending(id) if each.wakes]
    return [cause for cause in (conversations.get(id).cause, *waiting) if cause]


class TurnQueue:
    def __init__(self, store: Store, outbox: Outbox, publish: Publish, *, has_model: bool) -> None:
        self.has_model = has_model
        self._agents = store.agents
        self._assignments = store.assignments
        self._background = store.background
        self._calls = store.calls
        self._conversations = store.conversations
        self._transcripts = store.transcripts
        self._outbox = outbox
        self._publish = publish

    def post(self, id: int, cause: Message, note: str = "", wakes: bool = True) -> None:
        """Hand the agent a person's message, or a note on what came of that message."""
        if not (self.has_model or note):
            self._outbox.say(cause.place, NO_KEY)
            return
        conversation = self._conversations.get(id)
        if self._agents.get(conversation.agent).retired:
            return
        if note and wakes:
            wakes = self.may_chain(cause)
            self._conversations.lengthen_chain(cause)
        self._conversations.add_pending(id, cause, note, wakes)
        self._publish(MessageQueued(conversation, None if note else cause))  # For `TurnRunner`.

    def may_chain(self, cause: Message) -> bool:
        """One limit covers all the turns that a person's message sets off, in whichever agent."""
        if self._conversations.chain_length(cause) < LONGEST_CHAIN:
            return True
        text = (
            f"That message has led to {LONGEST_CHAIN} rounds of work, so I stop here. "
            "Tell me to go on, if I should."
        )
        self._outbox.say(cause.place, text, once=f"chain:{cause.key}")
        return False

    def has_work(self, id: int) -> bool:
        """A child agent's work takes in its background commands, since its parent waits."""
        waits = self._background.of(id) and self._conversations.get(id).origin
        return bool(waits) or self._conversations.has_work(id)

    def stop(self, id: int) -> bool:
        """End the turn, and the work that it set going. What waits is kept for the next."""
        were_busy = [self.stop(branch.id) for branch in self._conversations.branches(id)]
        was_busy = self.has_work(id) or self._assignments.is_queued_in(id)
        was_busy |= bool(self._background.of(id) or self._calls.of(id))
        self._conversations.close_turn(id)
        self._conversations.mute_pending(id)
        self._publish(ConversationStopped(self._conversations.get(id)))
        return was_busy or any(were_busy)

    def give_up(self, id: int, why: str) -> None:
        """Close the turn, and let an agent that waits for its answer know."""
        conversation = self._conversations.get(id)
        causes = causes_of_work(self._conversations, id)
        self._conversations.close_turn(id)
        self._conversations.mute_pending(id)
        if causes:
            agent = self._agents.get(conversation.agent)
            self._publish(TurnEnded(agent, conversation, causes[0], said="", trouble=why))

    def start_over(self, id: int) -> None:
        self.stop(id)
        self._conversations.drop_pending(id)
        self._calls.start_over(id)
        self._transcripts.clear(id)
