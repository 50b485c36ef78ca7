import pickle
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from selfwright_bot.domain.chat import Card, Notice, Reply
from selfwright_bot.domain.text import visible
from selfwright_bot.platforms.slack.outgoing import render
from selfwright_bot.platforms.slack.parts import JOINER, literal
from selfwright_bot.platforms.slack.splitting import split_markdown
from tests.standins.slack_blocks import check_blocks, read

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.too_slow],
)
PINGS = ["<!channel>", "<!here|here>", "<@U123>", "<!subteam^S1>", "@here", "@everyone"]
MARKUP = ["```", "```py\n", "\n```\n", "~~~", "`", "**", "_", "> ", "- ", "|a|b|\n|-|-|\n", "\\"]
MARKUP += ["# ", "\n---\n", "|", "\n|x|\n", "[", "](", "&#64;here"]
WORDS = ["\n", "\n\n", "\r\n", " ", "    ", "word", "List<T>", "&", "😀", "字", "\u202e"]
texts = st.lists(st.sampled_from(PINGS + MARKUP + WORDS), max_size=60).map("".join)
long_texts = st.builds(lambda text, times: text * times, texts, st.sampled_from([1, 1, 40]))

COMMANDS = ("help", "undo", "new", "memory", "status", "users", "install")


def reading(part):
    return read({"blocks": part.blocks, "text": part.preview})


def size(part):
    return len(part.blocks[0].get("text") or reading(part).text)


@seeded
@given(texts, texts)
def test_splitting_loses_nothing_and_leaves_finished_pieces_alone(text, more):
    pieces = split_markdown(text, 64)
    assert "".join(piece.body for piece in pieces) == text
    assert all(len(str(piece)) <= 64 for piece in pieces)
    assert split_markdown(text + more, 64)[: len(pieces[:-1])] == pieces[:-1]


@seeded
@given(long_texts)
@example("😀" * 9000)
@example("<a" * 9000)
@example("- @here```py\n" * 2)
@example("&#64;here")
@example("|a|b|\n|-|-|\n|`x|@here`|")
@pytest.mark.slow
def test_a_reply_fits_pings_nobody_and_keeps_every_character(text):
    sent = ""
    for part in render(Reply(text)):
        check_blocks(part.blocks)
        assert reading(part).pings == []
        sent += part.blocks[0].get("text", reading(part).text).replace(JOINER, "")
        if part.plain:  # What is sent instead, if Slack refuses the Markdown.
            fallback = replace(part, blocks=[literal(part.plain)])
            check_blocks(fallback.blocks)
            assert reading(fallback).pings == []
            assert (
                reading(fallback).text.split() == part.blocks[0]["text"].replace(JOINER, "").split()
            )
    assert len(sent) <= 7 * len(text)
    rest = iter(sent)
    assert all(character in rest for character in "".join(text.split()))


@seeded
@given(long_texts)
def test_a_notice_fits_and_reads_as_it_was_written(text):
    parts = render(Notice(text))
    for part in parts:
        check_blocks(part.blocks)
        assert reading(part).pings == []
    assert "".join(reading(part).text for part in parts).split() == text.split()


@settings(seeded, max_examples=60)
@given(texts, st.lists(st.tuples(texts, long_texts), max_size=8), long_texts)
@example("😀" * 75, [("a", "😀" * 285)] * 6, "😀" * 1250)
@pytest.mark.slow
def test_a_card_fits_and_shows_or_attaches_everything(title, facts, details):
    card = Card("id", title, tuple(facts), details, "", True, "https://example.com")
    *attached, last = render(card)
    *attached_later, later = render(replace(card, status="\U000e0041" * 500, open=False))
    assert attached == attached_later
    for part in (last, later):
        check_blocks(part.blocks)
        assert reading(part).pings == []
    whole = attached[0].source.decode() if attached else reading(last).text
    assert visible(details).strip() in whole
    for value in (title, *(f"{label}: {value}" for label, value in facts)):
        assert visible(value).replace("\n", " ⏎ ").strip() in whole


