import shutil
from pathlib import Path
from types import SimpleNamespace

import certifi
import pytest
from aiohttp import web
from pydantic import ValidationError

from selfwright_bot.base.errors import CannotStart, Refused
from selfwright_bot.base.settings import Settings
from selfwright_bot.model.models import Models
from selfwright_bot.web_search.engines import engine_of
from tests.standins.search import PAGE, SearchStandIn


@pytest.fixture
def site():
    with SearchStandIn() as stand_in:
        yield stand_in


async def search(site, kind, query="tides", key=SearchStandIn.key):
    """The sources, and the fees."""
    fees = []
    engine = engine_of(Settings(search=f"{kind}{site.url}/", brave_api_key=key), None)
    found = await engine.search(query, "", lambda model, usage: fees.append(usage.fee))
    return found.sources, fees


@pytest.mark.parametrize(("kind", "paid"), [("", []), ("searxng:", []), ("brave:", [0.005])])
async def test_a_query_arrives_as_text_and_the_pages_come_back_plain(site, kind, paid):
    query = "marée &format=html #1 50%\r\nHost: x"
    (first, *_), fees = await search(site, kind, query)
    assert (first.url, first.title, first.excerpt) == (PAGE, "Tides", "High at 6 & 18")
    assert (site.queries, fees) == ([query], paid)


async def test_a_query_gives_searxng_no_command(site):
    await search(site, "searxng:", "!!g tides :fr <850 now! a:b")
    assert site.queries == ["g tides fr 850 now! a:b"]


async def test_brave_leaves_out_the_list_when_it_finds_nothing(site):
    site.next_answer = web.json_response({"type": "search"})
    assert await search(site, "brave:") == ([], [0.005])


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ({"status": 403}, "json in search.formats"),
        ({"status": 429}, "Try again later"),
        ({"status": 302, "headers": {"Location": "/search?q=again"}}, "HTTP 302"),
        ({"text": "<html>Log in"}, "makes no sense"),
        ({"text": '{"results": [{"url": 1}]}'}, "makes no sense"),
        ({"text": " " * 1_000_001}, "over 1,000,000 bytes"),
        ({"text": '{"results": [], "unresponsive_engines": [["a", "CAPTCHA"]]}'}, "not answer"),
    ],
)
async def test_a_failure_is_one_sentence(site, answer, said):
    site.next_answer = web.Response(**answer)
    with pytest.raises(Refused, match=said):
        await search(site, "searxng:")


@pytest.mark.parametrize("key", ["wrong", "pasted\nbadly", "clé"])
async def test_a_wrong_key_names_its_setting(site, key):
    with pytest.raises(Refused, match="BRAVE_API_KEY") as refusal:
        await search(site, "brave:", key=key)
    assert key not in str(refusal.value)


@pytest.mark.parametrize(
    ("setting", "names", "searcher"),
    [
        (None, ["claude-sonnet-5-5"], "claude-sonnet-5-5"),
        ("off", ["claude-sonnet-5-5"], None),
        (None, ["local-model"], None),
        (None, ["bedrock:anthropic.claude-sonnet-5-5"], None),
        (None, ["openai:gpt-5", "claude-haiku-5-5"], None),
        ("anthropic", ["openai:gpt-5", "claude-haiku-5-5"], "claude-haiku-5-5"),
    ],
)
def test_which_model_searches(setting, names, searcher):
    models = Models([SimpleNamespace(name=name) for name in names])
    engine = engine_of(Settings(search=setting), models)
    assert (engine and engine.model.name) == searcher


def test_a_setting_that_cannot_work_stops_the_start():
    models = Models([SimpleNamespace(name="openai:gpt-5")])
    for setting, fix in ("brave", "BRAVE_API_KEY"), ("anthropic", "SELFWRIGHT_MODELS"):
        with pytest.raises(CannotStart, match=fix):
            engine_of(Settings(search=setting, brave_api_key=None), models)
    for setting in "google", "searxng", "searxng:localhost", "brave:key", "http://a:b":
        with pytest.raises(ValidationError):
            Settings(search=setting)


async def test_a_result_that_is_no_page_does_not_cost_the_others(site):
    results = [{"url": None, "template": "keyvalue.html"}, {"url": PAGE, "title": None}]
    site.next_answer = web.json_response({"results": results})
    sources, _ = await search(site, "searxng:")
    assert [each.url for each in sources] == [PAGE]


async def test_the_certificates_are_read_once(site, tmp_path):
    bundle = Path(shutil.copy(certifi.where(), tmp_path))
    engine = engine_of(Settings(search=site.url, ca_bundle=bundle), None)
    await engine.search("tides", "", print)
    bundle.unlink()
    assert (await engine.search("winds", "", print)).sources
