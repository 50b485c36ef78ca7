"""Takes the address that someone pastes back, makes the login, and lets the jobs go on."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from urllib.parse import parse_qs

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.logins import address_in, has_other_words, mentions_login, without_logins
from selfwright_bot.logins.links import LINK_MINUTES, Links, link_id
from selfwright_bot.oauth.keyring import Keyring, subject_of
from selfwright_bot.store.logins import Login, LoginLink
from selfwright_bot.store.store import Store

_STAND_IN = re.compile(r"\[login address (\w{16})( and more)?\]")
_MOST_HELD = 200
_LONGEST = 20_000
_LEFT_OUT = "I passed none of that message to the agent, so send the rest again if it was for it."
_IN_PUBLIC = "Others can read it here: delete it, and use our direct messages for logins."


class Pastes:
    def __init__(
        self, store: Store, keyring: Keyring, links: Links, made: Callable[[Login], None]
    ) -> None:
        self._store = store
        self._keyring = keyring
        self._links = links
        self._made = made
        self._held: dict[str, str] = {}  # Only in memory, and only for a moment.
        self._finishing: dict[str, asyncio.Event] = {}

    def taken_out(self, message: Message) -> Message:
        """The message as it may be stored. None of one with an address is, since that may wrap."""
        message = replace(message, quote=without_logins(message.quote))
        if not mentions_login(message.text):
            return message
        mark = hashlib.sha256(message.text.encode(errors="replace")).hexdigest()[:16]
        self._held[mark] = address_in(message.text)[:_LONGEST]
        if len(self._held) > _MOST_HELD:
            del self._held[next(iter(self._held))]
        more = " and more" * (has_other_words(message.text) or bool(message.attachments))
        return replace(message, text=f"[login address {mark}{more}]", quote="", attachments=())

    def answer(self, message: Message) -> Awaitable[str] | None:
        """None unless an address was taken out of it."""
        found = _STAND_IN.fullmatch(message.text)
        return self._answer(message, found[1], bool(found[2])) if found else None

    async def _answer(self, message: Message, mark: str, had_more: bool) -> str:
        try:
            said = await self._use(message, self._held.get(mark))
        except Refused as refusal:
            said = str(refusal)
        return " ".join([said, *[_IN_PUBLIC] * (not message.private), *[_LEFT_OUT] * had_more])

    async def _use(self, message: Message, address: str | None) -> str:
        if address is None:
            raise Refused(
                "I was restarted just then, and never store that address. Paste it again."
            )
        if not address:
            raise Refused(
                "That is the link itself. Open it, allow access, and paste the address of the page "
                "that you end on."
            )
        id = link_id(parse_qs(address.partition("?")[2]).get("state", [""])[0])
        while busy := self._finishing.get(id):
            await busy.wait()
        link = self._open_link(id, message)
        self._finishing[id] = done = asyncio.Event()
        try:
            return await self._finish(link, message, address)
        finally:
            del self._finishing[id]
            done.set()

    def _open_link(self, id: str, message: Message) -> LoginLink:
        if not (link := self._store.logins.link(id)):
            raise Refused(
                "That address is cut short, or its link is long gone. Paste the whole address, or "
                "start again with /login."
            )
        if link.person != message.sender.id:
            raise Refused(
                "That address comes from someone else's link, so I did nothing with it. /login "
                "gives you a link of your own."
            )
        if link.state == "used":
            raise Refused("You have used that address already, and there is nothing more to do.")
        if link.state == "closed":
            raise Refused(
                f"That link is no longer open. Only your newest works, for {LINK_MINUTES} minutes. "
                "/login gives you another."
            )
        return link

    async def _finish(self, link: LoginLink, message: Message, address: str) -> str:
        store, login = self._store, self._store.logins.get(link.login)
        if not (login and self._links.may_make(login, link.person)):
            raise Refused("That login is no longer yours to make. /login shows those that are.")
        name = login.name if message.private else "NAME"
        try:
            await (await self._keyring.client(login)).finish(link.person, address)
        except Refused as refusal:
            with store.transaction():
                self._links.close(link, "closed", f"The login to {login.name} did not work.")
            why = f" {refusal}" * message.private
            raise Refused(f"You are not logged in.{why} /login {name} starts again.") from None
        with store.transaction(durable=True):
            if not store.logins.get(login.id):
                raise Refused("That login was ended just now. /login shows what there is.")
            store.logins.set_made(login.id, link.cause)
            store.audit.add(str(message.sender), "logged in", subject_of(login))
            self._links.close(link, "used", f"You have used this link to log in to {login.name}.")
            self._keyring.refusals.pop(login.id, None)
            self._made(login)
        return f"You are logged in to {name}." if message.private else "You are logged in."
