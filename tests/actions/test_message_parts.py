from hypothesis import given, settings
from hypothesis import strategies as st

from rhythms.actions.message_parts import split_message


def test_a_message_that_just_fits_stays_whole():
    assert split_message("x" * 2000, 2000) == ["x" * 2000]


def test_a_paragraph_is_preferred_to_a_line_and_a_line_to_a_word():
    first, second = "a " * 30 + "end", "one\ntwo three " + "b" * 40
    assert split_message(f"{first}\n\n{second}", 100) == [first, second]
    assert split_message(f"{first}\n  indented {'b' * 40}", 100) == [
        first,
        f"  indented {'b' * 40}",
    ]


def test_a_code_block_is_closed_and_opened_again():
    lines = [f"print({number})" for number in range(30)]
    parts = split_message("\n".join(["```python", *lines, "```"]), 100)
    assert len(parts) > 2
    assert all(part.startswith("```python\n") and part.endswith("\n```") for part in parts)
    assert [line for part in parts for line in part.split("\n")[1:-1]] == lines


def test_accents_and_joined_emoji_stay_whole():
    for character in ("e\u0301", "👩\u200d👩\u200d👧", "👍🏽"):
        parts = split_message(character * 200, 101)
        assert "".join(parts) == character * 200
        assert {part.replace(character, "") for part in parts} == {""}


def test_blank_text_has_no_parts():
    assert split_message(" \n" * 3000, 2000) == []


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(["word", " ", "\n", "\n\n", ". ", "😀", "```", "x" * 70])))
def test_every_part_fits_and_no_text_is_lost(pieces):
    text = "".join(pieces)
    parts = split_message(text, 80)
    assert all(part.strip() and len(part.encode("utf-16-le")) <= 160 for part in parts)
    remaining = iter("".join(parts))
    assert all(character in remaining for character in "".join(text.split()))
