"""`discord`: a message through a channel's webhook."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from pydantic import PlainValidator

from rhythms.actions.action import ActionFailed, Context, NetworkAction, Result
from rhythms.actions.fields import Json, Setting, Text, one_or_more, setting
from rhythms.actions.http.client import Reply, is_web_address, request, seconds_to_wait, version
from rhythms.actions.keys import Fault
from rhythms.actions.mentions import without_mentions
from rhythms.actions.message_parts import split_message
from rhythms.actions.outputs import Access
from rhythms.actions.templates.template import Template
from rhythms.model.receptor import Interrupted
from rhythms.model.secrets import keep_secret

CONTENT_LIMIT = 2000
# The most seconds to wait between parts. For longer, the step gets a 429 and frees its thread.
LONGEST_PAUSE = 5.0

# A URL with no version, as Discord's own settings give it, reaches version 6. That version states
# waits in milliseconds, and those from 8 on state them in seconds.
_API_VERSION = re.compile(r"/api/(?:v[0-9]/)?(?=webhooks/)")
_MENTIONS = ("users", "roles", "everyone")
_COPY_IT = "copy its URL from the channel's settings, under Integrations"
_CAUSES = {
    401: f"the webhook's token is wrong; {_COPY_IT}",
    404: f"the webhook is unknown, and may have been deleted; {_COPY_IT}",
    429: "the webhook is rate limited",
}


def _webhook(value: object) -> Template:
    url = setting(value)
    if not url.has_variables and not is_web_address(url):
        raise ValueError("must be the webhook's URL, or a variable such as ${DISCORD_WEBHOOK_URL}")
    return url


def _mention(value: object) -> str:
    if (kind := str(value).lower()) not in _MENTIONS:
        raise ValueError(f'"{value}" is unknown; write any of {", ".join(_MENTIONS)}')
    return kind


class Discord(NetworkAction):
    """Post a message, in parts if it is long. The output is JSON with the `ids` of the parts."""

    access = Access.MASKED

    webhook: Annotated[str, PlainValidator(_webhook, json_schema_input_type=str)]
    """The webhook's URL, best given as ${DISCORD_WEBHOOK_URL}."""
    content: Text | None = None
    """The text. Over 2,000 characters it goes as several messages."""
    embeds: tuple[dict[str, Json], ...] = ()
    """Discord's embed objects, sent with the last part."""
    username: Text | None = None
    """The sender's name, instead of the webhook's own."""
    avatar_url: Setting | None = None
    """The sender's picture, instead of the webhook's own."""
    thread_id: Setting | None = None
    """A thread of the webhook's channel to post in."""
    mentions: Annotated[tuple[str, ...], one_or_more(_mention)] = ()
    """Which mentions in the file's own text notify people: users, roles, everyone."""

    @classmethod
    def faults_among(cls, keys: Mapping[str, Any]) -> Iterator[Fault]:
        if keys.keys() <= cls.model_fields.keys() and not (keys.keys() & {"content", "embeds"}):
            yield Fault((), "has nothing to post; add content")

    def perform(self, context: Context) -> Result:
        url = self._url(context)
        headers = {
            "User-Agent": f"DiscordBot (pkg:generic/rhythms-engine, {version()})",
            "Content-Type": "application/json",
        }
        messages = self._messages(context)
        ids = list(context.progress.get("ids", ()))
        for message in messages[len(ids) :]:
            reply = request("POST", url, headers, json.dumps(message).encode(), context)
            if not reply.succeeded:
                part = f" (part {len(ids) + 1} of {len(messages)})" if messages[1:] else ""
                raise _failure(reply, part, context)
            ids.append(_fields(reply).get("id"))
            if len(ids) < len(messages):
                context.save({"ids": ids})
                _pause(reply, context)
        return Result(json.dumps({"ids": ids}))

    def _url(self, context: Context) -> str:
        webhook = context.text(self.webhook).strip()
        if not is_web_address(webhook):
            raise ActionFailed(f"{self.webhook} is not a URL; {_COPY_IT}", permanent=True)
        parts = urlsplit(webhook)
        keep_secret(webhook)
        # Without `wait`, Discord answers 204 even if it then drops the message.
        query = {**dict(parse_qsl(parts.query)), "wait": "true"}
        if self.thread_id is not None:
            query["thread_id"] = context.text(self.thread_id)
        path = _API_VERSION.sub("/api/v10/", parts.path, count=1)
        return parts._replace(path=path, query=urlencode(query)).geturl()

    def _messages(self, context: Context) -> list[dict[str, Any]]:
        shared: dict[str, Any] = {"allowed_mentions": {"parse": list(self.mentions)}}
        for key, value in (("username", self.username), ("avatar_url", self.avatar_url)):
            if value is not None:
                shared[key] = context.text(value)
        content = context.text(self.content or "", without_mentions if self.mentions else str)
        messages = [{**shared, "content": part} for part in split_message(content, CONTENT_LIMIT)]
        if self.embeds:
            messages = messages or [shared]
            messages[-1]["embeds"] = context.json(self.embeds)
        if not messages:
            raise ActionFailed(
                'the message is empty; to post nothing, give the step an "if"',
                permanent=True,
            )
        return messages


def _fields(reply: Reply) -> dict[str, Any]:
    try:
        fields = json.loads(reply.text)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def _failure(reply: Reply, part: str, context: Context) -> ActionFailed:
    fields = _fields(reply)
    said = " ".join(str(fields[key]) for key in ("message", "errors") if key in fields)
    reason = f"Discord answered {reply.status} {said[:500] or reply.reason}{part}"
    if cause := _CAUSES.get(reply.status, "it refused the message" if reply.permanent else ""):
        reason = f"{reason}: {cause}"
    wait = seconds_to_wait(fields.get("retry_after"))
    if wait is None:
        wait = reply.retry_after(context.attempt.now())
    return ActionFailed(reason, permanent=reply.permanent, wait=wait)


def _pause(reply: Reply, context: Context) -> None:
    # Discord bans an address that gets too many 429s, so wait when the rate limit is used up.
    pause = 0.0
    if reply.headers.get("x-ratelimit-remaining") == "0":
        pause = seconds_to_wait(reply.headers.get("x-ratelimit-reset-after")) or 0.0
    if context.attempt.stopping.wait(pause if pause <= LONGEST_PAUSE else 0):
        raise Interrupted
