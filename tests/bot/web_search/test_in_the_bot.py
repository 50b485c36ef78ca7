"""`web_search`, through the real command."""

import json

from tests.standins.model import call, searched
from tests.standins.search import PAGE, SearchStandIn


def search(model, chat, query):
    """Returns the tool's result."""
    model.on(wish := f"wish {len(model.requests)}.", call("web_search", query=query), "Done.")
    chat.say(wish)
    return json.loads(model.requests[-1].results[0])


def test_claude_searches_with_no_further_key_and_sees_only_the_query(selfwright, model):
    page = {"url": PAGE, "title": "Tides", "page_age": "May 1, 2026"}
    model.on("tides in Brest", [*searched([page]), "High at six."])
    model.on("busy day", [*searched("too_many_requests"), "From memory: noon."])
    model.on("lazy day", "From memory: noon.")
    chat = selfwright.chat()
    assert search(model, chat, "tides in Brest") == {
        "summary": "High at six.",
        "sources": [{"title": "Tides", "url": PAGE, "date": "May 1, 2026"}],
    }
    assert model.requests[-2].history == "tides in Brest"
    assert "encrypted" not in json.dumps(model.requests[-1].body)
    assert "(too many requests)" in search(model, chat, "busy day")["error"]
    assert "made none" in search(model, chat, "lazy day")["error"]
    for query in " ", "a" * 401, "a " * 51:
        assert "Give 1 to 50 words" in search(model, chat, query)["error"]

    model.on("many", [*searched([page]) * 400, "Much."])
    model.on("spend it", call("web_search", query="many"), "Spent.")
    chat.say("/usage cap 3")
    assert "budget of $3.00 is used up" in chat.say("spend it")
    assert not model.refusals


def test_when_hosts_need_approval_so_does_the_search(selfwright, model):
    with SearchStandIn() as site:
        chat = selfwright.chat(SELFWRIGHT_SEARCH=f"searxng:{site.url}", SELFWRIGHT_NETWORK="ask")
        host = site.url.removeprefix("http://")
        assert f"Queries go to {host}" in search(model, chat, "secret plans")["error"]
        model.on("ask for it", call("allow_host", host=host, methods=["GET"]), "Asked.")
        chat.say("ask for it")
        assert "Live" in chat.say("/approve")
        sources = search(model, chat, "secret tides")["sources"]
        assert len(sources) == 10
        assert sources[0] == {"title": "Tides", "url": PAGE, "excerpt": "High at 6 & 18"}
        chat.say("/undo")
        assert "approval" in search(model, chat, "more plans")["error"]
        assert site.queries == ["secret tides"]
    assert "secret" not in (selfwright.home / "logs/bot.log").read_text()
