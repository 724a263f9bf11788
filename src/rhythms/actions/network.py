"""One HTTP request, bounded in time and size, with no redirect followed and no URL logged."""

import logging
import math
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from rhythms.actions.action import ActionFailed, Context
from rhythms.actions.coroutines import complete
from rhythms.model.limits import OUTPUT_BYTES

if TYPE_CHECKING:
    from ssl import SSLContext

LONGEST_WAIT = 24 * 60 * 60.0

_PASSING_STATUSES = {408, 425, 429}

_requesting = ContextVar("rhythms_requesting", default=False)


@dataclass(frozen=True, slots=True)
class Reply:
    """An answer, whose `text` is fit to store."""

    status: int
    reason: str
    headers: Mapping[str, str]
    text: str

    @property
    def succeeded(self) -> bool:
        """Whether the status is 2xx."""
        return 200 <= self.status < 300

    @property
    def lasting(self) -> bool:
        """Whether the same request would be refused again."""
        return self.status < 500 and self.status not in _PASSING_STATUSES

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
    """Send one request. No answer is a passing fault; what an answer means is for the caller."""
    import httpx2

    async def send() -> Reply:
        _requesting.set(True)
        encoded = {name.encode(): text.encode(errors="replace") for name, text in headers.items()}
        # The step's timeout covers the whole exchange, so a trickle cannot hold it.
        async with (
            httpx2.AsyncClient(verify=_trust(), timeout=None, follow_redirects=False) as client,
            client.stream(method, url, headers=encoded, content=body) as answer,
        ):
            data = bytearray()
            async for chunk in answer.aiter_bytes():
                data += chunk
                if len(data) > OUTPUT_BYTES:
                    break
            text = data[:OUTPUT_BYTES].decode(answer.encoding or "utf-8", errors="replace")
            text = context.hide(text, cut=len(data) > OUTPUT_BYTES)
            return Reply(answer.status_code, answer.reason_phrase, answer.headers, text)

    logging.getLogger("httpx2").addFilter(_not_ours)
    try:
        return complete(send(), context)
    except (httpx2.InvalidURL, httpx2.LocalProtocolError, UnicodeError) as error:
        # Their text quotes the URL or header at fault, which may be a secret.
        raise ActionFailed(
            f"the URL or a header cannot be sent ({type(error).__name__}); check them",
            lasting=True,
        ) from None
    except httpx2.HTTPError as error:
        raise ActionFailed(f"no answer: {str(error) or type(error).__name__}") from None


@cache
def _trust() -> "SSLContext":
    # Loading the host's certificates takes longer than most requests.
    import httpx2

    return httpx2.create_ssl_context()


def _not_ours(record: logging.LogRecord) -> bool:
    # httpx2 logs each request's URL, and a webhook's URL is its password.
    return not _requesting.get()
