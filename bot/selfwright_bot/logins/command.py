"""/login: lists logins, starts one, and revokes one."""

from datetime import UTC, datetime

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.feature import Invocation
from selfwright_bot.logins.endings import Endings
from selfwright_bot.logins.links import Links, private_place
from selfwright_bot.oauth.errors import LoginNeeded
from selfwright_bot.oauth.keyring import Keyring
from selfwright_bot.store.logins import Login
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Server

_USAGE = "/login NAME logs in to a server, and /login revoke NAME ends that login."


class LoginCommand:
    def __init__(
        self, store: Store, keyring: Keyring, links: Links, endings: Endings, outbox: Outbox
    ) -> None:
        self._store = store
        self._keyring = keyring
        self._links = links
        self._endings = endings
        self._outbox = outbox

    async def run(self, call: Invocation) -> str:
        servers = self._servers(call)
        if not servers:
            return "No server here takes a login. Ask me to connect one that does."
        match [word.lower() for word in call.words]:
            case []:
                lines = [self._line(name, *each, call) for name, each in servers.items()]
                return self._in_private(call, "\n".join([*lines, _USAGE]))
            case ["revoke", name] if name in servers:
                return await self._revoke(*servers[name], call)
            case [name] if name in servers:
                return await self._start(*servers[name], call)
        return f"{_USAGE} The servers are: {', '.join(servers)}."

    def _servers(self, call: Invocation) -> dict[str, tuple[str, Server]]:
        """Those of every agent that is known here. A name that is taken becomes AGENT/NAME."""
        own = call.conversation.agent
        known = self._store.agents.known_to(call.conversation.space().audience)
        found: dict[str, tuple[str, Server]] = {}
        for agent in dict.fromkeys([own, *(each.id for each in known)]):
            for name, server in self._keyring.servers(agent).items():
                found[f"{agent}/{name}" if name in found else name] = (agent, server)
        return found

    def _line(self, name: str, agent: str, server: Server, call: Invocation) -> str:
        login = self._keyring.find(agent, server, call.message.sender.id)
        whose = "yours" if server.login == "personal" else "the team's"
        if not (login and login.maker):
            return f"{name} ({whose}): not logged in"
        by = "" if login.owner else f" by {login.maker.sender.name}"
        day = f"{datetime.fromtimestamp(login.at, UTC):%Y-%m-%d}"
        dead = "" if login.works else ", but the server no longer accepts it"
        return f"{name} ({whose}): logged in{by} on {day}{dead}"

    def _in_private(self, call: Invocation, text: str) -> str:
        if call.message.private:
            return text
        self._outbox.answer(private_place(call.message), text)
        return "I have sent you the list in our direct messages."

    async def _start(self, agent: str, server: Server, call: Invocation) -> str:
        login = self._keyring.find_or_add(agent, server, call.message.sender.id)
        self._require_say(login, call, "make")
        needed = self._keyring.refusals.get(login.id)
        try:
            challenge = needed.challenge if isinstance(needed, LoginNeeded) else {}
            await self._links.send(login, call.message, challenge)
        except Refused as refusal:
            return f"The login to {server.name} can't be started. {refusal}"
        return "" if call.message.private else "I have sent you a link in our direct messages."

    async def _revoke(self, agent: str, server: Server, call: Invocation) -> str:
        login = self._keyring.find(agent, server, call.message.sender.id)
        if not (login and login.maker):
            return f"There is no login to {server.name} for you to revoke."
        if login.maker.sender.id != call.message.sender.id:
            self._require_say(login, call, "revoke")
        if await self._endings.end(login, str(call.message.sender)):
            return f"The login to {server.name} is revoked, here and at its provider."
        return (
            f"The login to {server.name} is deleted here. Its provider did not revoke it, so "
            "remove Selfwright from the connected apps of that account too."
        )

    def _require_say(self, login: Login, call: Invocation, verb: str) -> None:
        if not self._links.may_make(login, call.message.sender.id):
            raise Refused(
                f"The login to {login.name} is the team's. Only an admin, or whoever asked for "
                f"the server, may {verb} it."
            )
