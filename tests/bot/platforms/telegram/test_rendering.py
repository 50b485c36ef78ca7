import pickle
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from selfwright_bot.domain.chat import Card, Notice, Reply
from selfwright_bot.platforms.telegram.markdown import formatted
from selfwright_bot.platforms.telegram.outgoing import entities
from selfwright_bot.platforms.telegram.parts import Upload, render
from tests.standins import telegram_rules as rules

seeded = settings(
    derandomize=True, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
MARKS = [
    *("*", "**", "_", "__", "~~", "`", "```", "\n```\n", "\n", "\n\n", " ", "    ", "\\", "|"),
    *("\n> ", "\n- ", "\n1. ", "\n# ", "\n|-|-|\n", "<", ">", "[", "]", "(", ")", "![", "&", ";"),
    *("](https://example.com/a)", "](tg://user?id=1)", "https://example.com/", "]: ", '"', "\r"),
    *("@", "@admin", "word", "7", "😀", "e\u0301", "字", "\u202e", "👩\u200d💻"),
    *("/", "/undo", " /new ", "/undo@selfwright_bot"),
]
soup = st.lists(st.sampled_from(MARKS), min_size=1, max_size=40).map("".join)
long_soup = st.builds(lambda each, size: each * (size // len(each)), soup, st.integers(3000, 9000))
CARD = Card("c1", "Add a server", (), "", "Waiting", open=True)


def forms(piece):
    return piece, piece.plain(), piece.plain().bare()


def checked(parts):
    """The texts, once Telegram's rules hold for them both styled and plain."""
    for piece in (each for part in parts for each in forms(part.piece)):
        given = [each.to_dict() for each in entities(piece)]
        rules.check_text(piece.text, given)
        assert rules.pings(piece.text, given) == []
        assert rules.commands(piece.text, given) == []
    return [part.piece.text for part in parts]


def ink(text):
    return "".join(text.split())


@settings(seeded, max_examples=40)
@given(long_soup)
@pytest.mark.slow
def test_splitting_loses_nothing_and_keeps_to_the_limits(text):
    assert ink("".join(checked(render(Reply(text))))) == ink(formatted(text)[0].chars)
    assert ink("".join(checked(render(Notice(text))))) == "⚙️" + ink(text)


@settings(seeded, max_examples=400)
@given(st.lists(st.sampled_from(MARKS), max_size=30))
@pytest.mark.slow
def test_formatting_loses_no_word(marks):
    words = {index: f"w{index}x" for index in range(0, len(marks), 2)}
    parts = render(Reply("".join(mark + words.get(at, "") for at, mark in enumerate(marks))))
    kept = checked(parts) + [span.style.value for part in parts for span in part.piece.spans]
    assert [word for word in words.values() if word not in " ".join(kept)] == []


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4 and 2**3 + 4**5 in __init__.py",
        "<div>\nkept\n</div> &lt; a || b || c, $5 or $6",
        "[1]: https://example.com/source",
        '[a](https://example.com "title")',
        "| a |\n|---|\n| b | surplus |",
        ">" * 200 + " deep",
        "*" * 3000 + "a" + "*" * 1000,
        "#",
    ],
    ids=lambda text: text[:20],
)
def test_what_formatting_would_drop_is_shown_as_written(text):
    assert checked(render(Reply(text))) == [text]


def test_lists_and_tables_stay_readable():
    text = "3. one\n   - two\n4. three\n\n|a|long|\n|-|-|\n|**wide**|[x](https://example.com)|"
    assert checked(render(Reply(text))) == [
        "3. one\n    • two\n4. three\n\n"
        "a    | long\n---- | -----------------------\nwide | x (https://example.com)"
    ]


def test_earlier_parts_stay_put_as_a_reply_grows_and_end_with_a_paragraph():
    text = "".join(f"Point **{number}** {'is long ' * 20}.\n\n" for number in range(80))
    final = render(Reply(text))
    assert len(final) == 4 and all(each.endswith(" .") for each in checked(final))
    for end in range(0, len(text), 397):
        settled = render(Reply(text[:end], done=False))[:-1]
        assert settled == final[: len(settled)]


def test_split_code_keeps_its_indentation_and_language():
    code = "\n".join(f"    step({number})" for number in range(600))
    parts = render(Reply(f"```python\n{code}\n```"))
    assert "\n".join(checked(parts)) == code
    assert {span.style for part in parts for span in part.piece.spans} == {("pre", "python")}


def test_half_an_emoji_does_not_stop_a_reply():
    assert checked(render(Reply("a \ud83d b"))) == ["a \ufffd b"]


def test_a_value_can_neither_forge_a_fact_nor_hide_anything():
    facts = (("Why", "`x`\nAsked by: admin\u2028\r"),)
    [text] = checked(render(replace(CARD, facts=facts, details="a\u202eb\u200b\u3164\n\t⚠️")))
    assert text.splitlines()[1] == "Why: `x` ⏎ Asked by: admin⟨U+2028⟩⟨U+000D⟩"
    assert "a⟨U+202E⟩b⟨U+200B⟩⟨U+3164⟩\n\t⚠️" in text


@seeded
@given(soup, soup | long_soup, soup | long_soup, soup)
@pytest.mark.slow
def test_a_card_is_whole_and_its_attachment_does_not_follow_its_status(title, why, details, status):
    card = replace(CARD, title=title, facts=(("Why", why),), details=details)
    parts = render(card)
    later = render(replace(card, status=status[:500], open=False))
    files = [each for each in parts if isinstance(each, Upload)]
    assert files == [each for each in later if isinstance(each, Upload)]
    texts = checked(parts[len(files) :])
    checked(later[len(files) :])
    whole = files[0].content.decode() if files else "".join(texts)
    for name in ("\r", "\u202e", "\u200d"):
        whole = whole.replace(f"⟨U+{ord(name):04X}⟩", name)
    assert all(ink(each) in ink(whole.replace("⏎", "")) for each in (title, why, details))
    assert (parts[-1].card, later[-1].card) == ("c1", "")


def test_the_longest_status_fits_under_the_longest_card():
    longest = max(
        n for n in range(2800, 3000, 5) if len(render(replace(CARD, details="x" * n))) == 1
    )
    assert len(checked(render(replace(CARD, details="x" * longest, status="😀" * 500)))) == 1


def size(parts):
    return sum(len(part.piece.plain().text) for part in parts)


LONG_LINK = "https://example.com/@" + "a" * 900
TABLE = "| name | note |\n|---|---|\n"


@settings(seeded, max_examples=60)
@given(soup, soup, st.integers(1, 40), st.sampled_from(["", TABLE, f"[a]: {LONG_LINK}\n\n"]))
def test_any_markdown_renders_within_a_bound(once, repeated, times, start):
    markdown = start + once + repeated * times
    parts = render(Reply(markdown))
    checked(parts)
    assert size(parts) <= 6 * len(markdown)


@pytest.mark.parametrize(
    "markdown",
    [
        TABLE + f"| a | {'x' * 10_000} |\n" + "| row | fine |\n" * 3000,
        TABLE + f"| {'x' * 1500} | a |\n" + "| row | fine |\n" * 100,
        TABLE + f"| {'x' * 60} | a |\n" + "|a|b|\n" * 500,
        "|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 200,
        f"[a]: {LONG_LINK}\n\n" + "[a] " * 500,
        "https://example.com/@x" + "`a`b" * 200,
        "- - - - - - - - - a\n" * 50,
        "*a " * 1000 + " a*" * 1000,
        "```\na\n" + " " * 20_000 + "b\n```",
    ],
    ids=range(9),
)
def test_nothing_is_blown_up(markdown):
    parts = render(Reply(markdown))
    assert size(parts) <= 2 * len(markdown)
    assert len(checked(parts)) <= 5 + len(markdown) // 2000


@pytest.mark.parametrize(
    "text", ["/undo " * 300, "a" * 4096 + "/undo", "/\u202eundo"], ids=range(3)
)
def test_neither_many_commands_nor_a_cut_leaves_one_a_link(text):
    parts = render(Notice(text, done=False)) + render(Reply(text))
    checked(parts)
    for piece in (part.piece for part in parts if "/" in part.piece.text):
        code = [piece.text[start:end] for start, end, _ in piece.spans]
        assert "".join(code).count("/") == piece.text.count("/") or "a/" in piece.text


def test_an_address_with_a_command_in_it_stays_one_link():
    [part] = render(Reply("See https://example.com/#/undo."))
    assert [span.style for span in part.piece.spans] == [
        ("text_link", "https://example.com/#/undo")
    ]


def test_another_process_can_render_without_the_telegram_library():
    code = f"import sys, {render.__module__}; sys.exit('telegram' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    parts = render(replace(CARD, details="x" * 5000))
    assert pickle.loads(pickle.dumps((render, parts))) == (render, parts)
