"""The tool `web_search`, within the budget and the network's rules."""

from urllib.parse import urlsplit

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.domain.feature import Feature
from selfwright_bot.domain.hosts import Endpoint
from selfwright_bot.domain.tools import Arguments, BotTool, Caller
from selfwright_bot.domain.usage import Usage
from selfwright_bot.store.store import Store
from selfwright_bot.turns.budget import Budget, OverBudget
from selfwright_bot.web_search.engines import MOST_SOURCES, Engine, Source

# Brave's limits, which are the lowest.
LONGEST_QUERY = 400
MOST_WORDS = 50
_LONGEST_FIELD = 2000


class WebQuery(Arguments):
    query: str


def web_search_feature(
    store: Store, budget: Budget, engine: Engine | None, *, approved_hosts_only: bool
) -> Feature:
    if not engine:
        return Feature()

    def require_approval(caller: Caller) -> None:
        """A query can carry off what the agent has read, and passes no proxy."""
        endpoint = Endpoint.of(urlsplit(engine.url))
        hosts = store.agents.live(caller.agent.id).content.hosts
        if not any(endpoint.is_named_by(host.name) for host in hosts):
            raise Refused(
                f"Nothing was searched. Queries go to {endpoint}, which needs an admin's approval "
                'here. Ask for it with allow_host, and methods ["GET"].'
            )

    async def web_search(caller: Caller, given: WebQuery) -> Json:
        query, person = given.query.strip(), caller.cause.sender
        if not query or len(query) > LONGEST_QUERY or len(query.split()) > MOST_WORDS:
            raise Refused(f"Give 1 to {MOST_WORDS} words, of at most {LONGEST_QUERY} characters.")
        if approved_hosts_only:
            require_approval(caller)
        try:
            budget.require_room(person)
        except OverBudget:
            raise Refused("Nothing was searched, since today's budget was used up.") from None

        def charge(model: str, usage: Usage) -> None:
            budget.charge(model, caller.agent.id, person, usage)

        found = await engine.search(query, person.id, charge)
        sources = {"sources": [_shown(source) for source in found.sources[:MOST_SOURCES]]}
        return {"summary": found.summary, **sources} if found.summary else sources

    description = "Search the web. Give the URLs of the sources that you use."
    return Feature(tools=[BotTool("web_search", description, WebQuery, web_search)])


def _shown(source: Source) -> Json:
    return {name: text[:_LONGEST_FIELD] for name, text in source.model_dump().items() if text}
