"""What the model meets of logins: the tool that starts one, and calls that wait for one."""

from collections.abc import Awaitable, Callable
from typing import Any

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.base.types import Json
from selfwright_bot.containers.frames import ToolResult
from selfwright_bot.containers.shares import server_of, server_space
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.tools import EVERY_ROLE, Arguments, BotTool, Caller
from selfwright_bot.logins.links import Links
from selfwright_bot.oauth.errors import LoginNeeded
from selfwright_bot.oauth.keyring import NOT_LOGGED_IN, Keyring
from selfwright_bot.store.logins import Login
from selfwright_bot.store.store import Store
from selfwright_workers.jobs import JobFailed

_THEN = "Say so, and end your turn. You get a message once it is made."

PostNote = Callable[[int, Message, str], None]  # Hands a conversation a note on that message.


class _ServerName(Arguments):
    server: str


class LoginCalls:
    def __init__(
        self,
        store: Store,
        keyring: Keyring,
        links: Links,
        supervisor: Supervisor,
        post: PostNote,
        tasks: Tasks,
    ) -> None:
        self._store = store
        self._keyring = keyring
        self._links = links
        self._supervisor = supervisor
        self._post = post
        self._tasks = tasks

    def tools(self, caller: Caller) -> list[BotTool[Any]]:
        """Offered only while a server's tools are unknown. Then calling one asks for the login."""
        agent, person = caller.agent.id, caller.cause.sender.id
        if not (servers := self._keyring.servers(agent)):
            return []
        known = self._supervisor.shares.last_listed
        names = sorted(name for name in servers if not known(agent, name, person))
        description = (
            f"These MCP servers list their tools only after a login: {', '.join(names)}. "
            "This sends the person a link for one, in private."
        )
        return [BotTool("log_in", description, _ServerName, self._log_in, EVERY_ROLE, bool(names))]

    async def _log_in(self, caller: Caller, given: _ServerName) -> Json:
        name, servers = given.server, self._keyring.servers(caller.agent.id)
        if name not in servers:
            raise Refused(f"Name a server that takes a login: {', '.join(servers) or 'none'}.")
        login = self._keyring.find_or_add(caller.agent.id, servers[name], caller.cause.sender.id)
        if not login.works:
            return {"next": await self._ask(login, caller, LoginNeeded())}
        await self._tasks.wait(("login", login.id))
        outcome = await self._connect(login)
        if isinstance(needed := self._keyring.refusals.get(login.id), LoginNeeded):
            outcome = await self._ask(login, caller, needed)
        return {"next": outcome}

    async def require(self, tool: str, caller: Caller) -> Login | None:
        """The login that a call would use. Without it, this asks for it and raises `Refused`."""
        name = server_of(tool)
        if not (name and (server := self._keyring.servers(caller.agent.id).get(name))):
            return None
        login = self._keyring.find_or_add(caller.agent.id, server, caller.cause.sender.id)
        if not login.works:
            raise Refused(f"Nothing was done. {await self._ask(login, caller, LoginNeeded())}")
        return login

    async def run(
        self, tool: str, caller: Caller, call: Callable[[], Awaitable[ToolResult]]
    ) -> ToolResult:
        """Makes the call. If it lacks a login, the result says so in plain words."""
        try:
            if not (login := await self.require(tool, caller)):
                return await call()
            await self._tasks.wait(("login", login.id))
            result = await call()
            refusal = self._keyring.refusals.get(login.id)
            if not (refusal and result.is_error and NOT_LOGGED_IN in result.text):
                return result
            if isinstance(refusal, LoginNeeded):
                raise Refused(f"Nothing was done. {await self._ask(login, caller, refusal)}")
            raise Refused(f"Nothing was done, since {login.name} can't use its login. {refusal}")
        except Refused as refused:
            return ToolResult.of(str(refused), is_error=True)

    def resume(self, login: Login) -> None:
        """Once a login is made: list the server's tools, and then let the jobs go on."""

        async def work() -> None:
            outcome = await self._connect(login)
            with self._store.transaction():
                for conversation, cause in self._store.logins.take_waits(login.id):
                    self._post(conversation, cause, outcome)

        self._tasks.ensure(("login", login.id), work)

    def reconcile(self) -> None:
        for login in self._store.logins.made_while_awaited():
            if not self._tasks.is_running(("login", login.id)):
                self.resume(login)

    async def _ask(self, login: Login, caller: Caller, needed: LoginNeeded) -> str:
        try:
            said = await self._links.ask(login, caller.cause, needed.challenge)
        except Refused as refusal:
            raise Refused(f"The login to {login.name} can't be started. {refusal}") from None
        self._store.logins.add_wait(login.id, caller.conversation.id, caller.cause)
        return f"{said} {_THEN}"

    async def _connect(self, login: Login) -> str:
        """In a new container, since a session may belong to the account that was there before."""
        name = login.name
        space = server_space(login.agent, login.server, login.owner or "")
        await self._supervisor.put_to_sleep([space], "someone has logged in anew")
        self._keyring.refusals.pop(login.id, None)
        try:
            with self._supervisor.needed(space, lambda line: None):
                async with self._supervisor.link(space, name) as link:
                    state = next(iter(await link.started([name])), None)
        except JobFailed as failure:
            return f"The login to {name} is made, but the server can't start. {failure.summary}"
        if state and state.status == "connected":
            return f"The login to {name} is made, and you have its tools. Go on with the job."
        why = self._keyring.refusals.get(login.id) or (state and state.error) or ""
        return f"The login to {name} is made, but the server does not list its tools. {why}"
