"""Takes the values of a step's variables out of its output, and puts them back for a later step."""

import re
from collections.abc import Callable, Mapping, Sequence

from rhythms.model.limits import storable_text
from rhythms.model.secrets import REDACTED, redact, spellings

CUT_MARK = "\n[cut at 1 MiB]"
_LONGEST_SECRET = 4096


class Hidden(str):
    """Text that is fit to store."""

    variables: Sequence[str | None]
    """For each "[redacted]" in turn, the variable that it stands for. A secret has None."""


def hide(text: str, names: Mapping[str, str], *, cut: bool = False) -> Hidden:
    """`text` within the limit, with no secret and none of the values that `names` has as keys.

    Text that was `cut` may end in half a secret, which nothing would find, so its end goes too.
    """
    text = redact(text)
    # The names are kept beside the text and not in it, so that data cannot ask for a variable.
    pattern = re.compile("|".join(map(re.escape, [*spellings(names), REDACTED])))
    variables = [names.get(found) for found in pattern.findall(text)]
    text = pattern.sub(REDACTED, text)
    hidden = Hidden(storable_text(text[:-_LONGEST_SECRET] + CUT_MARK if cut else text))
    hidden.variables = variables if any(variables) else ()
    return hidden


def reveal(text: str, variables: Sequence[str | None], value_of: Callable[[str], str]) -> str:
    """Hidden `text` with the values of its `variables`. Its secrets stay hidden."""
    names = iter(variables)
    return re.sub(
        re.escape(REDACTED),
        lambda _: value_of(name) if (name := next(names, None)) else REDACTED,
        text,
    )
