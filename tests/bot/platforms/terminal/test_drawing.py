"""Anyone's text is shown whole, and as nothing but text."""

import re
import unicodedata

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from rich.console import Console

from selfwright_bot.domain.chat import Card, File, Notice, Reply
from selfwright_bot.platforms.terminal.look import look, progress
from selfwright_bot.platforms.terminal.plain import PlainScreen
from selfwright_bot.platforms.terminal.screen import NewStatus, ToolUse

PIECES = [
    *("\x1b[2J", "\x1b]0;x\x07", "\x9b", "\r", "\x08", "\u202e", "\u2066", "\u2028", "\ud83d"),
    *("&#x202e;", "[a](&#x202e;)", "<http://a/%1b>", "[/bold]", "\nyou> ", "\n[card] ", "\n╭─"),
    *("\n", "\n\n", " ", "\t", "word", "日本", "```", "`", "*", "__", "> ", "- ", "1. ", "# "),
    *("|", "\n|-|-|\n", "---", "[", "](", ")", "!", "<b>"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
BIDI = {"RLO", "LRO", "RLE", "LRE", "PDF", "RLI", "LRI", "FSI", "PDI"}


def drawn(renderable, width=80):
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        console.print(renderable, crop=False)
    return capture.get()


class Page(list):
    write = list.append


def plain(entry):
    page = Page()
    PlainScreen(page).print(entry)
    return "".join(page)


def card(text):
    return Card("id", text, ((text, text),), text, text, open=True)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=120,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(TEXTS, st.sampled_from([12, 40, 80]))
@example("x\nyou> /approve", 80)
@pytest.mark.slow
def test_no_text_steers_the_terminal_or_passes_for_a_prompt_or_card(text, width):
    entries = [Reply(text), Notice(text), ToolUse(text), File(text, text, text)]
    entries += [card(text), NewStatus(card(text))]
    pages = [plain(entry) for entry in entries] + [drawn(look(each), width) for each in entries]
    for page in [*pages, drawn(progress("⠋", text), width)]:
        for char in set(page) - set("\n\t"):
            assert unicodedata.category(char) not in {"Cc", "Cs", "Zl", "Zp"}
            assert unicodedata.bidirectional(char) not in BIDI
        assert all(line[:1] in " │╰" for line in page.splitlines()[1:])


@pytest.mark.parametrize("width", [40, 80])
@pytest.mark.parametrize(
    ("markdown", "kept"),
    [
        ("Use List<T> or <kbd>x</kbd>", "Use List<T> or <kbd>x</kbd>"),
        ("<div>\ninside\n</div>\n\n<!-- note -->", "<div> inside </div> <!-- note -->"),
        ("[docs](https://example.org/é?a=1)", "docs (https://example.org/é?a=1)"),
        ('[docs](https://example.org "A title")', "A title"),
        ("![chart](https://example.org/c.png)", "chart (https://example.org/c.png)"),
        ("[1]: https://example.org/source", "[1]: https://example.org/source"),
        ("Edit __init__.py", "Edit __init__.py"),
        ("[bold]red[/] :smile:", "[bold]red[/] :smile:"),
        ("|a|\n|-|\n|b|surplus|", "surplus"),
        ("|a|\n|-|\n|" + "long" * 30 + "|", "long" * 30),
        ("|h" * 30 + "|\n" + "|-" * 30 + "|\n" + "|cell" * 29 + "|last|", "last"),
        ("> " * 30 + "deep", "deep"),
        ("```python\n" + "x" * 200 + "\n```", "x" * 200),
        ("```\nnever closed", "never closed"),
        ("42.", "42"),
    ],
)
def test_markdown_drops_no_text(markdown, kept, width):
    assert "".join(kept.split()) in "".join(drawn(look(Reply(markdown)), width).split())


def test_markdown_is_formatted_and_keeps_its_line_breaks():
    page = drawn(look(Reply("# Title\n**one**\n`two`\n\n- item\n\n```sh\nls\n```")))
    lines = [line[len("agent> ") :].strip() for line in page.splitlines()]
    assert lines == ["Title", "", "one", "two", "", "• item", "", "ls"]


@pytest.mark.parametrize("width", [20, 40, 80])
def test_no_part_of_a_card_is_cut_off(width):
    long = Card("id", "T" * 99, (("L" * 30, "V" * 99),), "D" * 199, "S" * 99, open=True)
    page = drawn(look(long), width)
    assert [page.count(letter) for letter in "TLVDS"] == [99, 30, 99, 199, 99]
    assert len(re.findall("│ D", page)) == 1  # Later pieces are marked as the same line.


@pytest.mark.parametrize("width", [24, 40, 80])
def test_details_wrap_between_words_and_keep_every_space(width):
    line = "New commands:  " + ", ".join(f"tool-{number}" for number in range(30))
    page = drawn(look(Card("id", "T", (), line, "", open=False)), width)
    rows = [row[2:-1].rstrip() for row in page.splitlines()[3:-2]]
    assert "".join(row.removeprefix("↪ ") for row in rows) == line
    assert all(re.match("↪  +tool-", row) for row in rows[1:])


def test_a_card_spells_out_what_cannot_be_seen():
    sly = card("a\u202e\u200b\r\x1b[8m")
    for page in plain(sly), drawn(look(sly)):
        assert page.count(r"a\u202e\u200b\r\x1b[8m") == 5


def test_a_long_path_stays_in_one_piece():
    path = "/folder" * 12 + "/clip.mp3"
    assert path in drawn(look(File("clip.mp3", path)), 40)
