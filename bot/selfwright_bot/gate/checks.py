"""Decides, just before a call is sent to its server, whether it runs, waits or is refused."""

import json
import secrets
import time

from selfwright_bot.base.types import Json
from selfwright_bot.chat.access import Access, is_person
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.frames import RunnerState, Withheld
from selfwright_bot.containers.shares import server_of
from selfwright_bot.domain.rules import (
    ListedTool,
    digest_of,
    for_the_model,
    is_stricter,
    strictest,
)
from selfwright_bot.domain.servers import without_rules
from selfwright_bot.domain.text import mended
from selfwright_bot.domain.tools import Caller
from selfwright_bot.gate import cards
from selfwright_bot.gate.reviews import ToolReviews
from selfwright_bot.store.audit import ITSELF
from selfwright_bot.store.gate import WaitingCall
from selfwright_bot.store.store import Store
from selfwright_bot.turns.tool_rules import ToolRules
from selfwright_workers.revision import Rule, Server

LONGEST_ARGUMENTS = 50_000  # Characters, as JSON.
MOST_IN_A_CONVERSATION = 10
MOST_FOR_A_PERSON = 30


class ServerDown(Withheld):
    """The same call may work in a moment."""

    def __init__(self, text: str) -> None:
        super().__init__(text, "refused")


