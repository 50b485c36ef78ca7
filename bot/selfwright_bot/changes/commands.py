"""/install, /changes and /undo."""

from collections.abc import Awaitable

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes import cards
from selfwright_bot.changes.pipeline import ChangePipeline
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.changes.reversals import Reversals
from selfwright_bot.chat.commands import number
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.change import OPERATOR, Asker, Change, State
from selfwright_bot.domain.feature import Command, Invocation
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Manager

_MANAGERS: dict[str, Manager] = {"apt": "apt", "npm": "npm", "pip": "pip"}


def change_commands(store: Store, requests: ChangeRequests, reversals: Reversals) -> list[Command]:
    def install(call: Invocation) -> str:
        if len(call.words) < 2 or not (manager := _MANAGERS.get(call.words[0].lower())):
            raise Refused("Write /install apt|npm|pip NAME..., such as /install apt jq.")
        names = [word.rstrip(",") for word in call.words[1:] if word != ","]
        upcoming = store.changes.next_id()
        change = requests.install(
            call.conversation.agent,
            _asker(call),
            {manager: names},
            "Asked for with the install command.",
        )
        if change.id == upcoming:
            return ""  # Its progress is the answer.
        waits = "waits for an admin" if change.state is State.AWAITING else "is under way"
        return f"{cards.name(change)} asks for that already, and {waits}."

    def changes(call: Invocation) -> str:
        audience = call.conversation.space().audience

        def discreet(change: Change) -> bool:
            """An admin has seen the card, but their channel's other readers have not."""
            if (call.by_admin and call.message.private and change.card) or not change.askers:
                return False
            return requests.audience_of(change.askers[0]) not in ("", audience)

        return cards.history(store.changes.recent_for(audience, cards.LISTED), discreet)

    def undo(call: Invocation) -> str | Awaitable[str]:
        usage = "Write /undo for the last change, or /undo N. /changes lists the numbers."
        id = number(" ".join(call.words), usage) if call.words else None
        undoing = reversals.undo(call.message.sender, call.conversation.agent, id, _asker(call))
        return "" if isinstance(undoing, Change) else silently(undoing)

    async def silently(undoing: Awaitable[Change]) -> str:
        await undoing
        return ""

    return [
        Command("install", "Ask for packages: /install apt|npm|pip NAME...", install),
        Command("changes", "Who asked for what, and who approved", changes),
        Command("undo", "Take back the last change, or change N", undo, admins_only=True),
    ]


def _asker(call: Invocation) -> Asker:
    return Asker(conversation=call.conversation.id, cause=call.message, resumes=False)


async def undo_for_operator(
    reversals: Reversals, pipeline: ChangePipeline, number: int | None
) -> dict[str, str]:
    """`selfwright undo`, which waits for the outcome."""
    try:
        undoing = reversals.undo(OPERATOR, MAIN, number, None)
        change = undoing if isinstance(undoing, Change) else await undoing
        change = await pipeline.finished(change.id)
    except Refused as refusal:
        raise Refused(str(refusal).replace("/changes", "`selfwright changes`")) from None
    outcome = f"{cards.name(change)}: {cards.status(change)}"
    if change.state is not State.LIVE:
        raise Refused(outcome)
    return {"outcome": outcome}
