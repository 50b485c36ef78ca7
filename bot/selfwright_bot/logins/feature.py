"""Puts the parts of this folder together."""

import time

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.events import AudienceForgotten, ConversationStopped
from selfwright_bot.domain.feature import Command, Feature
from selfwright_bot.logins.calls import LoginCalls, PostNote
from selfwright_bot.logins.command import LoginCommand
from selfwright_bot.logins.endings import Endings
from selfwright_bot.logins.links import Links
from selfwright_bot.logins.pastes import Pastes
from selfwright_bot.oauth.keyring import Keyring
from selfwright_bot.store.store import Store

_KEPT_SECONDS = 24 * 3600


def logins_feature(
    store: Store,
    keyring: Keyring,
    supervisor: Supervisor,
    post: PostNote,
    outbox: Outbox,
    access: Access,
    tasks: Tasks,
) -> tuple[Feature, LoginCalls, Pastes]:
    """With what stands in the way of each tool call, and of each message."""
    links = Links(store, keyring, access, outbox)
    calls = LoginCalls(store, keyring, links, supervisor, post, tasks)
    endings = Endings(store, keyring, access, supervisor, tasks)
    command = LoginCommand(store, keyring, links, endings, outbox)

    def prune() -> None:
        store.logins.prune(time.time() - _KEPT_SECONDS)
        tasks.ensure("stray logins", keyring.remove_strays)

    feature = Feature(
        commands=[Command("login", "Your logins to servers: list, start or revoke", command.run)],
        listeners={
            AudienceForgotten: endings.forgotten,
            ConversationStopped: lambda event: store.logins.drop_waits(event.conversation.id),
        },
        reconcile=[endings.reconcile, links.expire, calls.reconcile],
        prune=[prune],
        pending=[lambda person: links.waiting_for(person.id)],
    )
    return feature, calls, Pastes(store, keyring, links, calls.resume)
