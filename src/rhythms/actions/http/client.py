"""One HTTP request, bounded in time and size, with no redirect followed and no URL logged."""

import logging
import math
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from rhythms.actions.action import ActionFailed, Context
from rhythms.model.attempt import TimedOut
from rhythms.model.limits import OUTPUT_BYTES
from rhythms.model.receptor import Interrupted
from rhythms.workflows.redaction import UNDECODABLE

if TYPE_CHECKING:
    from ssl import SSLContext

    from httpx2 import AsyncClient

LONGEST_WAIT = 24 * 60 * 60.0
# These ask a server to change nothing (RFC 9110, 9.2.1), so sending one again does no harm.
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")

_TRANSIENT_STATUSES = {408, 425, 429}

_requesting = ContextVar("rhythms_requesting", default=False)


@dataclass(frozen=True, slots=True)
class Reply:
    """An answer, whose `text` is fit to store."""

    status: int
    reason: str
    headers: Mapping[str, str]
    text: str = ""
    body_fault: str | None = None
    """Why the body could not be read to its end. There is then no `text`."""

    @property
    def succeeded(self) -> bool:
        """Whether the status is 2xx."""
        return 200 <= self.status < 300

    @property
    def permanent(self) -> bool:
        """Whether the same request would be refused again."""
        return self.status < 500 and self.status not in _TRANSIENT_STATUSES

    def retry_after(self, now: datetime) -> float | None:
        """The seconds that Retry-After asks for, as a number or as a date."""
        from email.utils import parsedate_to_datetime

        value = self.headers.get("retry-after", "")
        try:
            instant = parsedate_to_datetime(value)
        except ValueError:
            return seconds_to_wait(value)
        return seconds_to_wait(
            (instant.replace(tzinfo=instant.tzinfo or UTC) - now).total_seconds()
        )


def seconds_to_wait(value: object) -> float | None:
    """A wait that a server asked for, held to a day. None if it is not a number."""
    try:
        seconds = float(str(value))
    except ValueError:
        return None
    return None if math.isnan(seconds) else min(max(seconds, 0.0), LONGEST_WAIT)


def is_web_address(url: str) -> bool:
    """Whether `url` has a host, and starts with http:// or https://."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


@cache
def version() -> str:
    """This package's version, for a User-Agent."""
    from importlib.metadata import version

    return version("rhythms-engine")


def request(
    method: str, url: str, headers: Mapping[str, str], body: bytes | None, context: Context
) -> Reply:
    """Send one request. What an answer means is for the caller.

    No answer is a transient fault. Once a status has arrived the server has acted, so whatever then
    becomes of the body, the result is a `Reply`.
    """
    import httpx2
    from socksio import SOCKSError

    head: Reply | None = None
    data = bytearray()

    async def send() -> tuple[Reply, str]:
        nonlocal head
        _requesting.set(True)
        encoded = {name.encode(): text.encode(errors="replace") for name, text in headers.items()}
        client = context.attempt.shared_client(_new_client)
        async with client.stream(method, url, headers=encoded, content=body) as answer:
            head = Reply(
                status=answer.status_code, reason=answer.reason_phrase, headers=answer.headers
            )
            async for chunk in answer.aiter_bytes():
                data.extend(chunk)
                if len(data) > OUTPUT_BYTES:
                    break
            return head, answer.encoding or "utf-8"

    logging.getLogger("httpx2").addFilter(_is_not_our_request)
    # The event loop may be the application's, so slow work such as this stays on the step's thread.
    _tls_context()
    try:
        with context.time_limit():
            reply, encoding = context.attempt.wait_for(send())
        text = data[:OUTPUT_BYTES].decode(encoding, errors=UNDECODABLE)
        return replace(reply, text=context.redact(text, cut=len(data) > OUTPUT_BYTES))
    except (httpx2.InvalidURL, httpx2.LocalProtocolError, UnicodeError) as error:
        # Their text quotes the URL or header at fault, which may be a secret.
        raise ActionFailed(
            f"the URL or a header cannot be sent ({type(error).__name__}); check them",
            permanent=True,
        ) from None
    except (httpx2.HTTPError, SOCKSError, TimedOut) as error:
        cause = str(error) or type(error).__name__
        if head is not None:
            return replace(head, body_fault=cause)
        if isinstance(error, TimedOut):
            raise
        raise ActionFailed(f"no answer: {cause}") from None
    except Interrupted:
        if head is None or method in SAFE_METHODS:
            raise
        return replace(head, body_fault="the step was interrupted")


def _new_client() -> "AsyncClient":
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    import httpx2

    try:
        return httpx2.AsyncClient(
            verify=_tls_context(),
            # The step's timeout covers the whole exchange, so a slow trickle cannot outlast it.
            timeout=None,
            follow_redirects=False,
            # A cookie that one step was sent must not go out with another's request.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
            # Waiting for a connection that a slow server holds would spend the step's timeout.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        )
    except (ValueError, httpx2.InvalidURL):
        # Their text quotes the proxy's URL, which may hold a password.
        raise ActionFailed(
            "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY cannot be used; a proxy's URL starts "
            "with http://, https://, socks5:// or socks5h://",
            permanent=True,
        ) from None


@cache
def _tls_context() -> "SSLContext":
    # Loading the host's certificates takes longer than most requests.
    import httpx2

    return httpx2.create_ssl_context()


def _is_not_our_request(record: logging.LogRecord) -> bool:
    # httpx2 logs each request's URL, and a webhook's URL is its password.
    return not _requesting.get()
