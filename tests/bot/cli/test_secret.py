import pytest
from click.testing import CliRunner

from selfwright_bot.cli.secret import secret
from selfwright_bot.store.vault import Vault


@pytest.fixture
def vault(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SELFWRIGHT_HOME", str(tmp_path))
    return Vault(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_piped_secret_is_read_however_it_was_saved(vault, encoding):
    CliRunner().invoke(secret, ["set", "KEY"], input="£1$ä#x\r\n".encode(encoding))
    assert vault.fill("${KEY}") == "£1$ä#x"


def test_a_binary_secret_is_refused(vault):
    done = CliRunner().invoke(secret, ["set", "KEY"], input=b"\x30\x82\x04\xa4\x02")
    assert "not text" in str(done.exception)
    assert vault.names() == []
