"""All that a post can hold, as it reaches the bot."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from selfwright_bot.domain.chat import Attachment
from selfwright_bot.platforms.slack.blocks import TOO_MUCH
from selfwright_bot.platforms.slack.content import LONGEST, content_of, full_text
from selfwright_bot.platforms.slack.incoming import Ignored, message_from
from selfwright_bot.platforms.slack.pastes import LongPastes

EVENT = {"type": "message", "channel": "D1", "user": "U1", "ts": "1.1"}


def read(**fields):
    return message_from(EVENT | fields, "U0BOT")


def node(kind, *elements, **fields):
    return {"type": kind, **({"elements": list(elements)} if elements else {}), **fields}


def text(words, kind="text", **fields):
    return node(kind, text=words, **fields)


def section(*elements):
    return node("rich_text_section", *elements)


def rich(*elements):
    return node("rich_text", section(*elements))


def file(name, **fields):
    return {"id": f"F{len(name)}", "name": name, "url_private": f"https://f/{name}", **fields}


def test_pasted_cells_are_a_table():
    rows = [
        [text("City", "raw_text"), rich(text("Sum", style={"bold": True}))],
        [text("Porto | <N>\nside", "raw_text"), node("raw_number", value=0), None],
    ]
    pasted = {"blocks": [node("table", rows=rows)], "fallback": "[no preview available]"}
    message = read(text="add these up", attachments=[pasted])
    assert message.text.splitlines() == [
        "add these up",
        "",
        "| City | *Sum* |  |",
        "| --- | --- | --- |",
        "| Porto \\| <N><br>side | 0 |  |",
    ]
    assert (message.quote, message.unread) == ("", ())


def test_rich_text_is_read_once_with_its_structure():
    blocks = node(
        "rich_text",
        section(
            node("user", user_id="U0BOT"),
            text(" ask "),
            node("usergroup", usergroup_id="S1"),
            text(" in "),
            node("channel", channel_id="C1"),
            node("emoji", name="wave", skin_tone=2),
            node("date", timestamp=86400, format="{date}"),
            text(" <@U0BOT>\n"),
        ),
        node("rich_text_list", section(text("tent")), style="ordered", offset=2, indent=1),
        node("rich_text_quote", text("a\nb")),
        node("rich_text_preformatted", node("link", url="https://e.com/?a&b", text="docs")),
    )
    mirror = "<@U0BOT> ask <!subteam^S1|@ops> in <#C1|général>:wave:\nc. tent\n&gt; a\n&gt; b"
    assert read(text=mirror, blocks=[blocks]).text.splitlines() == [
        "ask @ops in #général:wave::skin-tone-2:1970-01-02 00:00 UTC <@U0BOT>",
        "    3. tent",
        "> a",
        "> b",
        "```",
        "docs (https://e.com/?a&b)",
        "```",
    ]


def test_a_command_is_the_same_from_blocks():
    blocks = [rich(text("!users add "), node("user", user_id="U2"))]
    assert read(text="!users add <@U2>", blocks=blocks).text == "!users add slack:U2"


ONE, TWO = text("one", "plain_text"), text("two", "mrkdwn")


@pytest.mark.parametrize(
    "block",
    [
        node("section", text=ONE, fields=[TWO]),
        node("section", text=ONE, accessory=node("button", text=TWO, action_id="a")),
        node("context", ONE, node("image", alt_text="two")),
        node("actions", node("checkboxes", options=[{"text": ONE, "description": TWO}])),
        node("input", label=ONE, element=node("plain_text_input", initial_value="two")),
        text("one **two**", "markdown"),
        node("image", title=ONE, image_url="https://e.com/two.png"),
        node("video", title=ONE, video_url="https://e.com/two"),
        node("plan", title="one", tasks=[node("task_card", output=rich(text("two")))]),
        node("carousel", node("card", title=ONE, body=TWO)),
        node("container", title=ONE, child_blocks=[node("alert", text=TWO)]),
        node("layout", label="one", rows=[{"items": [{"block": node("header", text=TWO)}]}]),
        node("data_table", caption="one", rows=[[node("action_cell", fallback=TWO)]]),
        node("data_visualization", title="one", chart={"segments": [{"label": "two"}]}),
        rich(text("one", "tag"), node("message_mention", url="https://e.com/two")),
        node("not_invented_yet", title=ONE, text="two"),
    ],
    ids=lambda block: block["type"],
)
def test_each_kind_of_block_gives_its_words_once(block):
    message = read(text="Read this", blocks=[block, node("divider")])
    assert [message.text.count(word) for word in ("Read this", "one", "two")] == [1, 1, 1]
    assert message.unread == ()


def test_a_forward_is_quoted_once_with_its_files_and_neither_commands_nor_mentions():
    words = rich(text("!undo "), node("user", user_id="U0BOT"))
    inner = {"is_share": True, "author_name": "Юля", "text": "deeper", "files": [file("b.pdf")]}
    forward = {
        "is_share": True,
        "author_name": "李雷",
        "text": "!undo <@U0BOT>",
        "fallback": "李雷: !undo",
        "blocks": [words | {"block_id": "a"}],
        "message_blocks": [{"message": {"blocks": [words], "attachments": [inner]}}],
        "files": [file("三月.csv"), file("b.pdf")],
    }
    message = read(channel="C1", text="", attachments=[forward])
    assert (message.text, message.addressed, message.unread) == ("", False, ())
    assert message.quote == "李雷: !undo @U0BOT\nЮля: deeper"
    assert [each.name for each in message.attachments] == ["三月.csv", "b.pdf"]


def test_files_are_taken_or_explained():
    files = [
        file("a.py", mode="snippet"),
        file("canvas", filetype="quip", title="Plan"),
        file("Budget2", is_external=True),
        {"id": "Fa", "mode": "tombstone"},
        {"id": "Fb", "mode": "hidden_by_limit"},
        {"id": "Fc", "file_access": "check_file_info"},
    ]
    message = read(files=files, blocks=[rich(node("file", file_id="F4"))])
    assert message.attachments == (
        Attachment("a.py", "https://f/a.py"),
        Attachment("Plan.html", "https://f/canvas"),
        Attachment("file", "Fc"),
    )
    for reason, said in zip(("outside Slack", "deleted", "hides"), message.unread, strict=True):
        assert reason in said
    assert message.quote == "Budget2 (https://f/Budget2)"


@pytest.mark.parametrize(
    ("fields", "unread"),
    [
        ({"subtype": "hologram", "text": "hi"}, 'a message of the kind "hologram"'),
        ({"hologram": {}}, "a message of an unknown kind"),
        ({"blocks": [node("call", call_id="R1")]}, 'a part of the kind "call"'),
        ({"attachments": [{"is_share": True}]}, "a forwarded message"),
    ],
)
def test_what_cannot_be_read_is_named(fields, unread):
    assert read(**fields).unread == (unread,)


def test_depth_and_size_are_bounded():
    block, forward = text("core"), {"text": "core"}
    for _ in range(2000):
        block, forward = node("rich_text_quote", block), {"attachments": [forward]}
    for fields in (
        {"blocks": [block]},
        {"attachments": [{"blocks": [block]}]},
        forward,
        {"blocks": [text("x")] * 50_000},
        {"text": "x" * 10**6},
    ):
        message = read(**fields)
        assert TOO_MUCH in message.unread and len(message.text) <= LONGEST


KEYS = """
    type subtype text blocks attachments files file elements rows fields message previous_message
    message_blocks edited ts thread_ts style url id name mode title is_share value indent timestamp
    user_id file_id slack_file chart fallback
