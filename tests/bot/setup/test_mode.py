from contextlib import closing

import pytest

from selfwright_bot.base.envfile import read_env_file
from selfwright_bot.base.settings import Settings
from selfwright_bot.setup.doctor import _mode
from selfwright_bot.setup.questions import Questions
from selfwright_bot.store.store import Store


@pytest.mark.parametrize(
    ("in_use", "given", "saved"),
    [(False, {}, "team"), (True, {}, None), (False, {"mode": "shared"}, "shared")],
)
def test_init_chooses_team_for_a_new_set_up_only(tmp_path, monkeypatch, in_use, given, saved):
    monkeypatch.chdir(tmp_path)
    if in_use:
        Store(tmp_path).close()
    Questions(Settings.model_validate({"home": tmp_path, **given}), asks=False)._choose_mode()
    assert read_env_file(tmp_path / ".env").get("SELFWRIGHT_MODE") == saved


@pytest.mark.parametrize(
    ("users", "mode", "advised"),
    [
        ("telegram:1", "shared", False),
        ("telegram:2", "shared", True),
        ("telegram:2", "team", False),
    ],
)
def test_doctor_recommends_team_when_there_are_several_users(tmp_path, users, mode, advised):
    settings = Settings(home=tmp_path, admins="telegram:1", users=users, mode=mode)
    with closing(Store(tmp_path)) as store:
        advice = _mode(settings, store)
    assert bool(advice and "SELFWRIGHT_MODE=team" in advice.text) is advised
