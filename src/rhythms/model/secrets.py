"""Keeps secrets out of whatever is stored or logged."""

import json
import os
import re
import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from urllib.parse import quote

REDACTED = "[redacted]"
SHORTEST_SECRET = 8

_SECRET_NAME = re.compile(
    r"SECRET|TOKEN|KEY(?!BOARD|RING|MAP|WORD)|WEBHOOK|CREDENTIAL"
    r"|PASSW(OR)?D|PASSPHRASE|(?<!BY)(?<!ASK)PASS(?![A-Z])|_PWD$",
    re.IGNORECASE,
)
_SECRET_SHAPES = re.compile(
    r'(?<=://)(?P<user>[^\s/:@"<>\\]*:)[^\s/"<>\\]+(?=@)'  # the password in a URL
    r"|(?P<discord>/api/(?:v\d+/)?webhooks/)\d+/[\w-]+"
    r"|(?P<slack>hooks\.slack\.com/\w+/)[\w/]+"
    r"|\bwhsec_[\w+/=]+"  # a Standard Webhooks signing key
)
# Each of those shapes holds one of these, which are far quicker to look for.
_SHAPE_HINTS = ("://", "webhooks/", "hooks.slack.com/", "whsec_")
# And each begins with one of these.
SHAPE_STARTS = ("://", "/api/", "hooks.slack.com/", "whsec_")
_MASK = re.compile(re.escape(REDACTED))

_known: frozenset[str] = frozenset()
_scanned_environment: dict[object, object] = {}
_lock = threading.Lock()


def keep_secret(value: str) -> None:
    """From now on, `redact` hides `value` in this process."""
    global _known
    if value and value not in _known:
        with _lock:
            _known = _known | {value}


def keep_secrets_of(variables: Mapping[str, str]) -> None:
    """Hide the values of those variables whose names say that they are secret."""
    for name, value in variables.items():
        if len(value) >= SHORTEST_SECRET and _SECRET_NAME.search(name):
            keep_secret(value)


def is_secret(name: str, value: str) -> bool:
    """Whether a variable's name says that it is secret, or its value holds a secret."""
    return _SECRET_NAME.search(name) is not None or redact(value) != value


def known_secrets() -> frozenset[str]:
    """The secrets that this process has been told of, and those in its environment."""
    global _scanned_environment
    # Iterating `os.environ` decodes every variable, so first check its raw table for a change.
    table = getattr(os.environ, "_data", os.environ)
    if table != _scanned_environment:
        scanned = dict(table)
        keep_secrets_of(os.environ)
        _scanned_environment = scanned
    return _known


def redact(text: str) -> str:
    """`text` without any secret that is known, in the environment, or plain from its shape."""
    return mask(text)[0]


def mask(text: str, also: Iterable[str] = ()) -> tuple[str, list[str]]:
    """`text` redacted and without the values of `also`, and what each "[redacted]" in it was."""
    values = [REDACTED] * text.count(REDACTED)
    text, values = _mask_literals(text, values, _known_spellings(known_secrets()))
    if any(hint in text for hint in _SHAPE_HINTS):
        text, values = _mask_matches(text, values, _SECRET_SHAPES.pattern)
    return _mask_literals(text, values, spellings(also)) if also else (text, values)


def _mask_literals(text: str, values: list[str], literals: list[str]) -> tuple[str, list[str]]:
    found = [re.escape(literal) for literal in literals if literal in text]
    return _mask_matches(text, values, "|".join(found)) if found else (text, values)


def _mask_matches(text: str, values: list[str], pattern: str) -> tuple[str, list[str]]:
    """Mask each match, keeping its groups. `values` are what the masks already in `text` hide."""
    earlier = iter(values)
    values = []

    def masked(match: re.Match[str]) -> str:
        kept = "".join(match.groups(""))
        values.extend(islice(earlier, kept.count(REDACTED)))
        values.append(_MASK.sub(lambda _: next(earlier), match[0].removeprefix(kept)))
        return kept + REDACTED

    return re.sub(f"{pattern}|{_MASK.pattern}", masked, text), values


def spellings(secrets: Iterable[str]) -> list[str]:
    """The secrets as they are, and as a URL, Python and JSON write them.

    The longest go first, so that a secret which contains another is hidden whole.
    """
    forms = {
        form
        for secret in secrets
        for form in (
            secret,
            quote(secret, safe="", errors="replace"),
            repr(secret)[1:-1],
            json.dumps(secret)[1:-1],
            json.dumps(secret, ensure_ascii=False)[1:-1],
        )
    }
    return sorted(forms, key=len, reverse=True)


_known_spellings = lru_cache(maxsize=1)(spellings)
