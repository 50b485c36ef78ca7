"""Which logins there are, their tokens for the proxy, and their end."""

import asyncio
import importlib
import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.hosts import parse_host
from selfwright_bot.oauth.errors import LoginNeeded
from selfwright_bot.proxy.guard import Denied
from selfwright_bot.proxy.server import Proxy
from selfwright_bot.store.audit import ITSELF
from selfwright_bot.store.logins import Login
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_memory.folder import remove_tree
from selfwright_workers.revision import Host, Server

if TYPE_CHECKING:
    from selfwright_bot.oauth.client import OAuthClient

log = logging.getLogger(__name__)

NOT_LOGGED_IN = "This server needs a login, which /login starts"


def subject_of(login: Login) -> str:
    """For the audit log."""
    return f"{login.name} of {login.agent}, for {login.owner or 'the team'}"


class Keyring:
    def __init__(self, home: Path, store: Store, proxy: Proxy, vault: Vault) -> None:
        self._folder = home / "logins"
        self._store = store
        self._proxy = proxy
        self._vault = vault
        self._loaded = False
        self.refusals: dict[str, Refused] = {}  # By login: why the proxy last stopped a request.

    def servers(self, agent: str) -> dict[str, Server]:
        """Those that take a login."""
        found = self._store.agents.get(agent)
        if found.retired:
            return {}
        live = found.share_of(self._store.agents.live(agent).content)
        return {server.name: server for server in live.servers if server.login}

    def is_current(self, login: Login) -> bool:
        """Whether its server is still the one that it was made for."""
        live, old = self.servers(login.agent).get(login.name), login.server
        same = ("url", "login", "client_id")
        return live is not None and all(getattr(live, key) == getattr(old, key) for key in same)

    def find(self, agent: str, server: Server, person: str) -> Login | None:
        """The one that is used in that person's turns."""
        login = self._store.logins.find(agent, server.name, _owner(server, person))
        if login and not self.is_current(login):
            self.end(login, ITSELF)
            return None
        return login

    def find_or_add(self, agent: str, server: Server, person: str) -> Login:
        found = self.find(agent, server, person)
        return found or self._store.logins.add(agent, server, _owner(server, person))

    async def client(self, login: Login) -> "OAuthClient":
        if not self._loaded:
            await asyncio.to_thread(importlib.import_module, "selfwright_bot.oauth.client")
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._loaded = True
        from selfwright_bot.oauth.client import OAuthClient

        server, hosts = login.server, self._store.agents.live(login.agent).content.hosts
        if self.is_current(login):
            server = self.servers(login.agent)[login.name]
        own = Host(name=parse_host(server.url or "").name, private=server.private)
        secret = self._vault.fill(server.client_secret or "")
        # A login is made with POST, and the server says where that goes.
        writable = (host for host in hosts if not host.methods or "POST" in host.methods)
        connect = partial(self._proxy.connect, (own, *writable))
        return OAuthClient(self._folder / login.id, server, login.issuer, secret, connect)

    async def token(self, login: Login) -> str:
        client = await self.client(login)
        token = await client.token()
        if not self._vault.is_masked(login.id, token):
            self._vault.mask(login.id, f"{login.name} login", [token, *await client.held()])
        return token

    def note(self, login: Login, refusal: Refused) -> None:
        self.refusals[login.id] = refusal
        is_dead = isinstance(refusal, LoginNeeded) and not refusal.is_for_more
        if is_dead and self._store.logins.get(login.id) == login:  # Else it was made anew since.
            self._store.logins.set_dead(login.id)

    def end(self, login: Login, by: str) -> None:
        """Its use ends now. `revoke` does the rest."""
        with self._store.transaction():
            self._store.logins.end(login.id)
            if login.maker:
                self._store.audit.add(by, "login revoked", subject_of(login))

    async def revoke(self, login: Login) -> bool:
        """Deletes its tokens, and tells whether the provider has revoked them too."""
        revoked = False
        try:
            if (self._folder / login.id).exists():
                revoked = await (await self.client(login)).revoke()
        except Refused as refusal:
            log.warning("A login to %s was not revoked at its provider: %s", login.name, refusal)
        await asyncio.to_thread(remove_tree, self._folder / login.id)
        self._store.logins.remove(login.id)
        self.refusals.pop(login.id, None)
        return revoked

    async def remove_strays(self) -> None:
        """Tokens that the store does not know of, as after a restore."""
        folders = await asyncio.to_thread(lambda: list(self._folder.glob("*")))
        known = set(self._store.logins.ids())
        for folder in folders:
            if folder.name not in known:
                await asyncio.to_thread(remove_tree, folder)


@dataclass(frozen=True)
class LoginBearer:
    """What the proxy asks for each request, so that a login's end takes effect at once."""

    keyring: Keyring
    agent: str
    server: Server
    person: str

    async def token(self) -> str:
        login = self._login()
        try:
            return await self.keyring.token(login)
        except Refused as refusal:
            self.keyring.note(login, refusal)
            raise Denied(403, NOT_LOGGED_IN) from None

    async def recover(self, token: str, status: int, challenge: str) -> bool:
        login = self._login()
        try:
            return await (await self.keyring.client(login)).recover(token, status, challenge)
        except Refused as refusal:
            self.keyring.note(login, refusal)
            raise Denied(403, NOT_LOGGED_IN) from None

    def _login(self) -> Login:
        login = self.keyring.find(self.agent, self.server, self.person)
        # A container of an earlier revision may still run, with the server's earlier URL.
        if not (login and login.works and login.server.url == self.server.url):
            raise Denied(403, NOT_LOGGED_IN)
        return login


def _owner(server: Server, person: str) -> str:
    return person if server.login == "personal" else ""
