"""`rhythms run --ping`: tells an outside monitor that the engine is healthy."""

import logging
from urllib.parse import urlsplit

from rhythms.app.engine import Engine
from rhythms.model.errors import InvalidInput
from rhythms.model.outcome import describe_error
from rhythms.model.secrets import keep_secret

log = logging.getLogger("rhythms")

PING_TIMEOUT = 10.0


class Pinger:
    """Requests a URL while the engine is healthy. The monitor alerts when the requests stop."""

    def __init__(self, engine: Engine, url: str, seconds: float) -> None:
        keep_secret(url)
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InvalidInput("--ping needs a whole URL, which starts with https:// or http://")
        self._engine = engine
        self._url = url
        self._seconds = seconds
        self._fault: str | None = None

    def __call__(self) -> float:
        problems = self._engine.health().problems
        fault = f"no ping is sent while unhealthy: {problems[0]}" if problems else self._ping()
        if fault != self._fault:
            log.warning("%s", fault or "pings are getting through again")
        self._fault = fault
        return self._seconds

    def _ping(self) -> str | None:
        import httpx2

        try:
            with httpx2.stream("GET", self._url, timeout=PING_TIMEOUT) as reply:
                return None if reply.is_success else f"the ping was answered {reply.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
            return f"the ping failed: {describe_error(error)}"