""".split()  # noqa: SIM905
KINDS = """
    message_changed file_share rich_text rich_text_section rich_text_list rich_text_quote table text
    mrkdwn raw_number link user emoji date file image section data_visualization tombstone <@U0BOT>
""".split()  # noqa: SIM905
leaves = st.sampled_from([*KINDS, None, True, -1, 10**30, float("inf"), ""]) | st.text(max_size=8)


def objects(values):
    rest = st.dictionaries(st.sampled_from(KEYS), values, max_size=4)
    return st.builds(lambda kind, more: {"type": kind} | more, st.sampled_from(KINDS), rest)


values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | objects(inner))
posts = st.fixed_dictionaries(
    {}, optional=dict.fromkeys(("text", "blocks", "attachments", "files", "edited"), values)
)
seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


@seeded
@given(posts)
@pytest.mark.slow
def test_any_dm_gives_something_to_read_or_says_what_it_could_not(post):
    message = read(**post)
    assert LongPastes().heard(message) == [message]
    said = message.text or message.quote or message.attachments or message.unread
    assert said or "U0BOT" in repr(post)
    assert all(file.name in full_text(content_of(post)) for file in message.attachments)


@seeded
@given(st.dictionaries(st.sampled_from([*KEYS, "user", "channel"]), values, max_size=4))
def test_any_event_gives_a_message_or_a_reason(fields):
    message = read(**fields)
    assert isinstance(message, Ignored) or (message.id and message.place.chat)
