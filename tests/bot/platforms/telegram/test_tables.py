import pytest

from selfwright_bot.domain.chat import Card, Reply

TABLE = (
    "| Fruit | Count |\n|---|--:|\n| **pear** @someone | 3 |\n| [fig](https://example.com/f) | |"
)


async def test_a_table_is_a_real_one_and_the_text_around_it_stays(api, bot, member):
    around = "*See* https://example.com/a, <b>or</b> /undo", "> quoted", "```sh\nls\n```"
    [shown] = await bot.post(api.dm(member), Reply("\n\n".join([around[0], TABLE, *around[1:]])))
    assert shown.text.splitlines() == [
        "See https://example.com/a, <b>or</b> /undo",
        "Fruit\tCount",
        "pear @someone\t3",
        "fig\t ",
        "quoted",
        "ls",
    ]
    assert shown.links == ["https://example.com/a", "https://example.com/f"]
    assert (shown.pings, api.tappable(shown), api.refusals) == ([], [], [])
    _, table, quote, code = api.posted(shown).blocks
    assert (quote["type"], code["language"]) == ("blockquote", "sh")
    assert [(each["align"], each.get("is_header")) for each in table["cells"][0]] == [
        ("left", True),
        ("right", True),
    ]
    assert table["cells"][1][0]["text"][0] == {"type": "bold", "text": "pear"}


async def test_a_reply_that_was_edited_in_a_group_ends_with_a_real_table(api, bot):
    [shown] = await bot.post(room := api.channel(), Reply(TABLE, done=False))
    assert not api.posted(shown).blocks
    for _ in range(2):
        await bot.adapter.edit(bot.place(room), shown.id, *bot.adapter.render(Reply(TABLE)))
    assert [each["type"] for each in api.posted(shown).blocks] == ["table"]


@pytest.mark.parametrize(
    "markdown",
    [
        "|" + "a|" * 21 + "\n|" + "-|" * 21,
        "|a|b|\n|-|-|\n" + "|1|2|\n" * 510,
        "|a|b|\n|-|-|\n|1|2|surplus|",
        "```\n|a|b|\n|-|-|\n|1|2|surplus|\n```\n\n|a|b|\n|-|-|\n|1|2|surplus|",
    ],
    ids=["too wide", "too long", "a surplus cell", "and the same as code"],
)
async def test_a_table_that_would_be_refused_or_lose_text_stays_text(api, bot, member, markdown):
    shown = await bot.post(api.dm(member), Reply(markdown))
    assert shown and not any(api.posted(each).blocks for each in shown) and not api.refusals


async def test_the_buttons_of_a_decision_are_green_and_red(api, bot, member):
    [shown] = await bot.post(api.dm(member), Card("c:1", "Install", (), "", "Waiting", open=True))
    assert api.posted(shown).colours == {"Approve": "success", "Reject": "danger"}
