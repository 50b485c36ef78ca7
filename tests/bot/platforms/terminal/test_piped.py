"""The terminal chat with a script or a pipe as its input, and a pipe as its output."""

import asyncio
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from selfwright_bot.domain.chat import File, Notice, Reply, Tap
from selfwright_bot.platforms.terminal.adapter import PLACE, YOU, Terminal
from tests.bot.platforms.terminal import echo
from tests.bot.platforms.terminal.echo import CARD


class Bot:
    def __init__(self, *cards):
        self.cards = list(cards)
        self.calls = []

    def message(self, message):
        self.calls.append(message)

    def tap(self, tap):
        self.calls.append(tap)
        return "" if tap.approve else "Rejected."

    def open_cards(self, place):
        return self.cards

    async def settled(self):
        await asyncio.sleep(0)
        self.calls.append("settled")

    def got(self):
        return [call for call in self.calls if call != "settled"]


def chat(*script):
    return Terminal(Path("unused"), script=script)


@pytest.fixture
def command(tmp_path):
    return [sys.executable, echo.__file__, tmp_path / "history"]


async def test_each_line_waits_for_the_work_before_it(capsys):
    bot = Bot()
    await chat("one", "  ", "/status").listen(bot)
    steps = [getattr(call, "text", call) for call in bot.calls]
    assert steps == ["settled", "one", "settled", "settled", "/status", "settled"]
    assert {(each.place, each.sender, each.private) for each in bot.got()} == {(PLACE, YOU, True)}
    assert capsys.readouterr().out == "you> one\nyou> /status\n"


async def test_ids_are_unique_across_runs(capsys):
    bot, ids = Bot(), []
    for _ in range(2):
        terminal = chat("same", "same")
        await terminal.listen(bot)
        ids.append(await terminal.send(PLACE, Notice("same")))
    assert len({*ids, *(each.id for each in bot.got())}) == 6


async def test_nothing_after_quit_is_sent(capsys):
    bot = Bot()
    await chat("/quitter", "/quit", "later").listen(bot)
    assert [each.text for each in bot.got()] == ["/quitter"]


@pytest.mark.parametrize(
    ("line", "approve", "reason"),
    [
        ("/approve", True, ""),
        (" !Approve ", True, ""),
        ("/reject", False, ""),
        ("!reject  too big", False, "too big"),
    ],
)
async def test_an_answer_goes_to_the_newest_card(line, approve, reason, capsys):
    bot = Bot(CARD, replace(CARD, id="newest"))
    await chat(line).listen(bot)
    assert bot.got() == [Tap(YOU, "newest", approve, reason)]
    assert capsys.readouterr().out.endswith("* Rejected.\n") is not approve


@pytest.mark.parametrize(("line", "card"), [("/revert", "edit"), ("/approve", CARD.id)])
async def test_a_card_with_another_button_is_answered_by_its_label_alone(line, card, capsys):
    bot = Bot(CARD, replace(CARD, id="edit", buttons=("Revert",)))
    await chat(line).listen(bot)
    assert bot.got() == [Tap(YOU, card, True)]
    assert "  /revert\n" in capsys.readouterr().out


async def test_a_card_that_was_not_shown_is_never_approved(capsys):
    bot = Bot(CARD)

    def script():
        bot.cards.append(replace(CARD, id="unseen"))
        yield "/approve"

    await Terminal(Path("unused"), script=script()).listen(bot)
    assert bot.got() == [Tap(YOU, CARD.id, True)]


@pytest.mark.parametrize(
    ("cards", "line", "answer"),
    [([], "/approve", "No card is waiting"), ([CARD], "/approve 3", "Type /approve alone")],
)
async def test_an_answer_with_no_clear_card_is_explained(cards, line, answer, capsys):
    bot = Bot(*cards)
    await chat(line).listen(bot)
    assert bot.got() == []
    assert answer in capsys.readouterr().out


async def test_a_card_is_printed_once_and_then_only_its_status(capsys):
    terminal = chat()
    message_id = await terminal.send(PLACE, CARD)
    await terminal.listen(Bot(CARD))
    await terminal.edit(PLACE, message_id, replace(CARD, status="Approved", open=False))
    assert capsys.readouterr().out.splitlines() == [
        "[card] main wants apt ffmpeg",
        "  Asked by: admin",
        "  Reason: to convert audio",
        "    + apt ffmpeg 7:7.1.1-1",
        "  Waiting for an admin",
        "  /approve or /reject [reason]",
        "[status] main wants apt ffmpeg: Approved",
    ]


