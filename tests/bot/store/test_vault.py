import json
from urllib.parse import quote

import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.secrets import secrets_of
from selfwright_bot.store.vault import Vault
from selfwright_workers.revision import Server


@pytest.fixture
def vault(tmp_path):
    return Vault(tmp_path)


def test_a_value_is_hidden_in_each_form_that_programs_echo(vault):
    vault.set("KEY", value := 'first line of the "key"/é\nsecond line of the key')
    assert vault.hide(json.dumps([value])) == '["${KEY}"]'
    assert vault.hide(json.dumps([value], ensure_ascii=False)) == '["${KEY}"]'
    assert vault.hide(f"/a?key={quote(value, safe='')}") == "/a?key=${KEY}"
    assert vault.hide("Bad: second line of the key") == "Bad: ${KEY}"


def test_values_that_overlap_or_look_like_names_are_hidden_once(vault):
    vault.set("LONG_TOKEN", "TOKEN-and-more")
    vault.set("SHORT", "TOKEN")
    assert vault.hide("TOKEN-and-more TOKEN") == "${LONG_TOKEN} ${SHORT}"


def test_a_value_that_a_server_was_given_stays_hidden_once_replaced(vault):
    vault.set("KEY", "old value")
    given = vault.fill("${KEY}")
    vault.set("KEY", "new value")
    assert vault.hide(f"{given}, new value") == "${KEY}, ${KEY}"


def test_every_unset_secret_is_named_from_whichever_field(vault):
    server = Server(name="s", command="${A}", args=("--key=${B}",), env={"X": "${C}${D}"})
    vault.set("D", "value")
    with pytest.raises(Refused, match="secrets A, B, C are not set"):
        vault.require(secrets_of(server))


def test_only_its_owner_can_read_a_secret(vault, tmp_path):
    vault.set("KEY", "value")
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))


@pytest.mark.parametrize("name", ["../KEY", "", "A B", "ANTHROPIC_API_KEY", "redis_url"])
def test_a_path_or_one_of_the_bots_own_keys_is_no_name(vault, name):
    with pytest.raises(Refused):
        vault.set(name, "value")
    assert vault.names() == []
