"""How each kind of sender signs a webhook, names its delivery, and says which event it is."""

import base64
import hmac
import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from rhythms.model.clock import MINUTE, SECOND
from rhythms.model.errors import InvalidInput
from rhythms.schedule import Micros
from rhythms.sources.endpoint import Call, same_text

# How far a signed timestamp may be from the present, either way.
TOLERANCE = 5 * MINUTE
SHORTEST_STANDARD_KEY = 24


class Token:
    """The secret itself: in the path, as a bearer token, or in GitLab's header."""

    def __init__(self, secret: str) -> None:
        self._secret = secret

    def admits(self, call: Call) -> bool:
        return same_text(call.token or call.headers.get("x-gitlab-token", ""), self._secret)

    def delivery(self, call: Call, now: Micros) -> str | None:
        """The id that is the same each time that this delivery is sent, if it has one."""
        return call.headers.get("idempotency-key") or None

    def event(self, call: Call, payload: Mapping[str, Any]) -> object:
        return None


class GitHub:
    """An HMAC of the body. GitHub signs no timestamp, so a delivery has no age to check."""

    def __init__(self, secret: str) -> None:
        self._key = secret.encode(errors="surrogateescape")

    def admits(self, call: Call) -> bool:
        expected = "sha256=" + hmac.digest(self._key, call.body, "sha256").hex()
        return same_text(call.headers.get("x-hub-signature-256", ""), expected)

    def delivery(self, call: Call, now: Micros) -> str | None:
        return call.headers.get("x-github-delivery") or sha256(call.body).hexdigest()

    def event(self, call: Call, payload: Mapping[str, Any]) -> object:
        return call.headers.get("x-github-event")


class Standard:
    """Standard Webhooks, version 1: an HMAC of the delivery's id, a timestamp and the body."""

    def __init__(self, secret: str) -> None:
        try:
            # Some senders leave the padding out.
            encoded = secret.removeprefix("whsec_").rstrip("=")
            self._key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except ValueError:
            self._key = b""
        if len(self._key) < SHORTEST_STANDARD_KEY:
            raise InvalidInput(
                f'secret must be "whsec_" and at least {SHORTEST_STANDARD_KEY} bytes in base64; '
                "copy the signing secret from the sender",
                "secret",
            )

    def admits(self, call: Call) -> bool:
        delivery, timestamp, signatures = _standard_headers(call)
        signed = f"{delivery}.{timestamp}.".encode("latin-1", "replace") + call.body
        expected = "v1," + base64.b64encode(hmac.digest(self._key, signed, "sha256")).decode()
        # A sender that is changing its key signs with the old one and the new.
        return any(same_text(each, expected) for each in signatures.split()[:20])

    def delivery(self, call: Call, now: Micros) -> str | None:
        delivery, timestamp, _ = _standard_headers(call)
        if not delivery or not re.fullmatch("[0-9]{1,18}", timestamp):
            raise InvalidInput("send webhook-id, and webhook-timestamp in seconds since 1970")
        if abs(int(timestamp) * SECOND - now) > TOLERANCE:
            raise InvalidInput("webhook-timestamp is more than 5 minutes from the present")
        return delivery

    def event(self, call: Call, payload: Mapping[str, Any]) -> object:
        return payload.get("type")


Scheme = Token | GitHub | Standard
SCHEMES: dict[str, type[Scheme]] = {"github": GitHub, "standard": Standard, "token": Token}


def _standard_headers(call: Call) -> list[str]:
    # Svix sends the same scheme under its own prefix.
    prefix = "webhook" if "webhook-signature" in call.headers else "svix"
    return [call.headers.get(f"{prefix}-{each}", "") for each in ("id", "timestamp", "signature")]
