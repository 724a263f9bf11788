"""The signals that the engine emits about itself."""

from enum import StrEnum
from typing import Any

from rhythms.model.limits import encode_payload
from rhythms.model.signal import Cause, Fire
from rhythms.schedule.instants import Micros

BOOTED = "rhythms.booted"


class Trouble(StrEnum):
    """The names under which trouble is emitted."""

    MISSED = "rhythms.missed"
    FAILED = "rhythms.failed"
    RECOVERED = "rhythms.recovered"
    QUARANTINED = "rhythms.quarantined"
    OVERDUE = "rhythms.overdue"
    HELD = "rhythms.held"


def trouble(name: Trouble, signal_id: str, now: Micros, message: str, /, **details: Any) -> Fire:
    """A signal of trouble. Its `message` is a sentence that an alert can pass on as it is."""
    payload = encode_payload({"message": message, **details})
    return Fire(signal_id, name, Cause.TROUBLE, now, payload=payload)
