"""The signals that the engine emits about itself, and how their messages are worded."""

import json
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

from rhythms.model.limits import encode_payload
from rhythms.model.signal import Cause, Fire
from rhythms.schedule.instants import Micros, from_micros

BOOTED = "rhythms.booted"
# The signal that carries one message of `alerts`, and the receptor that sends it.
ALERT = "rhythms.alert"
ALERT_SENDER = "rhythms.alerts"

# A signal quotes this many characters of an error.
QUOTED_ERROR = 2_000

_CUT = " [...] "
# A terminal's control sequences, other control characters, and marks that reverse the text.
_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]")


class Trouble(StrEnum):
    """The names under which trouble is emitted."""

    MISSED = "rhythms.missed"
    FAILED = "rhythms.failed"
    RECOVERED = "rhythms.recovered"
    QUARANTINED = "rhythms.quarantined"
    OVERDUE = "rhythms.overdue"
    HELD = "rhythms.held"
    BROKEN = "rhythms.broken"


TROUBLE_NAMES = frozenset(each.value for each in Trouble)


class AlertSettings(NamedTuple):
    """What is stored of `alerts`. Its action stays in the deployment's files."""

    # How often a lasting problem is repeated, in microseconds.
    remind: int | None = None
    # The dashboard's address.
    url: str | None = None


class Site(NamedTuple):
    """What a message says about where it comes from."""

    deployment: str
    host: str
    zone: str
    url: str | None

    def time(self, instant: Micros) -> str:
        """`instant` on the deployment's clocks: "Mon 4 Jan 13:00 CET"."""
        local = from_micros(instant).astimezone(ZoneInfo(self.zone))
        return f"{local:%a} {local.day} {local:%b %H:%M %Z}"

    def link(self, details: Mapping[str, Any]) -> str | None:
        """The dashboard's page about the run or the rhythm that a payload names."""
        for key, page in (("delivery_id", "runs"), ("rhythm", "rhythms")):
            if self.url and details.get(key):
                return f"{self.url}/{page}/{quote(str(details[key]), safe='')}"
        return None


def trouble(name: Trouble, signal_id: str, now: Micros, summary: str, /, **details: Any) -> Fire:
    """A signal of trouble. `summary` is a sentence that says what happened, without the `error`."""
    payload = encode_payload({"message": summary, **details})
    return Fire(signal_id, name, Cause.TROUBLE, now, payload=payload)


def with_whole_message(fire: Fire, site: Site) -> Fire:
    """A signal of trouble whose `message` also has the error, the place, the time and the run."""
    details = json.loads(fire.payload or "{}")
    summary = details.pop("message")
    origin = f"{site.deployment} on {site.host}, {site.time(fire.intended_at)}"
    if run := details.get("delivery_id"):
        origin += f", run {run}"
    lines = (summary, details.get("error"), origin, site.link(details))
    message = printable("\n".join(filter(None, lines)))
    payload = {"message": message, "summary": summary, "host": site.host, **details}
    return fire._replace(payload=encode_payload(payload))


def excerpt(error: str, length: int = QUOTED_ERROR) -> str:
    """`error` in `length` characters. Its start says what failed, and its end says why."""
    if len(error) <= length:
        return error
    start = length // 4
    return error[:start] + _CUT + error[start + len(_CUT) - length :]


def printable(text: str) -> str:
    """`text` without colours or control characters, other than line ends and tabs."""
    return _CONTROLS.sub("", text)
