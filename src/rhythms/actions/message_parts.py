"""Splits a long message into parts that each read well."""

import re
from unicodedata import category

FENCE = "```"

_BREAKS = ("\n\n", "\n", ". ", " ")
_FENCES = re.compile(rf"{FENCE}(?:[\w+#-]{{1,20}}(?=\n))?")
_JOINER = "\u200d"


def split_message(text: str, limit: int) -> list[str]:
    """Parts of at most `limit` UTF-16 units, the strictest way to count characters.

    A part ends at a paragraph, else a line, a sentence or a word. A code block that spans parts is
    closed and opened again.
    """
    parts: list[str] = []
    text = text.rstrip()
    position, opening = 0, ""
    while position < len(text):
        room = limit - len(opening)
        window = _start_of(text[position : position + room], room)
        if position + len(window) < len(text):
            window = _start_of(window, room - len(f"\n{FENCE}"))
            window = window[: _break_in(window, text[position + len(window)])]
        position += len(window)
        part = (opening + window).rstrip()
        fences = _FENCES.findall(part)
        opening = f"{fences[-1]}\n" if len(fences) % 2 and position < len(text) else ""
        if window.strip():
            parts.append(f"{part}\n{FENCE}" if opening else part)
    return parts


def _start_of(text: str, units: int) -> str:
    encoded = text.encode("utf-16-le", errors="replace")
    return encoded[: 2 * units].decode("utf-16-le", errors="ignore")


def _break_in(window: str, following: str) -> int:
    half = len(window) // 2
    for mark in _BREAKS:
        if (found := window.rfind(mark, half)) >= 0:
            return found + len(mark)
    # With no space in sight, at least keep accents, emoji and fences whole.
    text = window + following
    for end in range(len(window), half, -1):
        if (
            category(text[end]) not in ("Mn", "Mc", "Me", "Sk")
            and _JOINER not in text[end - 1 : end + 1]
        ):
            return end
    return len(window)
