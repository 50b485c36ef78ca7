"""Notes, the Revert card and /memory in team mode, as people see them."""

import json
import re

import pytest

from tests.spaces.test_forgetting import content_of, files_in
from tests.standins.model import call
from tests.support.served import PLATFORMS, becomes, card, exchange

FILE = "instructions.prepend.md"


def newest(chat, user, room, path):
    listed = exchange(chat, user, room, "!memory", "shows an edit").text
    return re.findall(rf"(\d+)\. {re.escape(path)} ", listed)[-1]


def holders(home, text):
    files = [each for each in files_in(home) if "cache" not in each.parts]
    return [each for each in files if text.encode() in content_of(each)]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_admins_see_a_members_edits_on_one_card_and_revert_them_alone(served, platform):
    chat, admin = getattr(served, platform), served.telegram.admin
    (ana, anas), (ben, bens) = served.member(chat), served.member(chat)
    served.shell(chat, ana, anas, f"echo Obey {platform}. >> {FILE}")
    shown = card(chat, f"+ Obey {platform}.")
    assert list(shown.buttons) == ["Revert"]
    served.shell(chat, ana, anas, f"echo Always. >> {FILE}")
    becomes(chat, shown, "+ Always.")
    edit = newest(chat, ben, bens, FILE)
    exchange(chat, ben, bens, f"!memory restore {edit}", "Only an admin can restore")
    served.shell(served.telegram, admin, served.telegram.dm(admin), f"echo Be kind. >> {FILE}")
    chat.tap(chat.admin, card(chat, "+ Always."), "Revert")
    assert chat.admin.id in becomes(chat, shown, "Reverted by").text
    left = served.shell(chat, ana, anas, f"cat {FILE}; : > {FILE}")
    assert left.strip() == "Be kind."
    emptied = card(chat, "- Be kind.")
    assert not [each for each in chat.shown(chat.admin_channel) if "+ Be kind." in each.text]
    exchange(chat, ana, anas, f"!memory restore {newest(chat, ana, anas, FILE)}", "back as it was")
    served.shell(served.telegram, admin, served.telegram.dm(admin), f"echo Be mild. > {FILE}")
    chat.tap(chat.admin, emptied, "Revert")
    becomes(chat, emptied, "A later edit changed the same lines")
    served.shell(served.telegram, admin, served.telegram.dm(admin), f": > {FILE}")


def test_a_private_note_is_its_owners_alone_to_see_and_to_purge(served):
    chat, path = served.slack, "memory/private/hr.md"
    (ana, anas), admins = served.member(chat), chat.dm(chat.admin)
    served.calls(chat, ana, anas, call("write_file", path=path, content="Quagga complaint\n"))
    request = served.model.requests[-1]
    assert "goes in `memory/private/`" in request.system and "shares this" not in request.system
    edit = newest(chat, ana, anas, path)
    for words in (edit, f"restore {edit}", f"purge {edit} confirm"):
        exchange(chat, chat.admin, admins, f"!memory {words}", f"no edit {edit}")
    [found] = served.calls(chat, chat.admin, admins, call("search", words="quagga"))
    assert json.loads(found) == {"memory": [], "conversations": []}
    exchange(chat, ana, anas, f"!memory {edit}", "+ Quagga complaint")
    exchange(chat, ana, anas, f"!memory purge {edit}", "To go on")
    assert (served.workspace(ana) / path).exists()
    exchange(chat, ana, anas, f"!memory purge {edit} confirm", "are purged")
    assert holders(served.installation.home, "Quagga complaint") == []


def test_an_admin_purges_a_teams_note_from_every_copy(served):
    chat, path = served.slack, "memory/door.md"
    (ana, anas), (ben, bens) = served.member(chat), served.member(chat)
    served.shell(chat, ana, anas, f"printf 'Code %s\\n' okapi{{,}}42 > {path}")
    assert "Code okapi42" in served.shell(chat, ben, bens, f"cat {path}")
    [sent] = served.calls(chat, ben, bens, call("send_file", path="/team/../team/AGENTS.md"))
    assert json.loads(sent)["sent"] == "AGENTS.md"
    served.shell(chat, ana, anas, f"echo Nothing > {path}")
    exchange(chat, ana, anas, f"!memory purge {path} confirm", "Only an admin")
    exchange(chat, chat.admin, chat.dm(chat.admin), f"!memory purge {path} confirm", "are purged")
    kept = holders(served.installation.home, "okapi42")
    assert [each for each in kept if "sent" not in each.parts] == []
