"""A local stand-in for one Discord webhook, which refuses what Discord documents that it refuses.

with DiscordServer(clock) as discord:
    os.environ["DISCORD_WEBHOOK_URL"] = discord.url
    discord.script += [None, rate_limited(0.75)]   # the second request gets a 429
    ...
    assert discord.contents == ["Good morning"]
"""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from tests.support.http import Answer, Server

WEBHOOK_ID = "123456789012345678"
TOKEN = "stand-in_token-for-a-webhook-that-exists-only-here"


@dataclass(frozen=True)
class Message:
    """One that was accepted. `pings` are the mentions in it that would notify people."""

    at: datetime
    content: str
    body: dict
    query: dict
    pings: list


def rate_limited(seconds):
    body = {"message": "You are being rate limited.", "retry_after": seconds, "global": False}
    return Answer(429, body, {"Retry-After": str(math.ceil(seconds))})


def _refusal(status, code, message, **more):
    return Answer(status, {"message": message, "code": code, **more})


def _invalid(key, message):
    return _refusal(400, 50035, "Invalid Form Body", errors={key: {"_errors": [message]}})


def _pings(content, allowed):
    kinds = {"everyone": r"@everyone|@here", "users": r"<@!?\d+>", "roles": r"<@&\d+>"}
    parsed = ["users"] if allowed is None else allowed.get("parse", [])
    return [ping for kind in parsed for ping in re.findall(kinds[kind], content)]


class DiscordServer(Server):
    """`bucket` is a rate limit, as (requests, seconds), on `clock`. Discord publishes no figure."""

    def __init__(self, clock=None, bucket=None):
        super().__init__()
        self.messages = []
        self._now = clock.now if clock else lambda: datetime.now(UTC)
        self._bucket = bucket
        self._left, self._resets_at = 0, -math.inf

    @property
    def url(self):
        return f"{self.origin}/api/webhooks/{WEBHOOK_ID}/{TOKEN}"

    @property
    def contents(self):
        return [message.content for message in self.messages]

    def answer(self, request):
        target = urlsplit(request.target)
        if refusal := self._refuse_sender(request, target.path) or self._refuse_message(request):
            return refusal
        headers = {}
        if self._bucket:
            now = self._now().timestamp()
            if now >= self._resets_at:
                self._left, self._resets_at = self._bucket[0], now + self._bucket[1]
            reset_after = math.ceil((self._resets_at - now) * 1000) / 1000
            if not self._left:
                # Versions before 8 count in milliseconds, and the default is 6.
                in_seconds = re.match(r"/api/v(8|9|10)/", target.path)
                return rate_limited(reset_after if in_seconds else round(reset_after * 1000))
            self._left -= 1
            headers = {
                "X-RateLimit-Limit": str(self._bucket[0]),
                "X-RateLimit-Remaining": str(self._left),
                "X-RateLimit-Reset-After": str(reset_after),
            }
        body, query = request.json, dict(parse_qsl(target.query))
        content = body.get("content") or ""
        pings = _pings(content, body.get("allowed_mentions"))
        self.messages.append(Message(self._now(), content, body, query, pings))
        if query.get("wait") != "true":
            return Answer(204, "", headers)
        return Answer(200, {"id": str(1000 + len(self.messages)), "content": content}, headers)

    def _refuse_sender(self, request, path):
        if not re.match(r"DiscordBot \(\S+, \S+\)", request.headers.get("user-agent", "")):
            return _refusal(403, 40333, "Cloudflare is blocking your request")
        found = re.fullmatch(r"/api/(?:v\d+/)?webhooks/(\d+)/([^/]+)", path)
        if not found or found[1] != WEBHOOK_ID:
            return _refusal(404, 10015, "Unknown Webhook")
        if found[2] != TOKEN:
            return _refusal(401, 50027, "Invalid Webhook Token")
        if request.method != "POST":
            return _refusal(405, 0, "405: Method Not Allowed")
        return None

    def _refuse_message(self, request):
        if not request.headers.get("content-type", "").startswith("application/json"):
            return _invalid("content_type", "Expected application/json.")
        try:
            body = request.json
        except ValueError:
            return _refusal(400, 50109, "The request body contains invalid JSON.")
        content, embeds = body.get("content") or "", body.get("embeds") or []
        if not content.strip() and not embeds:
            return _refusal(400, 50006, "Cannot send an empty message")
        if len(content) > 2000:
            return _invalid("content", "Must be 2000 or fewer in length.")
        if len(embeds) > 10:
            return _invalid("embeds", "Must be 10 or fewer in length.")
        if not 1 <= len(body.get("username", "webhook")) <= 80:
            return _invalid("username", "Must be between 1 and 80 in length.")
        return None
