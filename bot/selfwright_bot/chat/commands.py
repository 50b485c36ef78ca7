"""Commands: answered by the bot itself, with no model call, and also while the agent is broken."""

import re
from collections.abc import Awaitable, Iterable

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.feature import Command, Invocation

_COMMAND = re.compile(r"([/!])([a-z]+)(?:\s+(.*))?", re.I | re.S | re.A)
_ON_THE_CARD = "Answer on the card itself: it has Approve and Reject, and takes a reason."


def number(word: str, usage: str) -> int:
    if not re.fullmatch(r"#?[0-9]{1,15}", word):
        raise Refused(usage)
    return int(word.removeprefix("#"))


async def _awaited(answer: Awaitable[str]) -> str:
    try:
        return await answer
    except Refused as refusal:
        return str(refusal)


class Commands:
    def __init__(self, commands: Iterable[Command]) -> None:
        own = (
            Command("help", "This list", self._help),
            Command("start", "", self._help),
            Command("approve", "", lambda call: _ON_THE_CARD),
            Command("reject", "", lambda call: _ON_THE_CARD),
        )
        self._commands = {command.name: command for command in (*commands, *own)}
        self.menu = {
            name: command.help + " (admins)" * command.admins_only
            for name, command in self._commands.items()
            if command.help
        }
        self.for_admins = {name for name in self.menu if self._commands[name].admins_only}

    def parse(self, text: str) -> tuple[str, str] | None:
        """The command's name and the rest. "/etc/hosts is…" and "!important" are ordinary text."""
        match = _COMMAND.fullmatch(text.strip())
        if not match or (match[1] == "!" and match[2].lower() not in {*self.menu, "reject"}):
            return None
        return match[2].lower(), match[3] or ""

    def run(self, name: str, invocation: Invocation) -> str | Awaitable[str]:
        if not (command := self._commands.get(name)):
            return f"There is no command /{name}. /help lists them."
        if command.admins_only and not invocation.by_admin:
            return f"Only an admin can use /{name}."
        try:
            answer = command.run(invocation)
        except Refused as refusal:
            return str(refusal)
        return answer if isinstance(answer, str) else _awaited(answer)

    def _help(self, invocation: Invocation) -> str:
        lines = ["Just write to me. You can also use these commands:"]
        lines += [f"/{name}  {text}" for name, text in self.menu.items()]
        if invocation.message.place.platform == "terminal":
            lines.append("/approve, /reject [reason]  Answer the newest card")
        return "\n".join(lines)
