"""Makes a step's output fit to store, and gives a later step the exact text again.

A masked value is never stored. Beside the text is a short salted digest of it, by which a later
step finds the value among those that its own process knows.
"""

import codecs
import re
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from hashlib import blake2b
from typing import Any, Self, cast

from rhythms.model.limits import (
    CUT_MARK,
    OUTPUT_BYTES,
    REPLACEMENT,
    storable_characters,
    storable_text,
)
from rhythms.model.secrets import REDACTED, mask

# The key in an event's detail that says how its output and stderr differ from what was printed.
OMISSIONS = "omissions"

TOO_LARGE = "it was too large, and only part of it was kept; hand it over in a file"
NOT_TEXT = "it held bytes that are not text; hand it over in a file"

# A handler for `decode` that leaves a lone surrogate, which tells `redact_output` that the text is
# not exact. Python's own "surrogateescape" raises on some input in encodings such as UTF-16.
UNDECODABLE = "rhythms-undecodable"
codecs.register_error(UNDECODABLE, lambda error: ("\udcff", cast(UnicodeDecodeError, error).end))

_LONGEST_SECRET = 4096
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True, kw_only=True)
class Omissions:
    """How stored text differs from what the step printed."""

    loss: str | None = None
    """Why the exact text is gone for good, if it is."""
    salt: str = ""
    """Empty in a journal of format 1, which has the names of variables in place of digests."""
    masks: list[str | None] = field(default_factory=list)
    """For each "[redacted]" in turn, its value's digest, or None if that was the text itself."""
    variables: dict[str, str] = field(default_factory=dict)
    """By digest, the variable that held the value, where one did."""
    has_nul: bool = False
    """Whether each U+FFFD stands for a NUL, which PostgreSQL cannot store."""
    line_end: str = ""
    """The final line ends that were stripped from a command's output."""

    def to_json(self) -> dict[str, Any]:
        """The keywords that make this value again."""
        return {name: value for name, value in asdict(self).items() if value}


class Redacted(str):
    """Text that is fit to store."""

    omissions: Omissions

    def __new__(cls, text: str = "", omissions: Omissions | None = None) -> Self:
        self = super().__new__(cls, text)
        self.omissions = omissions or Omissions()
        return self


def digest(value: str, salt: str) -> str:
    """Enough of a hash to tell `value` from the others that a process knows, and no more."""
    data = value.encode(errors="surrogatepass")
    return blake2b(data, digest_size=4, salt=salt.encode()).hexdigest()


def redact_output(
    text: str,
    also: Iterable[str] = (),
    environment: Callable[[], Mapping[str, str]] = dict,
    *,
    cut: bool = False,
) -> tuple[Redacted, list[str]]:
    """`text` within the limit, with no secret and none of `also`; and the values taken out.

    Text that was `cut` has lost its middle at a `CUT_MARK`, or else its end.
    """
    if cut:
        return Redacted(_without_cut_edges(text, also), Omissions(loss=TOO_LARGE)), []
    masked, values = mask(text, also)
    if loss := _loss(text):
        return Redacted(storable_text(masked), Omissions(loss=loss)), []
    salt = secrets.token_hex(8) if values else ""
    digests = {value: digest(value, salt) for value in set(values) - {REDACTED}}
    variables = environment() if digests else {}
    omissions = Omissions(
        salt=salt,
        masks=[digests.get(value) for value in values],
        variables={digests[value]: name for name, value in variables.items() if value in digests},
        has_nul="\0" in masked,
    )
    return Redacted(storable_characters(masked), omissions), list(digests)


def _loss(text: str) -> str | None:
    if _SURROGATE.search(text) or ("\0" in text and REPLACEMENT in text):
        return NOT_TEXT
    return TOO_LARGE if len(text.encode()) > OUTPUT_BYTES else None


def _without_cut_edges(text: str, also: Iterable[str]) -> str:
    # Half a secret would not be recognised, so the text on either side of the cut goes too.
    start, _, rest = text.partition(CUT_MARK)
    end = rest.rpartition(CUT_MARK)[2]
    # That edge is masked first, so that dropping it cuts no other secret in half.
    start, end = mask(start, also)[0], mask(end, also)[0]
    return storable_text(start[:-_LONGEST_SECRET] + CUT_MARK + end[_LONGEST_SECRET:])


def printed_detail(**streams: Redacted) -> dict[str, Any]:
    """The detail of an event that records a step's `output` and `stderr`."""
    detail: dict[str, Any] = {name: str(text) for name, text in streams.items() if text}
    for name, text in streams.items():
        if text.omissions != _apparent_omissions(text, ()):
            detail.setdefault(OMISSIONS, {})[name] = text.omissions.to_json()
    return detail


def stored_stream(detail: Mapping[str, Any], stream: str) -> Redacted:
    """The `output` or the `stderr` in an event's detail."""
    text = detail.get(stream, "")
    if (recorded := detail.get(OMISSIONS, {}).get(stream)) is not None:
        return Redacted(text, Omissions(**recorded))
    variables = detail.get("variables", ()) if stream == "output" else ()
    return Redacted(text, _apparent_omissions(text, variables))


def _apparent_omissions(text: str, variables: Sequence[str | None]) -> Omissions:
    """What the marks in `text` imply. Format 1 recorded only those marks, and `variables`."""
    if text.endswith("\n[cut at 1 MiB]") or text.startswith("[cut]\n"):
        return Omissions(loss=TOO_LARGE)
    if REPLACEMENT in text:
        return Omissions(loss=NOT_TEXT)
    names = variables or [None] * text.count(REDACTED)
    # No variable is named "=", so a mask without a name is never put back.
    return Omissions(
        masks=[name or "=" for name in names], variables={name: name for name in names if name}
    )
