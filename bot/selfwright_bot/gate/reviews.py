"""The card that shows the admins a server's new and changed tools. Until then, those ask."""

import json
import secrets

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.chat import Card, Tap
from selfwright_bot.domain.rules import MEANINGS, ListedTool
from selfwright_bot.domain.servers import is_isolated
from selfwright_bot.domain.text import one_line
from selfwright_bot.domain.tools import Caller
from selfwright_bot.gate.cards import close
from selfwright_bot.store.audit import ITSELF
from selfwright_bot.store.store import Store
from selfwright_bot.turns.tool_rules import ToolRules
from selfwright_workers.revision import Server

KIND = "tools"


class ToolReviews:
    def __init__(self, store: Store, outbox: Outbox, rules: ToolRules) -> None:
        self._store = store
        self._outbox = outbox
        self._rules = rules

    def notice(
        self, caller: Caller, server: Server, tools: list[ListedTool], definitions: list[Json]
    ) -> None:
        """A server has one open card at most, so one that keeps changing floods nobody."""
        agent = caller.agent
        unseen = [t for t in self._rules.unseen(agent.id, server, tools) if t.rule != "deny"]
        if not unseen or (agent.id, server.name) in self._store.seen_tools.open_cards().values():
            return
        is_private = server.login == "personal" or (
            caller.space.is_private and not is_isolated(server, team_mode=True)
        )
        by_name = {each["name"]: each for each in definitions}
        lines = [_described(tool, None if is_private else by_name[tool.called]) for tool in unseen]
        if is_private:
            lines.append("They were listed in private, so their descriptions are not shown.")
        card = Card(
            id=f"{KIND}:{secrets.token_hex(8)}",
            title=f"The MCP server {server.name} has new or changed tools",
            facts=(("Agent", agent.public_name),),
            details="\n".join(lines),
            status="Until an admin approves this card, each call of these tools needs its own "
            "approval. After that, the rules above apply. For others, ask the agent to set them.",
            open=True,
            buttons=("Approve",),
        )
        digests = [tool.digest for tool in unseen]
        with self._store.transaction(durable=True):
            self._store.seen_tools.put_on_card(agent.id, server.name, digests, card.id)
            self._outbox.show_card(card)
            self._store.audit.add(ITSELF, "tools changed", _subject(agent.id, server.name))

    def vet(self, tap: Tap) -> None:
        if tap.card not in self._store.seen_tools.open_cards():
            raise Refused("This card is closed.")
        if not tap.approve:
            raise Refused(
                "This card can't be rejected. While it is open, each call of these tools needs "
                "an approval. To block a tool, ask the agent to deny it."
            )

    def decide(self, tap: Tap) -> str:
        subject = _subject(*self._store.seen_tools.open_cards()[tap.card])
        shown = self._store.posts.card(tap.card)
        self._store.seen_tools.approve(tap.card)
        self._store.audit.add(str(tap.sender), "approved", subject, shown.details if shown else "")
        close(self._store, self._outbox, tap.card, f"Approved by {tap.sender.name}.")
        return "Approved."

    def reconcile(self) -> None:
        for card, (agent, server) in self._store.seen_tools.open_cards().items():
            is_gone = self._store.agents.get(agent).retired or not self._rules.server(agent, server)
            if is_gone or not self._store.posts.places(card):  # The next notice makes another.
                with self._store.transaction():
                    self._store.seen_tools.withdraw(card)
                    close(self._store, self._outbox, card, "The server was removed.")


def _subject(agent: str, server: str) -> str:
    return f"The tools of server {server} of {agent}"


def _described(tool: ListedTool, definition: Json | None) -> str:
    marked = ", marked read-only" if tool.read_only else ""
    lines = [f"{one_line(tool.name)}{marked}: {tool.rule} ({MEANINGS[tool.rule]})"]
    if definition:
        schema = json.dumps(definition["input_schema"].get("properties", {}), ensure_ascii=False)
        lines += [f"| {line}" for line in definition["description"].split("\n")]
        lines.append(f"  arguments: {schema}")
    return "\n".join(lines)
