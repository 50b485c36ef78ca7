"""`selfwright init`, for web search and voice notes."""

import pytest

from selfwright_bot.base.envfile import read_env_file
from tests.standins.search import SearchStandIn
from tests.standins.transcription import TranscriptionStandIn


@pytest.fixture
def wanted():
    with SearchStandIn() as site, TranscriptionStandIn() as endpoint:
        yield endpoint.settings | {
            "SELFWRIGHT_SEARCH": f"brave:{site.url}",
            "BRAVE_API_KEY": site.key,
        }


def saved(selfwright):
    return read_env_file(selfwright.folder / ".env")


def test_it_names_the_settings(selfwright):
    said = selfwright.run("init", input="\n\nn\n")
    assert "SELFWRIGHT_SEARCH" in said and "SELFWRIGHT_TRANSCRIBE" in said


def test_what_is_in_the_environment_is_checked_and_saved(selfwright, wanted):
    said = selfwright.run("init", "--no-input", status=1, **wanted | {"BRAVE_API_KEY": "wrong"})
    assert "check BRAVE_API_KEY" in said and "Traceback" not in said
    assert "BRAVE_API_KEY" not in saved(selfwright)
    selfwright.run("init", "--no-input", **wanted)
    assert saved(selfwright).items() >= wanted.items()


def test_it_asks_for_the_keys_that_they_need(selfwright, wanted):
    chosen = {name: value for name, value in wanted.items() if "KEY" not in name}
    lines = ["", "wrong", "n", wanted["BRAVE_API_KEY"], wanted["OPENAI_API_KEY"], "", "n", ""]
    assert "check BRAVE_API_KEY" in selfwright.run("init", input="\n".join(lines), **chosen)
    assert saved(selfwright).items() >= wanted.items()
