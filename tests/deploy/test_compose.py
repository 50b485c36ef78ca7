"""deploy/compose.yaml, brought up for real."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import closing

import docker
import pytest
from redis import AuthenticationError, Redis

from selfwright_bot.base.envfile import write_env_file
from selfwright_workers.registries import npm_sources, pip_sources
from tests.standins.model import call
from tests.standins.telegram import TelegramStandIn
from tests.support.machine import CHECKOUT
from tests.support.served import card, exchange

ON_THIS_HOST = ["-f", CHECKOUT / "tests/deploy/host-network.yaml"]


class Project:
    def __init__(self, folder):
        ignored = shutil.ignore_patterns(".venv", ".git", ".*_cache", ".env", "settings")
        self.deploy = shutil.copytree(CHECKOUT, folder / "clone", ignore=ignored) / "deploy"
        (self.deploy / "settings").mkdir()
        if bundle := os.environ.get("SELFWRIGHT_CA_BUNDLE"):
            shutil.copy(bundle, self.deploy / "ca-bundle.crt")
        self.name = f"test{secrets.token_hex(3)}"
        self.address = "127.77.{}.{}".format(*(1 + secrets.randbelow(250) for _ in range(2)))
        self.environment = os.environ | {
            "COMPOSE_PROJECT_NAME": self.name,
            "DOCKER_SOCKET": os.environ["DOCKER_HOST"].removeprefix("unix://"),
            "LOOPBACK": self.address,
            "DOCKER_BUILDKIT": "0",  # The tests' engine has no buildx.
            "PIP_INDEX_URL": pip_sources().index or "",
            "NPM_CONFIG_REGISTRY": npm_sources().get("registry", ""),
        }

    def compose(self, *arguments, override=ON_THIS_HOST):
        command = ["docker-compose", "-f", self.deploy / "compose.yaml", *override, *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout


@pytest.fixture
def project(needs, tmp_path):
    needs("docker-compose")
    return Project(tmp_path)


def test_only_workers_get_docker_and_only_the_bot_a_port_on_loopback(project):
    services = json.loads(project.compose("config", "--format", "json", override=[]))["services"]

    def mounting(target):
        return [name for name, each in services.items() if target in str(each["volumes"])]

    assert (mounting("docker.sock"), mounting("/settings")) == (["workers"], ["bot"])
    ports = [(name, p["host_ip"]) for name, each in services.items() for p in each.get("ports", ())]
    assert ports == [("bot", "127.0.0.1")]


@pytest.mark.timeout(1200)
def test_an_approved_install_a_backup_and_a_restore(project, model):
    with TelegramStandIn() as chat, closing(docker.from_env()) as engine:
        admin = chat.user("admin")
        settings = model.settings | chat.settings | {"SELFWRIGHT_ADMINS": admin.id}
        settings["SELFWRIGHT_MODE"] = "team"
        write_env_file(project.deploy / "settings/.env", settings)
        dm = chat.dm(admin)
        try:
            project.compose("up", "--detach", "--build", "--wait")
            model.on("greet us", call("install_packages", apt=["hello"], pip=["cowsay"]), "Asked.")
            model.on("Live.", call("bash", command="hello | tee greeting && cowsay -t moo"))
            chat.say(admin, dm, "greet us")
            chat.sees(dm, "wants apt hello", timeout=600)
            chat.tap(admin, card(chat, "wants apt hello", dm), "Approve")
            assert "| moo |" in chat.sees(dm, "Hello, world!").text

            with pytest.raises(AuthenticationError), Redis(project.address, retry=None) as redis:
                redis.ping()
            workers = engine.containers.get(f"{project.name}-workers-1")
            assert model.key not in str(workers.attrs)
            assert workers.exec_run(["find", "/data", "-name", "*.db"]).output == b""
            assert "FAILED" not in project.compose("exec", "-T", "bot", "selfwright", "doctor")

            project.compose("exec", "-T", "bot", "selfwright", "backup", "backup.tar.gz")
            project.compose("down", "--volumes")
            project.compose("run", "--rm", "-T", "bot", "restore", "backup.tar.gz")
            project.compose("up", "--detach", "--wait")
            model.on("again", call("bash", command="cat greeting | tr a-z A-Z && hello -g back"))
            chat.say(admin, dm, "again")
            assert "back" in chat.sees(dm, "HELLO, WORLD!", timeout=600).text
            model.on("in public", call("bash", command="cat greeting"))
            exchange(chat, admin, chat.channel(), "in public", "No such file")
            exchange(chat, admin, dm, "/undo", "taking back change 1): Live.")
        finally:
            print(project.compose("logs"))
            project.compose("down", "--volumes", "--rmi", "all")
        assert not engine.containers.list(all=True, filters={"name": project.name})
    assert not model.refusals and not chat.refusals
