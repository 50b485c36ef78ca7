"""Puts the parts of this folder together."""

from selfwright_bot.base.settings import Settings
from selfwright_bot.base.types import Json
from selfwright_bot.changes.feature import ChangesFeature
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.change import OPERATOR
from selfwright_bot.domain.events import Publish
from selfwright_bot.domain.feature import Command, Feature
from selfwright_bot.forgetting import words
from selfwright_bot.forgetting.audiences import AudienceEraser
from selfwright_bot.forgetting.commands import ForgetCommand
from selfwright_bot.forgetting.expiry import expire
from selfwright_bot.forgetting.forgetter import Forgetter
from selfwright_bot.forgetting.messages import MessageEraser
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import TurnQueue


def forgetting_feature(
    settings: Settings,
    store: Store,
    queue: TurnQueue,
    supervisor: Supervisor,
    memory: Memory,
    outbox: Outbox,
    changes: ChangesFeature,
    publish: Publish,
) -> Feature:
    folders, tasks = settings.folders, changes.tasks
    audiences = AudienceEraser(
        store, folders, queue, supervisor, memory, changes.requests, outbox, tasks, publish
    )
    messages = MessageEraser(store, folders.home, queue, memory, outbox, tasks)
    forgetter = Forgetter(store, audiences, messages, outbox, tasks)

    async def forget_for_operator(id: str) -> Json:
        await forgetter.finished(forgetter.begin(id, None, OPERATOR, None))
        return {"text": words.forgotten(id)}

    def expire_soon() -> None:
        if days := settings.keep_days:
            tasks.ensure("expiring", lambda: expire(store, days))

    help = "Delete what I hold about you, or one message: /forget [last]"
    return Feature(
        commands=[Command("forget", help, ForgetCommand(store, forgetter).run)],
        controls={"forget": forget_for_operator},
        reconcile=[forgetter.reconcile],
        prune=[expire_soon],
    )
