import asyncio
import shutil
from types import SimpleNamespace

from selfwright_bot.services.running import private_redis
from selfwright_bot.setup import doctor
from selfwright_workers.folders import Folders
from tests.standins.search import SearchStandIn
from tests.standins.transcription import TranscriptionStandIn
from tests.support.served import ids


def all_set(served):
    people = {
        "SELFWRIGHT_ADMINS": ids(chat.admin for chat in served.chats),
        "SELFWRIGHT_ADMIN_CHANNEL": ids(chat.admin_channel for chat in served.chats),
    }
    return served.model.settings | served.slack.settings | served.telegram.settings | people


def failures(served, **settings):
    said = served.installation.run("doctor", status=1, **all_set(served) | settings)
    assert "Traceback" not in said
    return [line for line in said.splitlines() if line.startswith("FAILED")]


def test_it_leaves_no_trace_and_does_not_disturb_a_running_bot(unconfigured):
    served, settings = unconfigured, all_set(unconfigured)
    said = served.installation.run("doctor", **settings)
    subjects = {"Settings", "Model", "Telegram", "Slack", "Cards", "Redis", "Sandbox", "Disk"}
    found = {tuple(line.split()[:2]) for line in said.splitlines()}
    assert found == {("note", "Privacy"), *(("ok", subject) for subject in subjects)}
    assert not served.installation.home.exists()
    assert not served.telegram.calls["getUpdates"]

    bot = served.installation.serve(**settings)
    assert "It answers" in served.installation.run("doctor", **settings)
    assert "WARNING" not in bot.output
    assert [chat.shown(chat.admin_channel) for chat in served.chats] == [[], []]


def test_each_bad_credential_has_its_fix(unconfigured):
    (unconfigured.installation.folder / ".env").touch(0o644)
    unconfigured.slack.scopes.remove("files:read")
    bad = {"ANTHROPIC_API_KEY": "x", "TELEGRAM_BOT_TOKEN": "1:x", "SLACK_APP_TOKEN": "xapp-x"}
    fixes = ["chmod 600", "check ANTHROPIC_API_KEY", "@BotFather", "files:read", "SLACK_APP_TOKEN"]
    for fix, line in zip(fixes, failures(unconfigured, **bad), strict=True):
        assert fix in line


def test_an_app_from_the_first_manifest_passes_and_is_told_what_it_could_have(unconfigured):
    unconfigured.slack.use_first_manifest()
    said = unconfigured.installation.run("doctor", **all_set(unconfigured))
    assert "works as it is" in said and "commands adds /selfwright" in said
    assert "assistant:write adds a stop button" in said and "reactions:write adds" in said


def test_search_and_transcription_are_tried_once_they_are_set(unconfigured):
    with SearchStandIn() as site, TranscriptionStandIn() as endpoint:
        settings = endpoint.settings | {"SELFWRIGHT_SEARCH": f"brave:{site.url}"}
        [search] = failures(unconfigured, **settings, BRAVE_API_KEY="x")
        assert "check BRAVE_API_KEY" in search and endpoint.heard
        settings |= {"BRAVE_API_KEY": site.key, "OPENAI_API_KEY": "sk-wrong"}
        [voice] = failures(unconfigured, **settings)
        assert "OPENAI_API_KEY" in voice and "sk-wrong" not in voice and site.queries


def test_channels_that_take_no_card_and_privacy_mode(unconfigured):
    slack, telegram = unconfigured.chats
    slack.remove_bot(slack.admin_channel)
    telegram.privacy_mode = True
    channel, privacy = failures(unconfigured)
    assert slack.admin_channel.id in channel and "nvite the app" in channel
    assert telegram.admin_channel.id in privacy and "/setprivacy" in privacy

    telegram.make_bot_admin(telegram.admin_channel)
    [nobody] = failures(
        unconfigured, SELFWRIGHT_ADMINS="", SELFWRIGHT_ADMIN_CHANNEL=telegram.admin_channel.id
    )
    assert "selfwright init" in nobody


def test_a_bad_setting_and_a_sandbox_that_does_not_work(unconfigured, tmp_path):
    [setting] = failures(unconfigured, SELFWRIGHT_APPROVALS="3")
    assert "SELFWRIGHT_APPROVALS" in setting and "1 or 2" in setting
    no_engine = {"SELFWRIGHT_SANDBOX": "docker", "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    [sandbox] = failures(unconfigured, **no_engine)
    assert "Can't reach Docker" in sandbox


async def test_an_outside_redis_that_is_down_or_has_no_worker(unconfigured, tmp_path_factory):
    folders = Folders(tmp_path_factory.mktemp("r"))
    for folder in (folders.runtime, folders.home / "logs"):
        folder.mkdir()
    async with private_redis(folders) as url:
        [workers] = await asyncio.to_thread(failures, unconfigured, REDIS_URL=url)
    assert "selfwright worker" in workers
    [redis] = failures(unconfigured, REDIS_URL=url)
    assert "REDIS_URL" in redis


def test_a_disk_with_little_room(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=300_000_000))
    finding = doctor._disk(tmp_path / "not/made/yet")
    assert (finding.verdict, finding.text[:6]) == ("FAILED", "0.3 GB")


def test_kubernetes_without_its_settings_or_credentials(unconfigured):
    settings = {"SELFWRIGHT_SANDBOX": "kubernetes", "SELFWRIGHT_NAMESPACE": "agents"}
    [unset] = failures(unconfigured, **settings)
    assert "set SELFWRIGHT_LINK_ADDRESS, SELFWRIGHT_POD_IMAGE, SELFWRIGHT_REGISTRY." in unset
    settings |= dict.fromkeys(("SELFWRIGHT_LINK_ADDRESS", "SELFWRIGHT_REGISTRY"), "127.0.0.1:1")
    nowhere = {"KUBECONFIG": "", "KUBERNETES_SERVICE_HOST": ""}
    [credentials] = failures(unconfigured, **settings, **nowhere, SELFWRIGHT_POD_IMAGE="ours")
    assert "set KUBECONFIG" in credentials
