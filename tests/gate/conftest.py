"""A bot in team mode with the server `crm`, through the real command."""

import uuid
from contextlib import contextmanager

import pytest

from selfwright_bot.store.vault import Vault
from tests.gate.crm import TOKEN, Crm
from tests.installation import PATIENCE
from tests.standins.model import call
from tests.support.served import becomes, card, new_served_bot

RULES = {"mcp__crm__refund": "admin", "wipe": "deny", "purge": "deny"}


def crm_request(crm, **more):
    headers = {"Authorization": "Bearer ${CRM_TOKEN}"}
    return call("add_mcp_server", name="crm", url=f"{crm.url}/mcp", headers=headers, **more)


def approve(chat, text):
    """Returns the admins' card as it was, and as it is once live."""
    chat.sees(chat.admin_channel, text, PATIENCE)  # The first trial fetches the SDK.
    shown = card(chat, text)
    chat.tap(chat.admin, shown, "Approve")
    return shown, becomes(chat, shown, "Live")


@contextmanager
def served_with_crm(folder, sandbox="local"):
    with Crm() as crm, new_served_bot(folder, sandbox) as served:
        chat = served.serve(mode="team").slack
        Vault(served.installation.home).set("CRM_TOKEN", TOKEN)
        served.calls(chat, *served.member(chat), crm_request(crm, tools=RULES))
        served.crm, served.crm_cards = crm, approve(chat, "MCP server crm")
        tools = served.model.wait_for(lambda: served.asked("Live."))[-1].tools
        [served.delete] = [name for name in tools if name.startswith("mcp__crm__delete")]
        yield served
        served.check()


@pytest.fixture(scope="session")
def gated(tmp_path_factory):
    with served_with_crm(tmp_path_factory.mktemp("gate")) as served:
        yield served


@pytest.fixture
def mark():
    return uuid.uuid4().hex[:12]
