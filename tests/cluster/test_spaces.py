"""Private spaces on both nodes, whose files the bot reaches only through pods."""

import pytest

from tests.spaces.test_forgetting import confirm, new_mark
from tests.spaces.test_privacy import SWEEP
from tests.standins.model import call
from tests.support.machine import eventually
from tests.support.served import exchange


@pytest.fixture(scope="module")
def people(installed):
    return [installed.member(installed.telegram) for _ in range(2)]


@pytest.fixture
def apart(served, release, cluster, people):
    """Two people, with their DMs, whose spaces are on different nodes."""
    for (user, dm), node in zip(people, ("node1", "node2"), strict=True):
        with cluster.placing_on(node):
            served.shell(served.telegram, user, dm, "true")
        assert {pod["spec"]["nodeName"] for pod in release.pods(user)} == {node}
    return people


def test_each_finds_the_teams_notes_and_files_and_nothing_of_the_other(served, apart):
    chat, marks = served.telegram, [new_mark(), new_mark()]
    served.shell(chat, apart[0][0], chat.channel(), "echo public > plan.txt")
    for number, (person, mark) in enumerate(zip(apart, marks, strict=True)):
        plant = f"""mkdir -p memory/private; echo {mark} | tee own /tmp/own memory/private/me.md
            echo Shared by {number}. > memory/note{number}.md"""
        served.shell(chat, *person, plant)
    for person, own, others in zip(apart, marks, reversed(marks), strict=True):
        swept, found, not_found, shared = served.calls(
            chat,
            *person,
            call("bash", command=SWEEP),
            *(call("search", words=mark) for mark in (own, others)),
            call("bash", command="cat memory/note?.md /team/plan.txt"),
        )
        assert own in swept and "memory/private/me.md" in found
        assert others not in swept + not_found
        assert shared.splitlines() == ["Shared by 0.", "Shared by 1.", "public"]
    swept = served.shell(chat, apart[0][0], chat.channel(), f"{SWEEP} cat memory/note1.md")
    assert swept.splitlines()[-2:] == ["swept", "Shared by 1."]
    assert not any(mark in swept for mark in marks)


def test_an_upload_arrives_and_a_file_comes_back(served, apart):
    chat, content = served.telegram, bytes(range(256)) * 12_000
    user, dm = apart[1]
    double = call("bash", command="cat uploads/in.bin uploads/in.bin > out.bin")
    served.model.on("double it", double, call("send_file", path="out.bin"), "Doubled.")
    exchange(chat, user, dm, "double it", "Doubled.", files=[("in.bin", content)])
    assert chat.wait_for(lambda: [e.file for e in chat.shown(dm) if e.file]) == [
        ("out.bin", content * 2)
    ]


def test_forget_deletes_their_claim_and_no_other(served, release, apart):
    chat = served.telegram
    user, dm = served.member(chat)
    served.shell(chat, user, dm, "echo mine > own.txt")
    assert release.claims(user)
    exchange(chat, user, dm, "/forget", "It deletes")
    confirm(chat, user, dm, "is forgotten")
    assert eventually(lambda: not release.claims(user))
    assert all(release.claims(other) for other, _ in apart)
    assert "No such file" in served.shell(chat, user, dm, "cat own.txt")
