"""Pure schedules built on the core ones: recurrence rules, exceptions, bounds and the sun."""

from rhythms.calendars.any_of import AnyOf
from rhythms.calendars.between import Between
from rhythms.calendars.except_ import Except
from rhythms.calendars.extras import MissingExtra
from rhythms.calendars.keys import SCHEDULE_KEYS, schedule_from_keys
from rhythms.calendars.kinds import schedule_from_json
from rhythms.calendars.rrule import Rrule
from rhythms.calendars.sun import Sun

__all__ = [
    "SCHEDULE_KEYS",
    "AnyOf",
    "Between",
    "Except",
    "MissingExtra",
    "Rrule",
    "Sun",
    "schedule_from_json",
    "schedule_from_keys",
]
