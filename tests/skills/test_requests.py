"""Skills through the real command. The tests share one bot in each sandbox."""

import json
import os
import ssl
import subprocess
from pathlib import Path

import pytest

from selfwright_bot.proxy import certificates
from tests.hosts.company import CompanyServer
from tests.standins.model import call
from tests.support.served import becomes, card, exchange, new_served_bot

TOKEN = "git_7Hq2xLw9Zk4mPv8R"
WRITE = r"""
mkdir -p skills/greet/scripts && cd skills/greet
printf -- '---\nname: greet\ndescription: Use when: someone is new\n---\nBe warm.\n' > SKILL.md
printf '#!/bin/sh\necho hello\n' > scripts/hi && chmod +x scripts/hi
printf '\0' > logo.png
echo left-pad > requirements.txt
"""


@pytest.fixture(scope="module")
def company(tmp_path_factory, sandbox_kind):
    """One for each sandbox, since its tests commit to it."""
    folder, authority = tmp_path_factory.mktemp("git"), certificates.new_authority()
    system = Path(ssl.get_default_verify_paths().cafile or os.devnull).read_bytes()
    (folder / "ca.crt").write_bytes(system + authority.partition(b"-----BEGIN PRIVATE")[0])
    with CompanyServer(folder, authority, TOKEN) as server:
        yield server


@pytest.fixture(scope="module")
def shared_served(tmp_path_factory, sandbox_kind, company):
    with new_served_bot(tmp_path_factory.mktemp("skills"), sandbox_kind) as served:
        served.installation.environment["SSL_CERT_FILE"] = str(company.folder / "ca.crt")
        served.installation.run("secret", "set", "GIT_TOKEN", input=f"{TOKEN}\n")
        served.model.on("Live.", "Noted.")
        yield served.serve(mode="team")


@pytest.fixture
def served(shared_served):
    yield shared_served
    shared_served.check()


def desk(served, chat):
    user, dm = served.member(chat)
    return lambda tool, **given: served.calls(chat, user, dm, call(tool, **given))[0]


def approve(chat, text):
    chat.sees(chat.admin_channel, text, timeout=240)
    shown = card(chat, text)
    chat.tap(chat.admin, shown, "Approve")
    becomes(chat, shown, "Live.")
    return shown.text


def prompt(served, words):
    exchange(served.telegram, *served.member(served.telegram), words, words)
    return served.asked(words)[0]


def test_a_written_skill_is_reviewed_used_updated_undone_and_removed(served):
    chat = served.slack
    writer, other = desk(served, chat), desk(served, served.telegram)
    fixed = prompt(served, "at first").body
    assert len(json.dumps([fixed["system"], fixed["tools"]])) <= 14_000
    assert "# Write a check" in other("read_file", path="/app/skills/write-a-check/SKILL.md")

    writer("bash", command=WRITE)
    skills = [{"source": "/workspace/skills/greet"}]
    assert "no folder skills/greet" in other("request_change", skills=skills)
    assert "pip left-pad" in writer("request_change", skills=skills, check="/app/skills/greet/*/hi")
    assert "greet" not in other("bash", command="ls /app/skills")
    text = approve(chat, "skill greet")
    assert "| Be warm." in text
    assert "| echo hello" in text
    assert "logo.png (binary, not shown, 1 bytes, SHA-256 6e340b9c" in text
    assert "> hello" in text
    assert other("bash", command="/app/skills/greet/scripts/hi").strip() == "hello"
    assert "Read-only" in other("bash", command="touch /app/skills/greet/x")
    system = prompt(served, "with it").prompt
    assert "- greet: Use when: someone is new\n" in system
    assert "Be warm" not in system

    writer = desk(served, chat)
    writer("bash", command="mkdir skills; cp -r /app/skills/greet skills")
    assert "already" in writer("request_change", skills=skills)
    writer("bash", command=f"echo {TOKEN} > skills/greet/key")
    assert "key holds the value of a secret" in writer("request_change", skills=skills)
    writer("bash", command="cd skills/greet; rm key; sed -i s/hello/howdy/ scripts/hi")
    writer("request_change", skills=skills)
    text = approve(chat, "| -echo hello\n| +echo howdy")
    assert "Be warm" not in text
    assert other("bash", command="/app/skills/greet/scripts/hi").strip() == "howdy"

    exchange(chat, chat.admin, chat.dm(chat.admin), "/undo", "Live.")
    assert other("bash", command="/app/skills/greet/scripts/hi").strip() == "hello"
    remover = desk(served, chat)
    remover("remove_from_environment", skills=["greet"], drop_checks=["/app/skills/greet/*/hi"])
    approve(chat, "removal of skill greet")
    assert "greet" not in other("bash", command="ls /app/skills")


def test_a_skill_comes_from_a_private_repository_and_is_pinned(served, company):
    chat, repository = served.telegram, company.folder / "team/skills.git"

    def git(*words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        return subprocess.check_output(["git", *identity, *words], cwd=repository, text=True)

    for name in ("sums", "linked"):
        (folder := repository / "skills" / name).mkdir(parents=True)
        steps = "".join(f"Step {number} of the sums.\n" for number in range(2000))
        (folder / "SKILL.md").write_text(f"---\ndescription: Adds up\n---\n{steps}")
        (folder / "add").write_text("#!/bin/sh\necho $(($1 + $2))\n")
        (folder / "add").chmod(0o755)
    (folder / "more").symlink_to("SKILL.md")
    git("init", "-qb", "new/look")
    git("add", ".")
    git("commit", "-qm", "One")
    git("tag", "-am", "First", "v1")
    first = git("rev-parse", "HEAD").strip()
    (repository / "skills/sums/add").write_text("#!/bin/sh\necho wrong\n")
    git("commit", "-qam", "Two")

    url, ask = f"{company.url}/team/skills.git", desk(served, chat)

    def request(source, **more):
        return ask("request_change", skills=[{"source": source, **more}])

    assert "ask for it with allow_host" in request(url)
    assert company.seen == []
    login = {"Authorization": "Basic bot:${GIT_TOKEN}"}
    desk(served, chat)("allow_host", host=company.url, headers=login)
    approve(chat, company.host)
    assert "one of: skills/linked, skills/sums." in request(url)
    assert "It has: new/look, v1." in request(f"{url}#v9")
    assert "does not answer as a git server" in request(f"{company.url}/page")
    assert "is a link" in request(url, path="skills/linked")
    assert '"change"' in request(f"{url}/tree/v1/skills/sums")
    assert first in approve(chat, "skill sums")
    [attached] = [each.file[1] for each in chat.shown(chat.admin_channel) if each.file]
    assert b"| Step 1999 of the sums.\n" in attached
    assert b"| echo $(($1 + $2))" in attached
    assert desk(served, chat)("bash", command="/app/skills/sums/add 2 3").strip() == "5"
