"""Ends the logins that must no longer be used, and has them revoked."""

from selfwright_bot.base.pace import Pace
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.access import Access
from selfwright_bot.containers.shares import server_space
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.events import AudienceForgotten
from selfwright_bot.oauth.keyring import Keyring
from selfwright_bot.store.audit import ITSELF
from selfwright_bot.store.logins import Login
from selfwright_bot.store.store import Store


class Endings:
    def __init__(
        self, store: Store, keyring: Keyring, access: Access, supervisor: Supervisor, tasks: Tasks
    ) -> None:
        self._store = store
        self._keyring = keyring
        self._access = access
        self._supervisor = supervisor
        self._tasks = tasks
        self._checked: object = None
        self._revoking: set[str] = set()

    async def end(self, login: Login, by: str) -> bool:
        """Whether the provider has revoked it too."""
        self._keyring.end(login, by)
        self._revoking.add(login.id)
        try:
            space = server_space(login.agent, login.server, login.owner or "")
            await self._supervisor.put_to_sleep([space], "its login was revoked")
            return await self._keyring.revoke(login)
        finally:
            self._revoking.discard(login.id)

    def forgotten(self, event: AudienceForgotten) -> None:
        for login in self._store.logins.all():
            if event.audience in (login.owner, login.maker and login.maker.sender.id):
                self._keyring.end(login, ITSELF)
        self._store.logins.forget(event.audience)

    def reconcile(self) -> None:
        if not (ids := self._store.logins.ids()):
            return
        revisions = [(agent.id, agent.revision) for agent in self._store.agents.all()]
        # With the logins too: someone may be let in, log in and be removed between two rounds.
        facts = (ids, revisions, self._access.admins(), self._access.users())
        if facts != self._checked:
            self._checked = facts
            self._tasks.ensure("logins checked", self._check)
        if not self._tasks.is_running("logins revoked"):
            self._tasks.ensure("logins revoked", self._revoke_ended)

    async def _check(self) -> None:
        pace = Pace()
        for id in self._store.logins.ids():
            await pace.rest()
            if not (login := self._store.logins.get(id)):
                continue
            is_allowed = not login.maker or self._access.may_talk(login.maker)
            if not (is_allowed and self._keyring.is_current(login)):
                self._keyring.end(login, ITSELF)
        self._tasks.ensure("logins revoked", self._revoke_ended)

    async def _revoke_ended(self) -> None:
        for login in self._store.logins.ended():
            if login.id not in self._revoking:
                await self._keyring.revoke(login)
