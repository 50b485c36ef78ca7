"""What registries tell of packages: on a change's card, and in /updates."""

import os
import re
import time

import pytest
from aiohttp import web

from selfwright_bot.changes.advisories import lookups, outdated, wording
from selfwright_bot.changes.advisories.lookups import Lookups, PackageFacts
from selfwright_bot.changes.advisories.names import mistaken_for
from selfwright_bot.changes.advisories.outdated import Update
from selfwright_workers.revision import Package, Revision, Server
from tests.standins.registry import RegistryStandIn
from tests.support.main_agent import ship_small_source
from tests.support.served import becomes, card, exchange, new_served_bot

GHSA = "GHSA-abcd-efgh-2345"
pip, npm = (lambda text, manager=each: Package.parse(manager, text) for each in ("pip", "npm"))


@pytest.fixture
def registry(monkeypatch):
    with RegistryStandIn() as registry:
        for name in ("PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "npm_config_registry"):
            monkeypatch.delenv(name, raising=False)
        more = {"PIP_CONFIG_FILE": os.devnull, "SELFWRIGHT_BUILD_NETWORK": "host"}
        for name, value in (registry.settings | more).items():
            monkeypatch.setenv(name, value)
        yield registry


async def looked_up(asking, *packages):
    await asking.fill(learned := PackageFacts(), packages, packages)
    return learned


def wait_for_every_answer(installation):
    """As shipped, a card goes out without the answers that are a few seconds late."""
    review = ship_small_source(installation).parent / "changes/advisories/review.py"
    text, count = re.subn(r"(?m)^GRACE_SECONDS = .*", "GRACE_SECONDS = 60", review.read_text())
    assert count == 1
    review.write_text(text)


@pytest.mark.parametrize(
    ("package", "meant"),
    [
        (pip("reqeusts"), "requests"),
        (pip("Python_Dateutils[x]"), "python-dateutil"),
        (npm("crossenv"), "cross-env"),
        *((each, None) for each in (pip("requests"), pip("scapy"), npm("preact"), npm("ms"))),
        (Package.parse("apt", "reqeusts"), None),
    ],
)
def test_a_slip_is_told_from_a_name_of_its_own(package, meant):
    assert mistaken_for(package) == meant


async def test_a_servers_packages_are_looked_up_version_by_version(registry):
    registry.publish("npm", "@acme/crm", "1.9.0", days_old=2)
    registry.publish("npm", "@acme/crm", "1.10.0", days_old=1)
    registry.publish("npm", "inner", "1.0.0", flaws=[GHSA])
    registry.publish("npm", "inner", "2.0.0")
    own, inner = npm("@acme/crm@1.9.0"), (npm("inner@1.0.0"), npm("inner@2.0.0"))
    learned = await looked_up(Lookups(None), own, *inner)
    flawed, fresh = wording.warnings(learned, [own], inner, time.time())
    assert (
        flawed == f"npm inner 1.0.0, which comes along, has 1 known vulnerability: {GHSA} (high)."
    )
    assert fresh.startswith("npm @acme/crm 1.9.0 came out 2 days ago.")

    server = Server(
        name="crm", command="npx", args=("-y", own.spec), package=own, dependencies=inner
    )
    revision = Revision(files={}, servers=(server,))
    assert "- npm inner 1.0.0 (came along, server crm): 1 known" in outdated.report(
        revision, learned
    )
    [update] = outdated.updates(revision, learned)
    new = Server(name="crm", command="npx", args=("-y", "@acme/crm@1.10.0"))
    assert outdated.updated(revision, update) == new
    assert outdated.updated(revision, Update("server crm", "1.8.0", "1.10.0")) is None


async def test_a_registry_that_does_not_tell_is_never_good_news(registry, monkeypatch):
    asking, packages = Lookups(None), [pip("one==1.0"), npm("two@1.0.0")]
    await asking.prepare()
    monkeypatch.setattr(lookups, "MOST_BYTES", 1000)
    for trouble in (
        lambda: web.Response(status=405),
        lambda: web.Response(text="<html>Log in</html>"),
        lambda: web.json_response({"error": "unsupported", "info": {}}),
        lambda: web.Response(text='{"vulnerabilities": []' + " " * 1000 + "}"),
        lambda: web.Response(status=302, headers={"Location": f"{registry.url}/elsewhere"}),
        "silence",
    ):
        registry.trouble = trouble
        if trouble == "silence":
            monkeypatch.setattr(lookups, "MOST_SECONDS", 0.2)
        learned = await looked_up(asking, *packages)
        why = "The registry did not tell" + " in time" * (trouble == "silence")
        assert wording.vulnerability_coverage(learned, packages) == [
            f"Not checked for known vulnerabilities: pip one, npm two. {why}."
        ]
        assert not learned.releases
    assert "/elsewhere" not in registry.asked


def test_a_card_warns_and_an_update_is_one_tap_even_after_a_restart(tmp_path, registry):
    registry.publish("pip", "reqeusts", "1.0", days_old=2, needs=["inner"])
    registry.publish("pip", "inner", "1.0", flaws=["CVE-2024-1234"])
    with new_served_bot(tmp_path) as served:
        wait_for_every_answer(served.installation)
        slack, telegram = served.serve(mode="team").chats
        (user, _), room = served.member(slack), slack.channel()
        asked = exchange(slack, user, room, "!install pip reqeusts", "admins have been asked")
        for chat in served.chats:
            shown = card(chat, "The assistant wants pip reqeusts")
            for line in (
                "pip reqeusts is one slip away from the well-known requests.",
                "pip inner 1.0, which comes along, has 1 known vulnerability: CVE-2024-1234.",
                "pip reqeusts 1.0 came out 2 days ago.",
                "Checked 2 packages for known vulnerabilities: 1 affected.",
                "Comes with 1 pip package: inner 1.0",
                "Not tried: using what it installs.",
            ):
                assert line in shown.text
        telegram.tap(telegram.admin, shown, "Approve")
        becomes(telegram, shown, "Live.")

        registry.publish("pip", "reqeusts", "1.1", needs=["inner"])
        registry.publish("pip", "inner", "1.1")
        registry.publish("pip", "inner", "1.2", yanked=True)
        registry.publish("pip", "inner", "2.0rc1")
        other, dm = served.member(telegram)
        listed = exchange(telegram, other, dm, "/updates", "Vulnerable:").text
        assert (
            "pip inner 1.0 (came along): 1 known vulnerability: CVE-2024-1234; 1.1 is out" in listed
        )
        assert "Outdated:\n- pip reqeusts 1.0: 1.1 is out" in listed
        stale = card(telegram, "Ask for these 2 updates?", dm)
        exchange(slack, user, asked.room, "!updates", "Vulnerable:")
        offer = card(slack, "Ask for these 2 updates?", asked.room)

        served.process.stop()
        served.serve()
        assert "Only someone who may talk" in slack.tap(slack.user("stranger"), offer, "Update")
        assert "as change 2" in slack.tap(user, offer, "Only pip inner")
        assert "closed" in slack.tap(user, offer, "Update")
        shown = card(telegram, "The assistant wants pip inner")
        assert "pip inner 1.1" in shown.text and "none affected" in shown.text
        telegram.tap(telegram.admin, shown, "Approve")
        becomes(telegram, shown, "Live.")
        assert "nothing was asked for" in telegram.tap(other, stale, "Update")

        registry.asked.clear()
        exchange(telegram, telegram.admin, telegram.dm(telegram.admin), "/undo", "Live.")
        assert not [path for path in registry.asked if path.startswith("/pypi")]
        served.check()