class Gate:
    def __init__(
        self, store: Store, outbox: Outbox, access: Access, card_seconds: float, *, team_mode: bool
    ) -> None:
        self.rules = ToolRules(store, team_mode=team_mode)
        self.reviews = ToolReviews(store, outbox, self.rules)
        self._store = store
        self._outbox = outbox
        self._access = access
        self._card_seconds = card_seconds

    def offered(self, caller: Caller, definitions: list[Json]) -> list[Json]:
        """Of one server's tools, those that the model is told of."""
        agent = caller.agent.id
        server = (
            self.rules.server(agent, server_of(definitions[0]["name"])) if definitions else None
        )
        if server and self.rules.guards(agent, server):
            tools = self.rules.listed(agent, server, definitions)
            if "own_name" in definitions[0]:  # An older listing lacks hints. A call renews it.
                self.reviews.notice(caller, server, tools, definitions)
            denied = {tool.called for tool in tools if tool.rule == "deny"}
            definitions = [each for each in definitions if each["name"] not in denied]
        return list(map(for_the_model, definitions))

    def check(self, caller: Caller, name: str, given: Json, state: RunnerState) -> Withheld | None:
        """None lets it run. `state` is that of the container which would run it."""
        agent = caller.agent.id
        server = self.rules.server(agent, server_of(name))
        definition = next((each.model_dump() for each in state.tools if each.name == name), None)
        if not server:
            was_a_servers = caller.approval or any(name in each.tools for each in state.servers)
            return _refused("Its server was removed.") if was_a_servers else None
        if not (caller.approval or self.rules.guards(agent, server)):
            return None
        if not definition:  # It might be there by the time that the call arrives.
            return _missing(name, state)
        [tool] = self.rules.listed(agent, server, [definition])
        if tool.rule == "deny":
            subject = f"A call of {agent}: {name}, for {caller.cause.sender.id}"
            self._store.audit.add(ITSELF, "call denied", subject)
            said = "Nothing was done. Its rule is deny. Tell the user, and try no other way."
            return Withheld(said, "denied")
        is_unseen = bool(self.rules.unseen(agent, server, [tool]))
        if is_unseen:
            listed = [
                each.model_dump() for each in state.tools if server_of(each.name) == server.name
            ]
            self.reviews.notice(caller, server, self.rules.listed(agent, server, listed), listed)
        rule = strictest([tool.rule, "ask" if is_unseen else "allow"])
        if rule == "ask" and self._is_anonymous(caller.cause.sender.id):
            rule = "admin"  # Anyone could be behind that name.
        digest = digest_of([without_rules(server).model_dump(mode="json"), tool.digest])
        if caller.approval:
            return self._begin(caller.approval, digest, rule)
        allowed = self._store.calls.allowance(caller.conversation.id, caller.cause, digest)
        if not is_stricter(rule, allowed):
            return None
        return self._hold(caller, server, tool, mended(given), digest, rule, is_unseen)

    def _is_anonymous(self, sender: str) -> bool:
        """The terminal's one user is no person of a platform, but is an admin."""
        return not (is_person(sender) or self._access.is_admin(sender))

    def _begin(self, card: str, digest: str, rule: Rule) -> Withheld | None:
        if not (call := self._store.calls.on(card)):
            return _refused("It was withdrawn.")
        if call.digest != digest:
            return _refused("The tool or its server has changed since it was asked for.")
        if is_stricter(rule, call.rule):
            return _refused("The tool's rule has been tightened since it was asked for.")
        if not self._access.may_talk(call.cause):
            return _refused("The person it was for no longer has access.")
        with self._store.transaction(durable=True):
            return None if self._store.calls.begin(call.id) else _refused("It was withdrawn.")

    def _hold(
        self,
        caller: Caller,
        server: Server,
        tool: ListedTool,
        given: Json,
        digest: str,
        rule: Rule,
        is_unseen: bool,
    ) -> Withheld:
        here, person = caller.conversation, caller.cause.sender
        if len(json.dumps(given, ensure_ascii=False)) > LONGEST_ARGUMENTS:
            return _refused(
                f"It needs an approval, and its arguments are over {LONGEST_ARGUMENTS:,} "
                "characters, too much to review. Do it in smaller parts."
            )
        theirs = [e for e in self._store.calls.of(here.id) if e.cause.sender.id == person.id]
        wanted = digest, rule, digest_of(given)
        for each in theirs:
            if (each.digest, each.rule, digest_of(each.arguments)) == wanted:
                return _waiting(each, caller)
        is_full = self._store.calls.count_for(person.id) >= MOST_FOR_A_PERSON
        if is_full or len(theirs) >= MOST_IN_A_CONVERSATION:
            return _refused(
                f"Too many calls wait for an approval: {MOST_IN_A_CONVERSATION} may in a "
                f"conversation, and {MOST_FOR_A_PERSON} for a person. /pending lists them. "
                "End your turn, and go on when they have been answered."
            )
        if rule == "admin" and not self._access.admin_places():
            return _refused("It needs an admin's approval, and no admin can be reached.")

        choices = [] if is_unseen or self._is_anonymous(person.id) else [cards.ALLOW]
        by_admin = rule == "admin" or self._access.is_admin(person.id)
        if choices and by_admin and self.rules.may_be_allowed(here.agent, server, tool):
            choices.append(cards.ALWAYS)
        call = WaitingCall(
            card=f"{cards.KIND}:{here.id}:{secrets.token_hex(8)}",
            agent=here.agent,
            conversation=here.id,
            cause=caller.cause,
            server=server.name,
            tool=tool.name,
            called=tool.called,
            digest=digest,
            arguments=given,
            rule=rule,
            expires_at=time.time() + self._card_seconds,
        )
        with self._store.transaction(durable=True):
            call = self._store.calls.add(call)
            card = cards.card(call, caller.agent, here, choices, is_unseen=is_unseen)
            if not card.for_admins:
                self._outbox.put(card.id, here.place, card)
            else:
                self._outbox.show_card(card)
                if self._store.current(here.place) not in self._store.posts.places(card.id):
                    self._outbox.say(here.place, f"The admins are asked to approve {call.name}.")
            cards.audit(self._store, person, "call requested", call)
        return _waiting(call, caller)


def _waiting(call: WaitingCall, caller: Caller) -> Withheld:
    who = "An admin" if call.rule == "admin" else call.cause.sender.name
    then = "Don't call it again or try another way. End your turn: the outcome comes as a message."
    if caller.conversation.origin:
        then += " The agent that asked you hears nothing until then, unless you write to it."
    said = f"Not run yet. {who} has a card on which to approve this, as call {call.id}. {then}"
    return Withheld(said, "waiting")


def _refused(why: str) -> Withheld:
    return Withheld(f"Nothing was done. {why}", "refused")


def _missing(name: str, state: RunnerState) -> Withheld:
    for server in state.servers:
        if server.name == server_of(name) and server.status != "connected":
            why = "is still starting. Try again in a moment."
            if server.status == "failed":
                why = f"has failed, and will be restarted: {server.error}"
            return ServerDown(f"Nothing was done. The server {server.name} {why}")
    return _refused(f"There is no tool named {name} now. Use one from your list.")
