import os
import re
from pathlib import Path

import pytest

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.settings import Settings, load_settings, variable

ROOT = Path(__file__).parents[3]
NAMES = [variable(field) for field in Settings.model_fields]
PLAIN = "ANTHROPIC_API_KEY=sk-$HOME${USER}#1\nSELFWRIGHT_ADMINS=telegram:1,slack:U02AB\n"


@pytest.fixture(autouse=True)
def env_file(tmp_path, monkeypatch):
    for name in os.environ:
        if name in NAMES or name.startswith("SELFWRIGHT_"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    return tmp_path / ".env"


def refusal():
    with pytest.raises(CannotStart) as caught:
        load_settings()
    return str(caught.value)


@pytest.mark.parametrize(
    "saved",
    [
        *(PLAIN.encode(codec) for codec in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        *(PLAIN.replace("\n", end).encode() for end in ("\r\n", "\r", " \n\n", "  # why\n")),
        f"# café\n{PLAIN}".encode("cp1252"),
        PLAIN.strip().encode(),
        *(
            re.sub(r"(\w+)=(.*)", form, PLAIN).encode()
            for form in (r"export \1=\2", r"  \1 = \2", r'\1="\2"', r"\1='\2'", r"\1=“\2”")
        ),
        PLAIN.replace(",slack", " , Slack").replace("AB", "AB,").encode(),
    ],
)
def test_an_env_file_reads_the_same_however_it_was_saved(env_file, saved):
    env_file.write_bytes(saved)
    settings = load_settings()
    assert settings.anthropic_api_key.get_secret_value() == "sk-$HOME${USER}#1"
    assert settings.admins == ("telegram:1", "slack:U02AB")
    assert "ANTHROPIC_API_KEY" not in os.environ
    assert "sk-" not in repr(settings)


def test_the_environment_wins_unless_it_is_empty(env_file, monkeypatch):
    env_file.write_text("SELFWRIGHT_MODEL=from-file\nSELFWRIGHT_APPROVALS=2\n")
    monkeypatch.setenv("SELFWRIGHT_MODEL", "from-environment")
    monkeypatch.setenv("SELFWRIGHT_APPROVALS", "")
    settings = load_settings()
    assert (settings.model, settings.approvals) == ("from-environment", 2)


@pytest.mark.parametrize("line", ["sk-secret", 'A="sk-secret', "A: sk-secret", "=sk-secret"])
def test_an_unreadable_line_is_named_by_number_and_not_shown(env_file, line):
    env_file.write_text(f"# keys\nSELFWRIGHT_MODEL=m\n\n\n{line}\n")
    assert "line 5 of" in refusal()
    assert "sk-secret" not in refusal()


def test_every_wrong_value_is_named_with_its_fix_and_not_shown(env_file):
    env_file.write_text("".join(f"{name}=~no such secret\n" for name in NAMES))
    problems = refusal().splitlines()
    # These may be meant for another program, so they are checked only once they are used.
    checked = set(NAMES) - {"OPENAI_API_KEY", "OPENAI_BASE_URL", "BRAVE_API_KEY"}
    assert sorted(re.search(r"(\w+) in \.env", line)[1] for line in problems) == sorted(checked)
    assert all("Set it to" in line and "such secret" not in line for line in problems)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("SELFWRIGHT_ADMINS", "telegram:1,telegram:@admin", "Entry 2 of"),
        ("SELFWRIGHT_ADMINS", "telegram:-1001", "user ids"),
        ("SELFWRIGHT_USERS", "1234", "telegram:1234"),
        ("SELFWRIGHT_ADMIN_CHANNEL", "slack:#general", "not names"),
        ("SELFWRIGHT_APPROVALS", "3", "1 or 2"),
        ("SELFWRIGHT_CARD_HOURS", "nan", "above 0"),
        ("SELFWRIGHT_IDLE_MINUTES", "0", "above 0"),
        ("SELFWRIGHT_CA_BUNDLE", "missing.pem", "readable file"),
        ("SLACK_BOT_TOKEN", "xapp-1-swapped", "xoxb-"),
        ("REDIS_URL", "redis://:pass/word@localhost", "redis://"),
        ("ANTHROPIC_BASE_URL", "localhost:8080", "http://"),
    ],
)
def test_a_likely_mistake_is_refused(monkeypatch, name, value, said):
    monkeypatch.setenv(name, value)
    assert f"{name} in the environment" in refusal()
    assert said in refusal()


def test_a_misspelt_name_gets_a_warning_with_the_nearest(env_file, monkeypatch, caplog):
    env_file.write_text("SELFWRIGHT_ADMIN=x\nANTROPIC_API_KEY=x\nOPENAI_API_KEY=x\n")
    monkeypatch.setenv("SELFWRIGHT_REDIS_URL", "x")
    load_settings()
    assert caplog.messages == [
        "SELFWRIGHT_REDIS_URL in the environment is not a setting. Did you mean REDIS_URL?",
        "ANTROPIC_API_KEY in .env is not a setting. Did you mean ANTHROPIC_API_KEY?",
        "SELFWRIGHT_ADMIN in .env is not a setting. Did you mean SELFWRIGHT_ADMINS?",
    ]


def test_the_default_home_follows_xdg(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert load_settings().home == tmp_path / "selfwright"
    monkeypatch.setenv("XDG_DATA_HOME", "relative")
    assert load_settings().home == Path.home() / ".local/share/selfwright"


def test_a_virtual_environment_called_env_is_passed_over(env_file):
    env_file.mkdir()
    assert load_settings() == Settings()


def test_the_example_and_the_manual_hold_every_setting(env_file):
    example = (ROOT / ".env.example").read_text()
    manual = (ROOT / "docs/settings.md").read_text()
    assert [name for name in NAMES if f"{name}=" not in example or f"`{name}`" not in manual] == []
    env_file.write_text(example)
    assert load_settings() == Settings(mode="team")
