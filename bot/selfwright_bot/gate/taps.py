"""Who may answer a call's card, and what each answer does."""

import time
from dataclasses import replace

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.settings import Settings
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.cards import NOT_MINE
from selfwright_bot.domain.change import Asker
from selfwright_bot.domain.chat import Person, Tap
from selfwright_bot.domain.edits import Edit
from selfwright_bot.domain.rules import ListedTool, names
from selfwright_bot.domain.transitions import Preapproved
from selfwright_bot.gate.cards import ALLOW, ALWAYS, audit
from selfwright_bot.gate.outcomes import Outcomes
from selfwright_bot.store.gate import WaitingCall
from selfwright_bot.store.store import Store
from selfwright_bot.turns.tool_rules import ToolRules

_LONGEST_REASON = 2000


class CallTaps:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        access: Access,
        rules: ToolRules,
        outcomes: Outcomes,
        requests: ChangeRequests,
    ) -> None:
        self._settings = settings
        self._store = store
        self._access = access
        self._rules = rules
        self._outcomes = outcomes
        self._requests = requests

    def vet(self, tap: Tap) -> None:
        call, shown = self._store.calls.on(tap.card), self._store.posts.card(tap.card)
        if not shown:
            raise Refused(NOT_MINE)
        if not call or call.state != "waiting":
            raise Refused("This card is closed.")
        if time.time() >= call.expires_at:
            raise Refused("This card has expired. Ask the agent again, if you still want it.")
        if refusal := self._refusal(call, tap):
            raise Refused(refusal)
        if tap.choice and tap.choice not in [each.name for each in shown.choices]:
            raise Refused("This card has no such button.")

    def decide(self, tap: Tap) -> str:
        call, by = self._store.calls.on(tap.card), tap.sender
        assert call
        call = replace(call, decider=by.id)
        if not (tap.approve or tap.choice):
            why = f": {_trimmed(tap.reason)}" if tap.reason.strip() else "."
            audit(self._store, by, "call rejected", call)
            self._outcomes.reject(replace(call, decision=f"Rejected by {by.name}{why}"))
            return "Rejected."
        audit(self._store, by, "call approved", call)
        more = ""
        if tap.choice == ALLOW.name:
            self._store.calls.allow(call)
            audit(self._store, by, "tool allowed in a conversation", call)
            where = "schedule" if call.cause.run else "conversation"
            more = f" In this {where} it won't ask again for {call.cause.sender.name}, until /new."
        elif tap.choice == ALWAYS.name:
            more = f" {self._allow_always(call, by)}"
        self._outcomes.approve(replace(call, decision=f"Approved by {by.name}.{more}"))
        return f"Approved.{more}"

    def add_reason(self, tap: Tap) -> bool:
        call = self._store.calls.on(tap.card)
        if not call or call.state != "rejected" or tap.sender.id != call.decider:
            return False
        decision = f"{call.decision} {tap.sender.name} adds: {_trimmed(tap.reason)}"
        self._outcomes.reject(replace(call, decision=decision[-2 * _LONGEST_REASON :]))
        return True

    def _refusal(self, call: WaitingCall, tap: Tap) -> str:
        person, is_admin = call.cause.sender, self._access.is_admin(tap.sender.id)
        is_theirs, rejects = tap.sender.id == person.id, not (tap.approve or tap.choice)
        if not is_admin and (call.rule == "admin" or tap.choice == ALWAYS.name):
            return "Only an admin can answer this card."
        if call.rule == "admin":
            is_barred = is_theirs and not rejects and not self._settings.self_approval
            return "You asked for this, so another admin has to approve it." * is_barred
        if is_theirs:
            return "" if self._access.may_talk(call.cause) else "You no longer have access."
        is_public = self._store.conversations.get(call.conversation).audience == ""
        if is_admin and rejects and is_public:
            return ""
        return f"Only {person.name} can approve this, since it would run for them."

    def _allow_always(self, call: WaitingCall, admin: Person) -> str:
        """One tap is the approval only where one tap on a change's card would be."""
        if not (server := self._rules.server(call.agent, call.server)):
            return "Its server is gone, so no rule was changed."
        tool = ListedTool(name=call.tool, called=call.called, digest="", read_only=False)
        rules = {k: rule for k, rule in server.tools.items() if not names(k, server.name, tool)}
        rules[call.tool] = "allow"
        if rules == server.tools:
            return "It is allowed already."
        edit = Edit(key=server.key, before=server, after=server.model_copy(update={"tools": rules}))
        asker = Asker(conversation=call.conversation, cause=call.cause, resumes=False)
        reason = f"{admin.name} chose to always allow {call.name}."
        is_own = admin.id == call.cause.sender.id and not self._settings.self_approval
        try:
            if self._settings.approvals > 1 or is_own:
                change = self._requests.propose(call.agent, asker, [edit], reason)
                return f"Allowing it always is change {change.id}, which gets a card of its own."
            change = self._requests.open(call.agent, [edit], [asker], reason, Preapproved(admin))
        except Refused as refusal:
            return f"Its rule stays as it is. {refusal}"
        return f"Change {change.id} allows it always, and /undo {change.id} takes that back."


def _trimmed(reason: str) -> str:
    return reason.strip()[:_LONGEST_REASON]
