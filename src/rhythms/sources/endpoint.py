"""The base of the sources that are called over HTTP, and that a secret opens."""

import hmac
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from hashlib import sha256

from rhythms.model.errors import InvalidInput
from rhythms.model.secrets import keep_secret

SHORTEST_SECRET = 16
MAKE_A_SECRET = 'make one with "openssl rand -hex 24"'

_NAME = re.compile(r"\w[\w.-]{0,99}")
_URL_SAFE = re.compile(r"[A-Za-z0-9._~=+-]+")


@dataclass(frozen=True, slots=True)
class Call:
    """An HTTP request. The names of its `headers` are in lower case."""

    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes = field(default=b"", repr=False)
    path_secret: str | None = field(default=None, repr=False)

    @property
    def token(self) -> str:
        """The secret that it presents, in its path or as a bearer token."""
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        return self.path_secret or (token.strip() if scheme.lower() == "bearer" else "")


@dataclass(eq=False)
class Endpoint(ABC):
    """A source that waits to be called. With a `secret` of None it refuses every call."""

    name: str
    _: KW_ONLY
    secret: str | None = field(repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise InvalidInput(
                'name is part of a URL, so write it in at most 100 letters, digits, "_", "." '
                'and "-"',
                "name",
            )
        if self.secret is not None:
            if not isinstance(self.secret, str) or len(self.secret) < SHORTEST_SECRET:
                raise InvalidInput(
                    f"secret must be text of at least {SHORTEST_SECRET} characters; "
                    + MAKE_A_SECRET,
                    "secret",
                )
            keep_secret(self.secret)

    @abstractmethod
    def admits(self, call: Call) -> bool:
        """Whether the caller has shown that it holds the secret."""

    def is_secret(self, given: str) -> bool:
        """Whether `given` is the secret."""
        return self.secret is not None and same_text(given, self.secret)

    def _require_url_safe_secret(self) -> None:
        if self.secret is not None and not _URL_SAFE.fullmatch(self.secret):
            raise InvalidInput(
                "secret goes in a URL, so it may hold only letters, digits and . _ ~ = + -; "
                + MAKE_A_SECRET,
                "secret",
            )


def same_text(given: str, expected: str) -> bool:
    """Compare in constant time. Comparing hashes hides the length of `expected` too."""
    hashes = (sha256(each.encode(errors="surrogatepass")).digest() for each in (given, expected))
    return hmac.compare_digest(*hashes)


def shared_secret(source: object, others: Iterable[object]) -> str | None:
    """What is wrong if `source` has the secret of another. Its holder could then call both."""
    if isinstance(source, Endpoint) and source.secret is not None:
        for other in others:
            if (
                isinstance(other, Endpoint)
                and other is not source
                and other.secret == source.secret
            ):
                return f'secret is also that of the source "{other.name}"; give each its own'
    return None
