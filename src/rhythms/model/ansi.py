"""Makes what a command printed fit to show. Its colours are kept, and nothing else can act."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.ansi import AnsiDecoder
    from rich.style import Style

# ECMA-48, in its 7-bit and 8-bit forms. Rich's decoder knows only some, and would keep links.
_SEQUENCE = re.compile(
    r"(?P<colour>\x1b\[[0-9;]{0,64}m)"
    r"|(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"
    r"|(?:\x1b[]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\n\x90-\x9f]*(?:\x07|\x1b\\|\x9c)"
    r"|\x1b[ -/]*[0-~]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Control codes other than tab and line feed, lone surrogates, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSAFE_OR_COLOUR = re.compile(f"({_COLOUR.pattern})|{_UNSAFE.pattern}")


def without_sequences(text: str) -> str:
    """`text` less its escape sequences. Single control codes stay."""
    return _SEQUENCE.sub("", text) if "\x1b" in text or not text.isascii() else text


def plain(text: str) -> str:
    """`text` as a terminal would show it, but with no colours."""
    if not _UNSAFE.search(text):
        return text
    return "\n".join(_COLOUR.sub("", _with_only_colours(line)) for line in text.split("\n"))


def with_only_colours(text: str) -> str:
    """`text` as a terminal would show it, with no escape sequence but those that colour it."""
    return "\n".join(map(_with_only_colours, text.split("\n"))) if _UNSAFE.search(text) else text


class Colours:
    """Decodes the lines of one stream, in which a colour lasts until it is changed."""

    def __init__(self) -> None:
        self._decoder: AnsiDecoder | None = None

    def spans(self, line: str) -> Iterator[tuple[str, "Style | None"]]:
        """The line's runs of text, each with its style. None of them hides or blinks."""
        if not (_UNSAFE.search(line) or (self._decoder and self._decoder.style)):
            yield line, None
            return
        from rich.ansi import AnsiDecoder
        from rich.style import Style

        self._decoder = self._decoder or AnsiDecoder()
        decoded = self._decoder.decode_line(_with_only_colours(line))
        text, place = decoded.plain, 0
        for start, end, style in decoded.spans:
            assert isinstance(style, Style)
            yield text[place:start], None
            kept = {name: getattr(style, name) for name in ("bold", "dim", "italic", "underline")}
            yield text[start:end], Style(color=style.color, bgcolor=style.bgcolor, **kept)
            place = end
        yield text[place:], None


def _with_only_colours(line: str) -> str:
    # A progress bar redraws its line after each carriage return, so the last drawing is shown.
    drawings = _SEQUENCE.sub(r"\g<colour>", line).split("\r")
    last = next((n for n in reversed(range(len(drawings))) if _COLOUR.sub("", drawings[n])), 0)
    shown = "".join([*_COLOUR.findall("".join(drawings[:last])), *drawings[last:]])
    return _UNSAFE_OR_COLOUR.sub(lambda found: found[1] or _escaped(found[0]), shown)


def _escaped(character: str) -> str:
    # A surrogate in this range stands for a byte that is not UTF-8.
    return ascii(character)[1:-1].replace("\\udc", "\\x")
