"""A call in words, for its card and for the audit log."""

import json
import re
from dataclasses import replace

from selfwright_bot.base.types import Json
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import Agent, Conversation, title
from selfwright_bot.domain.chat import Card, Choice
from selfwright_bot.domain.text import clip, utc_time
from selfwright_bot.store.gate import WaitingCall
from selfwright_bot.store.store import Store

KIND = "call"
ALLOW = Choice("allow", "Allow this tool in this conversation")
ALWAYS = Choice("always", "Always allow this tool")
_LONGEST_STATUS = 500


def spelled_out(arguments: Json) -> str:
    """Every argument, whole. No value can start a line, and so pass for another argument."""
    lines = []
    for key, value in arguments.items():
        name = key if re.fullmatch(r"[\w.-]+", key, re.ASCII) else json.dumps(key)
        if not isinstance(value, str):
            lines.append(f"{name}: {json.dumps(value, ensure_ascii=False)}")
        elif "\n" in value:
            lines += [f"{name}:", *(f"| {line}" for line in value.split("\n"))]
        else:
            lines.append(f'{name}: "{value}"')
    return "\n".join(lines) or "(no arguments)"


def card(
    call: WaitingCall,
    agent: Agent,
    here: Conversation,
    choices: list[Choice],
    *,
    is_unseen: bool,
) -> Card:
    cause, for_admins = call.cause, call.rule == "admin"
    facts = [("For", str(cause.sender))]
    if for_admins:
        facts.append(("Where", "in public" if here.audience == "" else "in private"))
    if cause.run:
        facts.append(("Started by", f"schedule {cause.run.schedule}"))
    if is_unseen:
        facts.append(("Attention", "This tool is new or has changed, and no admin has seen it."))
    if cause.run:
        choices = [
            replace(each, label="Allow this tool for this schedule") if each == ALLOW else each
            for each in choices
        ]
    until = utc_time(call.expires_at)
    who = "an admin" if for_admins else clip(cause.sender.name, 80)
    return Card(
        id=call.card,
        title=f"{agent.public_name if for_admins else title(agent.name)} wants to call {call.name}",
        facts=tuple(facts),
        details=spelled_out(call.arguments),
        status=f"Only {who} can approve this, until {until}. It then runs once, as shown.",
        open=True,
        link=cause.public_link if for_admins else "",
        choices=tuple(choices),
        asked_by=(cause.sender.id,),
        for_admins=for_admins,
    )


def close(store: Store, outbox: Outbox, card: str, status: str) -> None:
    if shown := store.posts.card(card):
        outbox.show_card(replace(shown, status=clip(status, _LONGEST_STATUS), open=False))


def audit(store: Store, who: object, action: str, call: WaitingCall) -> None:
    """The hash covers the card's random id too, so that it confirms no guess at the arguments."""
    subject = f"Call {call.id} of {call.agent}: {call.called}, for {call.cause.sender.id}"
    store.audit.add(str(who), action, subject, json.dumps([call.card, call.arguments]))
