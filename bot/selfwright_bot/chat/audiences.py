"""Which conversation a message belongs to, and whether that has a space of its own."""

from selfwright_bot.domain.agents import Conversation
from selfwright_bot.domain.chat import Message
from selfwright_bot.store.store import Store


class Audiences:
    def __init__(self, store: Store, *, own_spaces: bool) -> None:
        self._agents = store.agents
        self._conversations = store.conversations
        self._own_spaces = own_spaces
        if own_spaces:
            self._conversations.give_own_spaces()

    def learn_from(self, message: Message) -> None:
        """A channel can be made private, and an older store does not say which ones are."""
        if (audience := message.private_to) is not None:
            own_space = self._own_spaces and bool(audience)
            self._conversations.set_audience(message.place, audience, own_space)

    def conversation_of(self, message: Message) -> Conversation | None:
        return self._conversations.at(message.place, self._agents.answering(message.audience))

    def begin(self, message: Message) -> Conversation:
        """A channel that may be private is taken to be."""
        known = (message.private_to, self._conversations.audience_of(message.place))
        audience = next((each for each in known if each is not None), None)
        if audience is None:
            audience = message.audience if self._own_spaces else ""
        agent, own_space = self._agents.answering(message.audience), self._own_spaces and audience
        return self._conversations.add(
            agent, message.place, message.private, audience, bool(own_space)
        )
