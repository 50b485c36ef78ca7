"""Upgrades, backups and restores, by the commands that the manual gives."""

import io
import tarfile

from selfwright_bot.domain.agents import folder_of
from tests.cluster.release import NAME
from tests.installation import Installation
from tests.standins.model import call
from tests.support.served import card, exchange

PLANT = "echo a file > mine.txt; mkdir -p memory/private; echo a note > memory/private/me.md"
SHOW = "cat mine.txt memory/private/me.md"


def test_an_upgrade_keeps_the_data_and_a_backup_holds_the_workspaces(served, release, cluster):
    chat = served.telegram
    user, dm = served.member(chat)
    served.shell(chat, user, dm, PLANT)
    release.run("secret", "set", "TRACKER_TOKEN", input="kept-through-an-upgrade\n")
    password = release.redis_password

    def bots():
        pods = cluster.list("pods", NAME, "-l", "app.kubernetes.io/component=bot")
        return {each["metadata"]["uid"] for each in pods}

    before = bots()
    release.upgrade(settings=served.settings | {"SELFWRIGHT_DAILY_DOLLARS": 50})
    assert bots().isdisjoint(before) and release.redis_password == password

    release.run("backup", "/tmp/backup.tar.gz")  # While their space sleeps.
    with tarfile.open(fileobj=io.BytesIO(release.in_bot("cat", "/tmp/backup.tar.gz"))) as backup:
        theirs = f"agents/main/spaces/{folder_of(user.id)}/workspace/mine.txt"
        assert backup.extractfile(theirs).read() == b"a file\n"
        assert "agents/main/workspace/AGENTS.md" in backup.getnames()

    assert served.shell(chat, user, dm, SHOW).splitlines() == ["a file", "a note"]
    assert PLANT.partition(" >")[0] in str(served.model.requests[-1].body["messages"])
    assert "TRACKER_TOKEN" in release.run("secret", "list")


def test_a_backup_from_docker_restores_into_it(served, release, cluster, tmp_path):
    chat, model = served.telegram, served.model
    (user, dm), other = served.member(chat), served.member(chat)
    served.shell(chat, user, dm, "touch only-in-the-cluster")
    release.upgrade(bot={"paused": True})
    try:
        with Installation(tmp_path, "docker", **model.settings) as docker:
            with cluster.network():  # Where the stand-ins are.
                docker.serve(*served.chats, **served.settings)
            served.shell(chat, user, chat.channel(), "echo public > old-plan.txt")
            served.shell(chat, user, dm, f"{PLANT}; echo agreed > memory/plan.md")
            model.on("Live.", "I have it now.")
            served.calls(chat, user, dm, call("install_packages", apt=["hello"]))
            chat.tap(chat.admin, card(chat, "apt hello"), "Approve")
            chat.sees(dm, "I have it now.")
            docker.run("backup", "backup.tar.gz")
        backup = (tmp_path / "backup.tar.gz").read_bytes()
        release.in_bot("sh", "-c", "cat >/tmp/backup.tar.gz", input=backup)
        release.run("restore", "--replace", "/tmp/backup.tar.gz")
    finally:
        release.upgrade(bot={"paused": False})

    shown = served.shell(chat, user, dm, f"{SHOW} /team/old-plan.txt; hello; ls only-*")
    assert shown.splitlines()[:4] == ["a file", "a note", "public", "Hello, world!"]
    assert "No such file" in shown
    shown = served.shell(chat, *other, f"cat memory/plan.md; {SHOW}")
    assert shown.startswith("agreed") and shown.count("No such file") == 2
    exchange(chat, user, dm, "/changes", "apt hello")
