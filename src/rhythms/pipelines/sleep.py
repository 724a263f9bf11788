"""`sleep`: when a run wakes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator

from rhythms.actions.action import ActionFailed, Context
from rhythms.actions.fields import SCALAR, stored_template
from rhythms.actions.keys import Fault, Keys
from rhythms.actions.templates.template import Template
from rhythms.model.timers import Timer
from rhythms.schedule import Period, format_duration, parse_duration, parse_instant, zone_name


def _duration(value: object) -> Template:
    text = stored_template(format_duration(value) if isinstance(value, timedelta) else value)
    if not text.has_expressions:
        parse_duration(text)
    return text


def _until(value: object) -> Template:
    text = stored_template(value.isoformat() if isinstance(value, date) else value)
    if not text.has_expressions:
        _timer_until(text, datetime.min.replace(year=2000, tzinfo=UTC), "UTC")
    return text


def _timer_until(text: str, now: datetime, zone: str) -> Timer:
    if re.match(r"\s*\d{4}(?:[-/]|\d{4})", text):
        return Timer(wake_at=parse_instant(text, zone))
    period = "weekly" if re.match(r"\s*(?:mon|tue|wed|thu|fri|sat|sun)", text.lower()) else "daily"
    with suppress(ValueError):
        # To a period an empty phase means midnight, but here it is data that is missing.
        schedule = Period(period, phase=text.strip() or "?", timezone=zone)
        if (instant := schedule.next_occurrence(now)) is not None:
            return Timer(wake_at=instant, schedule=schedule)
    shown = text if len(text) <= 60 else f"{text[:60]}..."
    raise ValueError(
        f'"{shown}" is not an instant or a time of day; '
        'write it as "2027-03-01T09:00Z", "09:00" or "mon-fri 09:00"'
    )


class Sleep(Keys):
    """Wait without holding a thread, across any restart."""

    shorthand = "for"

    for_: Annotated[str | float | timedelta, PlainValidator(_duration), SCALAR] | None = Field(
        default=None, validation_alias="for", serialization_alias="for"
    )
    """A duration, such as 3d."""
    until: Annotated[str | datetime, PlainValidator(_until), SCALAR] | None = None
    """An instant, or the next time that the clocks show "09:00" or "mon-fri 09:00"."""
    timezone: Annotated[str, BeforeValidator(zone_name)] | None = None
    """The zone of `until`. Default: the deployment's."""

    @classmethod
    def faults_among(cls, keys: Mapping[str, Any]) -> Iterator[Fault]:
        if keys.keys() <= {"for", "until", "timezone"} and ("for" in keys) == ("until" in keys):
            yield Fault((), 'takes either a duration, as in "sleep: 3d", or until')
        elif "for" in keys and "timezone" in keys:
            yield Fault(("timezone",), "means nothing to a duration; drop it, or use until")

    def timer(self, context: Context) -> Timer:
        """The timer of a sleep that begins now."""
        now = context.attempt.now()
        try:
            if isinstance(self.until, str):
                zone = self.timezone or context.workspace.timezone
                return _timer_until(context.text(self.until), now, zone)
            assert isinstance(self.for_, str)
            return Timer(wake_at=now + parse_duration(context.text(self.for_)), relative=True)
        except (ValueError, OverflowError) as error:
            raise ActionFailed(f"sleep: {error}", permanent=True) from None
