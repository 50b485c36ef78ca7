import base64
import json
import struct

import pytest

from selfwright_bot.containers.frames import ToolResult
from selfwright_bot.domain.chat import Attachment
from tests.standins.model import call
from tests.support.small_bot import returning, small_bot

LOCKED = b"%PDF-1.7 /Encrypt"


def png(side=10, size=0):
    return (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", side, side)).ljust(size, b"\0")


def pdf(pages):
    return b"%PDF-1.7" + b" /Type /Page" * pages


def image(data):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}


@pytest.fixture
async def bot(tmp_path, model):
    model.on("", "Seen.")
    async with small_bot(tmp_path, model) as bot:
        yield bot


async def send(bot, **files):
    bot.files |= files
    return await bot.say("look", attachments=tuple(Attachment(name, name) for name in files))


def seen(model):
    blocks = [block for each in model.requests[-1].body["messages"] for block in each["content"]]
    return [base64.b64decode(block["source"]["data"]) for block in blocks if "source" in block]


def stored_pieces(bot):
    return bot.store._db.value("SELECT count(*) FROM media")


@pytest.mark.parametrize("names_blocks", [True, False])
async def test_only_the_locked_pdf_goes_and_both_learn_why(model, bot, names_blocks):
    model.names_blocks = names_blocks
    await send(bot, photo=png())
    notice, answer = sorted(await send(bot, locked=LOCKED, fine=pdf(1), other=png(11)))
    assert answer == "Seen." and seen(model) == [png(), pdf(1), png(11)]
    why = "password protected" if names_blocks else "Could not process"
    for told in (notice, model.requests[-1].text):
        assert "uploads/locked" in told and why in told
    model.refusals.clear()
    assert await bot.say("thanks") == ["Seen."] and not model.refusals


@pytest.mark.slow
async def test_a_fifth_scan_pushes_out_the_oldest_alone(model, bot):
    scans = [png(side, 4_900_000) for side in range(1, 6)]
    for number, scan in enumerate(scans):
        posts = await send(bot, **{f"scan{number}": scan})
    assert "uploads/scan0 now. A request to the model holds 32 MB" in min(posts)
    assert seen(model) == scans[1:] and not model.refusals
    assert "Left out here: uploads/scan0." in model.requests[-1].history
    bot.queue.start_over(bot.id)
    await bot.settled()
    assert not stored_pieces(bot)


@pytest.mark.parametrize(("side", "batches", "kept"), [(10, 6, 100), (4000, 2, 20)])
async def test_of_too_many_images_the_newest_stay(model, bot, side, batches, kept):
    images = [png(side + number) for number in range(18 * batches)]
    for start in range(0, len(images), 18):
        posts = await send(bot, **{f"i{start + n}": images[start + n] for n in range(18)})
    assert seen(model) == images[-kept:] and "uploads/i0, uploads/i1" in min(posts)


@pytest.mark.parametrize(("pages", "kept"), [((60, 10, 50), (10, 50)), ((5, 10, 300), (5, 10))])
async def test_of_too_many_pages_one_pdf_goes(model, bot, pages, kept):
    await send(bot, photo=png())
    for count in pages:
        await send(bot, **{f"p{count}": pdf(count)})
    assert seen(model) == [png(), *map(pdf, kept)]


async def test_a_refusal_for_another_reason_costs_no_image(model, bot):
    await send(bot, photo=png())
    model.fail(400, times=2)
    assert "refused the request" in (await bot.say("and?"))[0]
    await bot.say("again")
    assert seen(model) == [png()]


async def test_an_error_with_a_screenshot_is_accepted_also_as_the_release_stored_it(model, bot):
    content = [{"type": "text", "text": "No such button."}, image(png(size=100_000))]
    old = {"type": "tool_result", "tool_use_id": "1", "content": content, "is_error": True}
    bot.store.transcripts.append(bot.id, "user", content[:1])
    bot.store.transcripts.append(bot.id, "assistant", [call("click") | {"id": "1"}])
    bot.store.transcripts.append(bot.id, "user", [old])
    bot.link.call = returning(ToolResult(content=content, is_error=True))
    model.on("click", call("click"), "It failed.")
    assert await bot.say("click") == ["It failed."] and not model.refusals
    assert json.dumps(model.requests[-1].body).count(content[1]["source"]["data"]) == 2
    assert model.requests[-1].history.count("as an error") == 2
    assert stored_pieces(bot) == 2
