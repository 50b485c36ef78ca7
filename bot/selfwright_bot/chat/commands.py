"""Commands: answered by the bot itself, with no model call, and also while the agent is broken."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from selfwright_bot.chat.access import Access
from selfwright_bot.chat.events import Message
from selfwright_bot.errors import Refused
from selfwright_bot.store.conversations import Conversation

# The menu. Adapters are given it before there is a bot to run the commands.
HELP = {
    "status": "How the agent is, and what is under way",
    "stop": "Stop the current turn",
    "new": "Start this conversation afresh",
    "install": "Ask for packages: /install apt|npm|pip NAME...",
    "changes": "Who asked for what, and who approved",
    "undo": "Take back the last change, or change N (admins)",
    "memory": "Recent edits to memory: /memory [N | restore N]",
    "schedules": "What runs later: /schedules [pause|resume|cancel N]",
    "usage": "Tokens and cost. Admins raise the cap with /usage cap DOLLARS",
    "agents": "The agents: /agents [retire NAME]",
    "bind": "Have an agent answer a chat: /bind NAME [ID] (admins)",
    "users": "Who may talk: /users [add|remove ID|here] (admins)",
    "admins": "Who may approve: /admins [add|remove ID] (admins)",
    "help": "This list",
}
_FOR_ADMINS = {"undo", "bind", "users", "admins"}
_COMMAND = re.compile(r"([/!])([a-z]+)(?:\s+(.*))?", re.I | re.S | re.A)


@dataclass(frozen=True)
class Invocation:
    message: Message
    conversation: Conversation
    words: list[str]


Handler = Callable[[Invocation], str]


def parse(text: str) -> tuple[str, str] | None:
    """The command's name and the rest. "/etc/hosts is…" and "!important" are ordinary text."""
    match = _COMMAND.fullmatch(text.strip())
    if not match or (match[1] == "!" and match[2].lower() not in {*HELP, "reject"}):
        return None
    return match[2].lower(), match[3] or ""


def number(word: str, usage: str) -> int:
    if not re.fullmatch(r"#?[0-9]{1,15}", word):
        raise Refused(usage)
    return int(word.removeprefix("#"))


class Commands:
    def __init__(self, access: Access) -> None:
        self.handlers: dict[str, Handler] = {"help": _help, "start": _help}
        self._access = access

    def run(self, name: str, invocation: Invocation) -> str:
        if name in ("approve", "reject"):
            return "Answer on the card itself: it has Approve and Reject, and takes a reason."
        if name not in self.handlers:
            return f"There is no command /{name}. /help lists them."
        if name in _FOR_ADMINS and not self._access.is_admin(invocation.message.sender.id):
            return f"Only an admin can use /{name}."
        try:
            return self.handlers[name](invocation)
        except Refused as refusal:
            return str(refusal)


def _help(invocation: Invocation) -> str:
    lines = ["Just write to me. These commands need no model:"]
    lines += [f"/{name}  {text}" for name, text in HELP.items()]
    if invocation.message.place.platform == "terminal":
        lines.append("/approve, /reject [reason]  Answer the newest card")
    return "\n".join(lines)