async def test_an_open_card_whose_content_changes_is_printed_again(capsys):
    terminal = chat()
    message_id = await terminal.send(PLACE, CARD)
    await terminal.edit(PLACE, message_id, replace(CARD, details="+ apt sox"))
    assert "+ apt sox" in capsys.readouterr().out


async def test_posts_from_an_earlier_run_can_be_edited_and_deleted(capsys):
    terminal = chat()
    await terminal.edit(PLACE, "old-1", replace(CARD, status="Expired", open=False))
    await terminal.edit(PLACE, "old-2", Reply("The rest."))
    await terminal.delete(PLACE, "old-3")
    assert capsys.readouterr().out == "[status] main wants apt ffmpeg: Expired\nagent> The rest.\n"


@pytest.mark.parametrize(
    ("versions", "printed"),
    [
        ([Reply("**a", False), Reply("**a**\nb"), Reply("**a**\nb")], "agent> **a**\n       b\n"),
        ([Reply("never mind", False)], ""),
        ([Reply("word " * 50 + "end")], "agent> " + "word " * 50 + "end\n"),
        ([Notice("⚙ bash: ls", False), Notice("⚙ bash: id", False)], "⚙ bash: ls\n⚙ bash: id\n"),
        (
            [Notice("Build\n1", False), Notice("Build\n2", False), Notice("Try", False)],
            "* Build\n* Try\n",
        ),
        ([Notice("Build", False), Notice("Failed:\nE: no")], "* Build\n* Failed:\n  E: no\n"),
        ([File("a.mp3", "/f/a.mp3", "Yours")], "[file] a.mp3\n       Yours\n       /f/a.mp3\n"),
    ],
)
async def test_a_changing_post_prints_only_what_is_new(versions, printed, capsys):
    terminal = chat()
    message_id = await terminal.send(PLACE, versions[0])
    for version in versions[1:]:
        await terminal.edit(PLACE, message_id, version)
    await terminal.delete(PLACE, message_id)
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize(
    "saved",
    [
        "café\nlast".encode(),
        "café\r\n\r\nlast\r\n".encode("utf-8-sig"),
        "café\n".encode("utf-8-sig") + "last\n".encode("utf-8-sig"),
        "café\r\nlast\r\n".encode("utf-16"),
        "\ufeffcafé\nlast".encode("utf-16-be"),
        "café\nlast\n".encode("utf-16-le"),
        "café\rlast\r".encode("cp1252"),
    ],
)
async def test_input_is_read_however_it_was_saved(saved, tmp_path, monkeypatch, capsys):
    (tmp_path / "input").write_bytes(saved)
    bot = Bot()
    with (tmp_path / "input").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        await Terminal(Path("unused")).listen(bot)
    assert [each.text for each in bot.got()] == ["café", "last"]


async def test_a_silent_pipe_holds_up_neither_the_bot_nor_its_exit(monkeypatch, capsys):
    bot, (reading, writing) = Bot(), os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        listening = asyncio.create_task(Terminal(Path("unused")).listen(bot))
        for byte in "né\n".encode("utf-16"):
            pipe.write(bytes([byte]))
            for _ in range(5):
                await asyncio.sleep(0)
        while not bot.got():
            await asyncio.sleep(0)
        listening.cancel()
        with pytest.raises(asyncio.CancelledError):
            await listening
    assert [each.text for each in bot.got()] == ["né"]


def test_a_piped_chat_is_plain_even_in_ascii_and_exits_at_the_end(command):
    env = {**os.environ, "PYTHONIOENCODING": "ascii", "FORCE_COLOR": "1"}
    done = subprocess.run(command, input=b"build\n\x81\n", capture_output=True, env=env)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.decode().splitlines() == [
        "* Welcome.",
        "you> build",
        "? bash: ffmpeg -version",
        "* Building",
        "* ffmpeg is installed.",
        "you> ?",
        r"* got '\ufffd'",
    ]


def test_a_closed_pipe_ends_the_chat_quietly(command):
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as chat:
        assert chat.stdout.readline() == b"* Welcome.\n"
        chat.stdout.close()
        chat.stdin.write(b"crash\n")
        chat.stdin.flush()
        assert (chat.wait(), chat.stderr.read()) == (0, b"")
