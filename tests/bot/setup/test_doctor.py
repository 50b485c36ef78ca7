import asyncio
import shutil
from types import SimpleNamespace

from selfwright_bot.services.running import private_redis
from selfwright_bot.setup import doctor
from selfwright_workers.folders import Folders


def all_set(office):
    admins = {"SELFWRIGHT_ADMINS": f"{office.slack.admin.id},{office.telegram.admin.id}"}
    desks = {"SELFWRIGHT_ADMIN_CHANNEL": f"{office.slack.desk.id},{office.telegram.desk.id}"}
    return office.model.settings | office.slack.settings | office.telegram.settings | admins | desks


def failures(office, **settings):
    said = office.installation.run("doctor", status=1, **all_set(office) | settings)
    assert "Traceback" not in said
    return [line for line in said.splitlines() if line.startswith("FAILED")]


def test_it_leaves_no_trace_and_does_not_disturb_a_running_bot(newcomer):
    office, settings = newcomer, all_set(newcomer)
    said = office.installation.run("doctor", **settings)
    subjects = {"Settings", "Model", "Telegram", "Slack", "Cards", "Redis", "Sandbox", "Disk"}
    assert {tuple(line.split()[:2]) for line in said.splitlines()} == {("ok", s) for s in subjects}
    assert not office.installation.home.exists()
    assert not office.telegram.calls["getUpdates"]

    bot = office.installation.serve(**settings)
    assert "It answers" in office.installation.run("doctor", **settings)
    assert "WARNING" not in bot.output
    assert [chat.shown(chat.desk) for chat in office.chats] == [[], []]


def test_each_bad_credential_has_its_fix(newcomer):
    (newcomer.installation.folder / ".env").touch(0o644)
    newcomer.slack.scopes.remove("files:read")
    bad = {"ANTHROPIC_API_KEY": "x", "TELEGRAM_BOT_TOKEN": "1:x", "SLACK_APP_TOKEN": "xapp-x"}
    fixes = ["chmod 600", "check ANTHROPIC_API_KEY", "@BotFather", "files:read", "SLACK_APP_TOKEN"]
    for fix, line in zip(fixes, failures(newcomer, **bad), strict=True):
        assert fix in line


def test_channels_that_take_no_card_and_privacy_mode(newcomer):
    slack, telegram = newcomer.chats
    slack.remove_bot(slack.desk)
    telegram.privacy_mode = True
    channel, privacy = failures(newcomer)
    assert slack.desk.id in channel and "nvite the app" in channel
    assert telegram.desk.id in privacy and "/setprivacy" in privacy

    telegram.make_bot_admin(telegram.desk)
    [nobody] = failures(newcomer, SELFWRIGHT_ADMINS="", SELFWRIGHT_ADMIN_CHANNEL=telegram.desk.id)
    assert "selfwright init" in nobody


def test_a_bad_setting_and_a_sandbox_that_does_not_work(newcomer, tmp_path):
    [setting] = failures(newcomer, SELFWRIGHT_APPROVALS="3")
    assert "SELFWRIGHT_APPROVALS" in setting and "1 or 2" in setting
    no_engine = {"SELFWRIGHT_SANDBOX": "docker", "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    [sandbox] = failures(newcomer, **no_engine)
    assert "Can't reach Docker" in sandbox


async def test_an_outside_redis_that_is_down_or_has_no_worker(newcomer, tmp_path_factory):
    folders = Folders(tmp_path_factory.mktemp("r"))
    for folder in (folders.runtime, folders.home / "logs"):
        folder.mkdir()
    async with private_redis(folders) as url:
        [workers] = await asyncio.to_thread(failures, newcomer, REDIS_URL=url)
    assert "selfwright worker" in workers
    [redis] = failures(newcomer, REDIS_URL=url)
    assert "REDIS_URL" in redis


def test_a_disk_with_little_room(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=300_000_000))
    finding = doctor._disk(tmp_path / "not/made/yet")
    assert (finding.verdict, finding.text[:6]) == ("FAILED", "0.3 GB")
