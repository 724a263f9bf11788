"""Masks secrets in a stream, however they are split between its reads."""

import codecs
import re
from collections.abc import Iterable

from rhythms.model.secrets import SHAPE_STARTS, known_secrets, mask, spellings

_LONGEST_SHAPE = 4096
# None of the shapes of a secret holds one of these characters.
_LAST_WORD = re.compile(r'(?s:.*[\s"<>\\])?(.*)')


class StreamMasker:
    """Holds back the end of what it is fed for as long as that may be the start of a secret."""

    def __init__(self, also: Iterable[str] = ()) -> None:
        self._also = tuple(filter(None, also))
        self._literals = spellings([*known_secrets(), *self._also])
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._held = ""

    def feed(self, data: bytes, *, final: bool = False) -> str:
        """The masked text that is now safe to pass on. With `final`, that is all the rest."""
        text = self._held + self._decoder.decode(data, final)
        cut = len(text) if final else self._safe_length(text)
        self._held = text[cut:]
        return mask(text[:cut], self._also)[0]

    def _safe_length(self, text: str) -> int:
        cut = min(_unfinished_at(text, each) for each in (*self._literals, *SHAPE_STARTS))
        word = _LAST_WORD.match(text, max(cut - _LONGEST_SHAPE, 0), cut)
        assert word is not None
        for start in SHAPE_STARTS:
            cut = _first(text, start, word.start(1), cut)
        # What is held back may begin inside a secret that is complete. The shortest go first,
        # since a longer one may contain them.
        for literal in reversed(self._literals):
            cut = _first(text, literal, max(cut - len(literal) + 1, 0), cut)
        return cut


def _first(text: str, wanted: str, start: int, stop: int) -> int:
    """The first place from `start` and before `stop` at which `wanted` begins, or else `stop`."""
    found = text.find(wanted, start, stop + len(wanted) - 1)
    return stop if found < 0 else found


def _unfinished_at(text: str, wanted: str) -> int:
    """Where `text` ends in only the start of `wanted`, or else its length."""
    place = max(len(text) - len(wanted) + 1, 0)
    while (place := text.find(wanted[0], place)) >= 0:
        if wanted.startswith(text[place:]):
            return place
        place += 1
    return len(text)
