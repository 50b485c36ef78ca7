import threading

import pytest

from selfwright_bot.proxy.registries import Registries
from selfwright_workers.folders import Folders
from selfwright_workers.registries import LookupFailed, npm_sources
from selfwright_workers.sandboxes.cache import Cache
from selfwright_workers.sandboxes.network import public_registries

MIRROR = """echo '{"registry": "http://npm.test/"}'"""


@pytest.fixture
def npm_is(tmp_path, monkeypatch):
    def shim(script):
        (tmp_path / "npm").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "npm").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return shim


def test_a_shims_banner_is_passed_over(npm_is):
    npm_is(f"printf 'Using {{node}} 20 \\377 {{}}\\n'; {MIRROR}; echo Bye")
    assert npm_sources() == {"registry": "http://npm.test/"}


def test_an_address_that_npm_does_not_list_for_its_password_is_kept(npm_is, tmp_path, monkeypatch):
    npmrc = tmp_path / "npmrc"
    npmrc.write_bytes(
        b"; registry=http://old.test/\r\nregistry=http://u:pw@npm.test/\r\n"
        b'@acme:registry = "http://u:${ACME_PASSWORD}@acme.test/"\r\n'
    )
    for name in ("npm_config_registry", "NPM_CONFIG_REGISTRY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ACME_PASSWORD", "pw")
    monkeypatch.setenv("npm_config_@shop:registry", "http://u:pw@shop.test/")
    npm_is(f"""echo '{{}} {{"userconfig": "{npmrc}", "globalconfig": "{tmp_path}/none"}}'""")
    assert npm_sources() == {
        "registry": "http://u:pw@npm.test/",
        "@acme:registry": "http://u:pw@acme.test/",
        "@shop:registry": "http://u:pw@shop.test/",
    }


@pytest.mark.parametrize("broken", ["echo No version is set", "exit 1"])
@pytest.mark.slow
async def test_a_failure_closes_nothing_else_and_is_not_kept(npm_is, tmp_path, monkeypatch, broken):
    monkeypatch.setattr("selfwright_bot.proxy.registries.RETRY_PATIENCE_SECONDS", 60)
    monkeypatch.setenv("PIP_INDEX_URL", "http://pip.test/")
    in_bot, cache = Registries(), Cache(Folders(tmp_path), "local")
    npm_is(broken)
    assert ("pip.test", 80) in await in_bot()
    assert public_registries(cache)["PIP_INDEX_URL"] == "http://pip.test/"
    npm_is(MIRROR)
    assert {("pip.test", 80), ("npm.test", 80)} <= await in_bot()
    assert public_registries(cache)["npm_config_registry"] == "http://npm.test/"


async def test_a_tool_that_hangs_when_asked_again_holds_nobody_up(monkeypatch):
    monkeypatch.setattr("selfwright_bot.proxy.registries.RETRY_PATIENCE_SECONDS", 0.01)
    asked, release = [], threading.Event()

    def tool():
        asked.append(1)
        if asked[1:]:
            release.wait()
        raise LookupFailed("npm", "npm config list")

    registries = Registries([tool, lambda: frozenset({("pip.test", 80)})])
    assert [await registries() for _ in range(3)] == [{("pip.test", 80)}] * 3
    release.set()
    assert len(asked) <= 2