def test_a_notice_names_commands_as_they_are_typed_in_slack_and_leaves_paths_alone():
    paths = " /memory/a.md /help.txt /newer a/new https://example.com/status"
    [part] = render(
        Notice("/help lists them (/undo 2), or start over with /new." + paths), COMMANDS
    )
    assert reading(part).text == "!help lists them (!undo 2), or start over with !new." + paths
    [part] = render(Notice("bash: ls /memory", done=False), COMMANDS)
    assert reading(part).text == "bash: ls /memory"


def test_a_stray_backtick_in_one_list_item_does_not_affect_the_next():
    [part] = render(Reply("- a `\n- `List<T>` or List<U>"))
    assert reading(part).text == "a `\nList<T> or List<U>"
    assert "`List<T>`" in part.blocks[0]["text"]


def test_a_long_code_block_is_closed_and_reopened():
    lines = [f"    call({number}, List<T>, **kwargs)" for number in range(400)]
    parts = render(Reply("````python\n" + "\n".join(lines) + "\n````"))
    assert len(parts) > 2
    for part in parts:
        text = part.blocks[0]["text"]
        assert text.startswith("````python\n") and text.endswith("\n````")
    assert [line for part in parts for line in reading(part).text.splitlines()] == lines


TABLE = "| a | b |\n|---|---|\n"
AWKWARD = {
    "3,000 rows and a huge cell": TABLE + f"| {'x' * 10_000} | y |\n" + "| 1 | 2 |\n" * 3000,
    "100 rows and a long cell": TABLE + f"| {'x' * 1500} | y |\n" + "| 1 | 2 |\n" * 100,
    "a long header": f"| {'h' * 950} |\n|-|\n" + "1\n" * 5000,
    "a long header and long words": f"| {'h' * 950} |\n|-|\n" + f"a {'x' * 2600}\n" * 9,
    "short rows": ("|a" * 600 + "\n" + "|-" * 600 + "\n" + "x\n" * 500 + "\n") * 3,
    "many tables": (TABLE + "\n") * 200,
    "many headings": "# a\n" * 2000,
    "a long info string": "```" + "i" * 900 + "\n" + "code\n" * 4000,
    "deep nesting": "> - " * 3000 + "x",
    "backticks": " ".join("`" * count for count in range(1, 150)),
    "brackets": "@" + "[a](" * 3000,
    "one line": "x" * 100_000,
}


@pytest.mark.parametrize("text", AWKWARD.values(), ids=AWKWARD)
def test_awkward_markdown_stays_within_slacks_limits_and_near_its_own_size(text):
    parts = render(Reply(text))
    for part in parts:
        check_blocks(part.blocks)
    assert len(text.strip()) * 0.9 <= sum(map(size, parts)) <= 7 * len(text)


def test_tables_and_headings_past_slacks_limits_keep_their_formatting():
    parts = render(Reply((TABLE + "| 1 | 2 |\n\n") * 2 + "# a\n" * 30))
    assert [part.blocks[0]["type"] for part in parts] == ["markdown"] * 3


async def test_the_renderer_and_its_parts_can_go_to_another_process(new_adapter):
    parts = pickle.loads(pickle.dumps(new_adapter().render))(Reply("hi"))
    assert pickle.loads(pickle.dumps(parts)) == render(Reply("hi"))


def test_a_long_table_repeats_its_header():
    header = "| n | square |\n|---|---|\n"
    parts = render(Reply(header + "".join(f"| {n} | {n * n} |\n" for n in range(600))))
    assert len(parts) > 1
    assert all(part.blocks[0]["text"].startswith(header) for part in parts)


def test_prose_is_cut_between_paragraphs():
    paragraph = "A sentence. " * 100 + "\n\n"
    assert [piece.body for piece in split_markdown(paragraph * 3, 3000)] == [
        paragraph * 2,
        paragraph,
    ]


def test_hidden_characters_are_spelled_out_and_emoji_are_not():
    assert visible("⚠️ é\u00a0\u3164\x1b\u2028a\ufe0f") == (
        "⚠️ é⟨U+00A0⟩⟨U+3164⟩⟨U+001B⟩⟨U+2028⟩a⟨U+FE0F⟩"
    )
