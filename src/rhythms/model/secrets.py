"""Keeps secrets out of whatever is stored or logged."""

import json
import os
import re
import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache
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

_known: frozenset[str] = frozenset()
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


def redact(text: str) -> str:
    """`text` without any secret that is known, in the environment, or plain from its shape."""
    keep_secrets_of(os.environ)
    for secret in _known_spellings(_known):
        text = text.replace(secret, REDACTED)
    return _SECRET_SHAPES.sub(lambda found: "".join(found.groups("")) + REDACTED, text)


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
