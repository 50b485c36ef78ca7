from difflib import unified_diff
from itertools import permutations
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import LCSseq

from selfwright_bot.domain import diffs
from selfwright_bot.domain.diffs import count, hunks, lines_of, merge, unified

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
texts = st.text("ab\n\f", max_size=24)
BASE = [f"line {number}\n" for number in range(12)]


@st.composite
def splices(draw):
    """Where an edit of BASE starts and ends, and how many lines it puts there."""
    start = draw(st.integers(0, len(BASE)))
    end = draw(st.integers(start, len(BASE)))
    return start, end, draw(st.integers(start == end, 4))


def edited(**by_author):
    lines = list(BASE)
    for author, (start, end, added) in sorted(by_author.items(), key=lambda e: e[1], reverse=True):
        lines[start:end] = [f"{author} {number}\n" for number in range(added)]
    return "".join(lines)


@seeded
@given(splices())
def test_lines_removed_are_modified_and_those_added_beyond_them_are_new(splice):
    start, end, added = splice
    assert count(edited(), edited(ours=splice)) == (max(0, added - (end - start)), end - start)


def test_lines_removed_in_one_hunk_do_not_pay_for_lines_added_in_another():
    assert count(edited(), edited(first=(0, 3, 0), second=(8, 8, 3))) == (3, 3)


@seeded
@given(texts, texts)
def test_no_change_escapes_the_count(old, new):
    added, modified = count(old, new)
    assert (added + modified == 0) == (old == new)
    assert -modified <= len(lines_of(new)) - len(lines_of(old)) <= added


@seeded
@given(splices(), splices())
def test_edits_merge_exactly_when_a_line_lies_between_them(ours, theirs):
    merged = merge(edited(), edited(ours=ours), edited(theirs=theirs))
    apart = ours[1] < theirs[0] or theirs[1] < ours[0]
    same_deletion = ours == theirs and not ours[2]
    if same_deletion:
        assert merged == edited(ours=ours)
    else:
        assert merged == (edited(ours=ours, theirs=theirs) if apart else None)


@seeded
@given(texts, texts, texts)
def test_a_merge_favours_no_side_and_keeps_a_lone_edit(base, ours, theirs):
    assert merge(base, ours, theirs) == merge(base, theirs, ours)
    assert merge(base, ours, base) == merge(base, ours, ours) == ours


@pytest.mark.parametrize("ours", ["a\nb\nc", "a\nb"])
def test_a_last_line_with_no_newline_is_never_joined_to_another(ours):
    assert merge("a\nb\n", ours, "a\nb\nd\n") is None


def patched(old, found):
    lines = lines_of(old)
    for hunk in reversed(found):
        lines[hunk.start : hunk.end] = hunk.lines
    return "".join(lines)


@seeded
@given(*[st.lists(st.sampled_from("aaabbcdefgh\n"), max_size=40).map("\n".join)] * 2)
@pytest.mark.parametrize("window", [2, 6, 4096])
def test_the_hunks_turn_the_old_text_into_the_new(window, old, new):
    with patch.object(diffs, "_WINDOW", window):
        assert patched(old, hunks(old, new)) == new


@seeded
@given(splices(), splices())
def test_a_diff_is_written_in_the_unified_format(first, second):
    first, second = sorted([first, second])
    assume(first[1] < second[0])
    for old, new in permutations([edited(), edited(first=first, second=second), ""], 2):
        expected = list(unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:]
        assert unified(old, new) == expected


def test_a_few_edits_of_a_long_repetitive_file_are_a_few_lines():
    lines = ["a\n", "b\n", "c\n"] * 10_000
    changed = list(lines)
    for at in range(100, len(lines), 3000):
        changed[at] = "edited\n"
    assert count("".join(lines), "".join(changed)) == (0, 10)


def test_no_comparison_is_larger_than_a_window_and_they_add_up_linearly():
    random = Random(1)
    old, new = ("".join(random.choices(["a\n", "b\n", "c\n"], k=40_000)) for _ in range(2))
    with patch.object(LCSseq, "editops", wraps=LCSseq.editops) as compare:
        assert patched(old, hunks(old, new)) == new
    assert max(len(side) for call in compare.call_args_list for side in call.args) == 4096
    assert compare.call_count <= 80_000 / 2048
