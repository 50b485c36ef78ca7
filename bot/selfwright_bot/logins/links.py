"""Gives someone the link that makes a login, in private."""

import asyncio
import hashlib
import time
from collections import defaultdict
from dataclasses import replace
from urllib.parse import urlsplit

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.access import DIRECT, Access
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.chat import Message, Notice, Place, Reply
from selfwright_bot.oauth.keyring import Keyring
from selfwright_bot.store.logins import LinkState, Login, LoginLink
from selfwright_bot.store.store import Store

LINK_MINUTES = 30  # The SDK's own limit.
_MOST_UNUSED = 3  # Of the links that are kept, which is for a day.


def link_id(state: str) -> str:
    return hashlib.sha256(state.encode(errors="replace")).hexdigest()[:32]


def private_place(message: Message) -> Place:
    """Where its sender alone reads."""
    direct = Place(message.place.platform, DIRECT + message.sender.id)
    return message.place if message.private else direct


class Links:
    def __init__(self, store: Store, keyring: Keyring, access: Access, outbox: Outbox) -> None:
        self._store = store
        self._keyring = keyring
        self._access = access
        self._outbox = outbox
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def may_make(self, login: Login, person: str) -> bool:
        """The team's is for an admin to make, or whoever asked for the server."""
        if login.owner or self._access.is_admin(person):
            return login.owner in ("", person)
        changes = self._store.changes
        last = changes.went_live(login.agent, touching=[login.server.key])[:1]
        askers = (asker for change in changes.read(last) for asker in change.askers)
        return any(each.cause.sender.id == person for each in askers)

    async def ask(self, login: Login, cause: Message, challenge: dict[str, str]) -> str:
        """For a job that needs it. Returns what the model is to know."""
        name, person = login.name, cause.sender.id
        if not self.may_make(login, person):
            self._outbox.tell_admins(
                f"The server {name} waits for the team's login. Send /login {name} to make it."
                if not self._store.agents.get(login.agent).audience
                else "A private agent's server waits for a login from whoever asked for it.",
                once=f"login-wanted:{login.id}:{time.time() // 86400}",
            )
            return (
                f"{name} needs the team's login, which only an admin or whoever asked for the "
                "server may make. The admins have been told."
            )
        async with self._asking[person]:  # Calls side by side make one link.
            sent = [each for each in self._store.logins.links_of(person) if each.login == login.id]
            if not any(each.state == "open" for each in sent):
                if sum(each.state == "closed" for each in sent) >= _MOST_UNUSED:
                    return (
                        f"{name} needs a login, and their last {_MOST_UNUSED} links went unused. "
                        f"They get another by sending /login {name}."
                    )
                await self.send(login, cause, challenge)
        return (
            f"{name} needs a login. They have a link in their direct messages, which says what to "
            f"do; you never see it. If it did not arrive, they can send /login {name} there."
        )

    async def send(self, login: Login, cause: Message, challenge: dict[str, str]) -> None:
        logins, person = self._store.logins, cause.sender.id
        if login.server.client_id and not login.issuer:
            # The first one found stays, or the server could send the client's secret elsewhere.
            issuer = logins.issuer(login.agent, login.name)
            issuer = issuer or await (await self._keyring.client(login)).issuer()
            logins.set_issuer(login.id, issuer)
            login = replace(login, issuer=issuer)
        url, state = await (await self._keyring.client(login)).link(person, challenge)
        with self._store.transaction(durable=True):
            if not logins.get(login.id):
                raise Refused(f"The server {login.name} was changed just now. Try again.")
            for old in logins.links_of(person):
                if (old.login, old.state) == (login.id, "open"):
                    self.close(old, "closed", "A newer link has replaced this one.")
            link, place = logins.add_link(link_id(state), login.id, cause), private_place(cause)
            self._outbox.put(f"login:{link.id}", place, Notice(_steps(login, url, challenge)))
            # A notice has no links that can be tapped.
            self._outbox.put(f"login-link:{link.id}", place, Reply(f"<{url}>"))

    def close(self, link: LoginLink, state: LinkState, text: str) -> None:
        self._store.logins.set_link_state(link.id, state)
        self._outbox.remove(f"login-link:{link.id}")
        for place in self._store.posts.places(key := f"login:{link.id}"):
            self._outbox.put(key, place, Notice(text))

    def expire(self) -> None:
        for link in self._store.logins.stale_links(time.time() - LINK_MINUTES * 60):
            login = self._store.logins.get(link.login)
            again = f" /login {login.name} gives you a new one." if login else ""
            with self._store.transaction():
                self.close(link, "closed", f"This login link has expired.{again}")

    def waiting_for(self, person: str) -> list[str]:
        """A line for each link that they have not used yet."""
        links = [each for each in self._store.logins.links_of(person) if each.state == "open"]
        return [
            f"Logging in to {login.name}: the link is in your direct messages."
            for login in filter(None, (self._store.logins.get(each.login) for each in links))
        ]


def _steps(login: Login, url: str, challenge: dict[str, str]) -> str:
    whose = (
        "The login is yours: it is used only for your own messages and schedules."
        if login.owner
        else "The login is the team's: everyone who talks to this agent will act as that account."
    )
    more = challenge.get("error") == "insufficient_scope"
    return (
        f"{login.name} needs {'a new login, with more rights' if more else 'a login'}. {whose}\n"
        f"1. Open the link below, which leads to {urlsplit(url).netloc}, and allow access.\n"
        "2. Your browser ends on a page that does not load. That is as it should be.\n"
        "3. Copy that page's whole address, and paste it here. The model never sees it.\n"
        f"The link works for {LINK_MINUTES} minutes. Don't pass it on."
    )
