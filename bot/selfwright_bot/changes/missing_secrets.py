"""A request names an unset secret: the admins get a card, and the asker is woken once it is set.

No change is made meanwhile. The agent asks again, so a value is used only after an approval.
"""

import time
import uuid
from collections.abc import Callable
from dataclasses import replace

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.changes.cards import asked_by
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.cards import NOT_MINE
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.change import Asker
from selfwright_bot.domain.chat import Card, Choice, Place, Tap
from selfwright_bot.domain.events import AudienceForgotten
from selfwright_bot.domain.secret_uses import Uses
from selfwright_bot.store.audit import ITSELF
from selfwright_bot.store.secret_requests import SecretRequest
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault, not_set
from selfwright_bot.turns.queue import TurnQueue

KIND = "secret"
REJECT = Choice("reject", "Reject")  # Unlike the usual button, it asks for no reason.
MOST_WAITING = 5  # Cards, for one space.
MOST_UNSET = 20  # In one request.
_WAITING = (
    "Waiting for an admin. Run the command where Selfwright runs, and never send a value in chat. "
    "The request then gets a card of its own, and nothing is sent before that is approved."
)


class MissingSecrets:
    def __init__(
        self,
        store: Store,
        vault: Vault,
        queue: TurnQueue,
        outbox: Outbox,
        access: Access,
        card_seconds: float,
    ) -> None:
        self._store = store
        self._requests = store.secret_requests
        self._vault = vault
        self._queue = queue
        self._outbox = outbox
        self._access = access
        self._card_seconds = card_seconds
        self._places: list[Place] = []  # Where the admins were when the cards were last shown.

    def require(self, agent: str, asker: Asker, uses: Uses, reason: str) -> None:
        """Raises `Refused` if any is unset, after asking the admins. Call it in no transaction."""
        if not uses:
            return None
        same = [each for each in self._requests.all() if (each.agent, each.uses) == (agent, uses)]
        if not (unset := self._vault.unset(uses)):
            # It has asked again by itself, and needs no waking.
            here = [each for each in same if each.conversation == asker.conversation]
            return self._end(here, _all_set(uses))
        if len(unset) > MOST_UNSET:
            raise Refused(f"That names {len(unset)} unset secrets. Name at most {MOST_UNSET}.")
        waiting = {each.card for each in self._of_space(asker.conversation)}
        if not same and len(waiting) >= MOST_WAITING:
            raise Refused(
                f"{not_set(unset)} The admins were not asked, since {MOST_WAITING} requests wait "
                "for secrets already. Withdraw one, or wait."
            )
        request = SecretRequest(
            card=same[0].card if same else f"{KIND}:{uuid.uuid4().hex[:16]}",
            at=same[0].at if same else time.time(),
            agent=agent,
            uses=uses,
            conversation=asker.conversation,
            cause=asker.cause.without_words(),
            reason=self._vault.hide(reason),
        )
        with self._store.transaction(durable=True):
            self._requests.add(request)
            if not same:
                self._store.audit.add(str(asker.cause.sender), "requested", _subject(unset))
            self._outbox.show_card(self._card(self._requests.on(request.card), unset))
        raise Refused(
            f"{not_set(unset)} The admins have been asked. Say so, and end your turn. "
            "A message will tell you when to ask again."
        )

    def listed(self, conversation: int) -> list[Json]:
        """For the model: what its space waits for."""
        unset = {
            (name, place): None
            for each in self._of_space(conversation)
            for name in self._vault.unset(each.uses)
            for place in each.uses[name]
        }
        return [{"secret": name, "for": place, "state": "not set"} for name, place in unset]

    def take_back(self, name: str, conversation: int) -> None:
        """For that conversation's space. The card stays open for any other."""
        if not (ours := [each for each in self._of_space(conversation) if name in each.uses]):
            raise Refused(f"No request of yours waits for {name}. list_environment shows them.")
        self._end(ours, "Withdrawn by the agent.")

    def forget(self, event: AudienceForgotten) -> None:
        private = self._store.traces.private_to(event.audience)
        theirs = [
            each
            for each in self._requests.all()
            if each.conversation in private or each.cause.sender.id == event.audience
        ]
        self._end(theirs, "Withdrawn.")

    def vet(self, tap: Tap) -> None:
        self.reconcile()
        if not (requests := self._requests.on(tap.card)):
            card = self._store.posts.card(tap.card)
            raise Refused(f"This card is closed. {card.status}" if card else NOT_MINE)
        if tap.secrets is None:
            return
        if not tap.secrets:
            raise Refused("Enter a value, or cancel.")
        for name, value in tap.secrets.items():
            if name not in requests[0].uses:
                raise Refused("This card does not ask for that secret. Open the form again.")
            if not self._vault.unset([name]):
                raise Refused(f"{name} was set meanwhile. Leave this empty.")
            if "\0" in value:
                raise Refused(f"{name} is not text. Encode it, as in base64.")

    def decide(self, tap: Tap) -> str:
        """A rejection takes no reason, since that may well be the value."""
        requests, who = self._requests.on(tap.card), str(tap.sender)
        if tap.approve:
            return "There is nothing to approve yet. Set the secret, as the card says."
        if tap.secrets is None:
            self._store.audit.add(who, "rejected", _subject(self._vault.unset(requests[0].uses)))
            self._end(requests, f"Rejected by {tap.sender.name}.", _give_up)
            return "Rejected."
        for name, value in tap.secrets.items():
            self._store.audit.add(who, "set", _subject([name]))
            self._vault.set(name, value)
        self.reconcile()
        unset = self._vault.unset(requests[0].uses)
        rest = f"Still to set: {', '.join(unset)}." if unset else "The request goes on."
        return f"You have set {', '.join(tap.secrets)}. {rest}"

    def reconcile(self) -> None:
        """`selfwright secret set` only writes a file, which is noticed here."""
        by_card: dict[str, list[SecretRequest]] = {}
        for each in self._requests.all():
            by_card.setdefault(each.card, []).append(each)
        places = self._access.admin_places() if by_card else []
        for requests in by_card.values():
            first = requests[0]
            if self._store.agents.get(first.agent).retired:
                self._end(requests, "Withdrawn, since its agent was retired.")
            elif not (unset := self._vault.unset(first.uses)):
                self._end(requests, _all_set(first.uses), _go_on)
            elif time.time() >= first.at + self._card_seconds:
                with self._store.transaction():
                    self._store.audit.add(ITSELF, "expired", _subject(unset))
                    self._end(requests, "Expired: no admin answered in time.", _give_up)
            else:
                card = self._card(requests, unset)
                if places != self._places or card != self._store.posts.card(card.id):
                    self._outbox.show_card(card)
        self._places = places

    def _end(
        self,
        requests: list[SecretRequest],
        outcome: str,
        note: Callable[[Uses, str], str] | None = None,
    ) -> None:
        """With a `note`, their conversations are woken. A card closes when nobody waits on it."""
        if not requests:
            return
        with self._store.transaction(durable=True):
            for each in requests:
                self._requests.remove(each)
            for id in {each.card for each in requests}:
                if (card := self._store.posts.card(id)) and not self._requests.on(id):
                    # With the rows gone, /forget could no longer find the reason.
                    facts = tuple(fact for fact in card.facts if fact[0] != "Why")
                    self._outbox.show_card(replace(card, facts=facts, status=outcome, open=False))
            if note:
                for each in {each.conversation: each for each in requests}.values():
                    self._queue.post(each.conversation, each.cause, note(each.uses, outcome))

    def _of_space(self, conversation: int) -> list[SecretRequest]:
        get = self._store.conversations.get
        here = get(conversation).space()
        return [each for each in self._requests.all() if get(each.conversation).space() == here]

    def _card(self, requests: list[SecretRequest], unset: list[str]) -> Card:
        request = requests[0]
        who = self._store.agents.get(request.agent).public_name
        what = f"{len(unset)} secrets" if unset[1:] else f"the secret {unset[0]}"
        return Card(
            id=request.card,
            title=f"{who} needs {what}",
            facts=(
                ("Why", request.reason or "No reason was given."),
                ("Asked by", asked_by(request.cause)),
                *((f"{name} goes to", place) for name in unset for place in request.uses[name]),
            ),
            details="\n".join(f"selfwright secret set {name}" for name in unset),
            status=_WAITING,
            open=True,
            link=request.cause.public_link,
            buttons=(),
            choices=(REJECT,),
            secrets=tuple(unset),
            asked_by=tuple(each.cause.sender.id for each in requests),
        )


def _subject(names: list[str]) -> str:
    return f"Secret{'s' * (len(names) > 1)} {', '.join(names)}"


def _all_set(uses: Uses) -> str:
    return f"{', '.join(uses)} {'are' if len(uses) > 1 else 'is'} set."


def _asked_for(uses: Uses) -> str:
    return "; ".join(dict.fromkeys(place for places in uses.values() for place in places))


def _go_on(uses: Uses, outcome: str) -> str:
    return f"{outcome} Make your request again, and go on. It was for {_asked_for(uses)}"


def _give_up(uses: Uses, outcome: str) -> str:
    return (
        f"The secrets that your request needs were not set. {outcome} Tell the user, and don't ask "
        f"again unless they want you to. It was for {_asked_for(uses)}"
    )
