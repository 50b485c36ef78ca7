"""The bot's end of the link, given what no sound runner sends."""

import asyncio
import json
import random
import socket

import pytest

from selfwright_bot.containers import link as module
from selfwright_bot.containers.frames import LARGEST_FRAME, Interrupted
from selfwright_bot.containers.link import MOST_FRAMES, LimitedReader, Link

PONG = b'{"type": "pong"}\n'
TOOL = {"name": "bash", "description": "Run", "input_schema": {"type": "object", "default": 1}}
SERVER = {"name": "a", "status": "failed", "error": "No", "tools": ["x"]}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}
FRAMES = [
    {"type": "state", "tools": [TOOL], "servers": [SERVER]},
    {"type": "result", "id": "1", "content": [{"type": "text", "text": "hi"}, IMAGE]},
    {"type": "progress", "id": "1", "text": "half"},
    {"type": "pong"},
]
ODD = [None, True, -1, 10**400, float("nan"), float("inf"), "", "\ud800", "\0", [], {}, [[{}]]]


async def hears(data, meter=None, hide=str, progress=len):
    """The link after it has read all of this, and the result of a call that was waiting."""
    ours, theirs = socket.socketpair()
    with theirs:
        _, writer = await asyncio.open_unix_connection(sock=ours)
        reader = asyncio.StreamReader()
        reader.feed_data(data)
        reader.feed_eof()
        link = Link(reader, writer, lambda: hide)
        call = asyncio.create_task(link.call("bash", {}, "1", progress=progress))
        await asyncio.sleep(0)
        await link.serve([], meter or LimitedReader(), lambda: None)
        return link, await call


def line(frame):
    return json.dumps(frame).encode() + b"\n"


def with_odd_value(value, chance):
    if not isinstance(value, dict | list) or chance.random() < 0.1:
        return chance.choice(ODD)
    copy = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = with_odd_value(value[key], chance)
    return copy


def with_odd_bytes(data, chance):
    at = chance.randrange(len(data))
    junk = chance.choice([b"", b"\n", b"[" * 5000, b"1e999", b"\\udc00", chance.randbytes(3)])
    return data[:at] + junk + data[at + chance.randrange(4) :]


@pytest.mark.slow
async def test_mangled_frames_end_in_a_reason_or_in_what_the_model_can_be_sent():
    chance, endings = random.Random(6), set()
    for _ in range(2000):
        frame = chance.choice(FRAMES)
        odd = line(with_odd_value(frame, chance)), with_odd_bytes(line(frame), chance)
        link, result = await hears(chance.choice(odd))
        taken = [link.ended, link.state.model_dump(), result.model_dump()]
        json.dumps(taken, ensure_ascii=False, allow_nan=False).encode()
        endings.add(link.ended[:13])
    assert endings == {"It closed the", "It sent a bad", "It sent somet"}


@pytest.mark.parametrize("over", [0, 1])
async def test_a_frame_may_be_as_large_as_stated_and_no_larger(over):
    link, result = await hears(line(FRAMES[1]).rjust(LARGEST_FRAME + over))
    assert result.text == (Interrupted().text if over else "hi")
    assert isinstance(result, Interrupted) == bool(over)
    assert ("over 16,777,216 bytes" in link.ended) == bool(over)


async def test_a_large_frame_is_checked_as_a_small_one_is_and_its_text_is_cut():
    long = {"type": "text", "text": "\ud83d" + "a" * 2**20}
    _, result = await hears(line(FRAMES[1] | {"content": [long, IMAGE]}))
    assert result.text == "\ufffd" + "a" * 399_999 and result.content[1].model_dump() == IMAGE
    link, _ = await hears(line(FRAMES[0]).rjust(2**20))
    assert link.state.tools[0].name == "bash"
    link, _ = await hears(line(FRAMES[1] | {"content": [{}] * 200_000}))
    assert link.ended.startswith("It sent a bad content")


async def test_a_flood_ends_the_link_and_connecting_again_does_not_help(monkeypatch):
    monkeypatch.setattr(module, "_WINDOW_SECONDS", 3600)
    meter = LimitedReader()
    assert (await hears(PONG * MOST_FRAMES, meter))[0].ended == "It closed the link."
    assert "over 2,000 messages" in (await hears(PONG, meter))[0].ended
    monkeypatch.setattr(module, "_WINDOW_SECONDS", 0)
    assert (await hears(PONG, meter))[0].ended == "It closed the link."


async def test_bytes_are_limited_as_well_as_frames(monkeypatch):
    monkeypatch.setattr(module, "MOST_BYTES", 1000)
    assert "1,000 bytes" in (await hears(PONG.rjust(600) * 2))[0].ended


async def test_progress_and_instructions_are_masked_before_they_are_cut(monkeypatch):
    monkeypatch.setattr(module, "_PROGRESS_SECONDS", 3600)

    def hide(text):
        return text.replace("s3cret", "${A}")

    told = []
    progress = [{"type": "progress", "id": id, "text": "x" * 196 + "s3cret!"} for id in "2111"]
    state = {**FRAMES[0], "servers": [{**SERVER, "instructions": "x" * 1995 + "s3cret" * 9}]}
    link, _ = await hears(b"".join(map(line, [*progress, state])), hide=hide, progress=told.append)
    assert told == ["x" * 196 + "${A}"]
    assert link.state.servers[0].instructions == "x" * 1995 + "${A}…"
