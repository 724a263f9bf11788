"""Pure schedules built on the core ones: recurrence rules, working days, the sun and more."""

from rhythms.calendars.any_of import AnyOf
from rhythms.calendars.between import Between
from rhythms.calendars.business_day import BusinessDay
from rhythms.calendars.except_ import Except
from rhythms.calendars.extras import MissingExtra
from rhythms.calendars.keys import SCHEDULE_KEYS, schedule_from_keys
from rhythms.calendars.kinds import schedule_from_json
from rhythms.calendars.on_calendar import OnCalendar
from rhythms.calendars.rrule import Rrule
from rhythms.calendars.sun import Sun

__all__ = [
    "SCHEDULE_KEYS",
    "AnyOf",
    "Between",
    "BusinessDay",
    "Except",
    "MissingExtra",
    "OnCalendar",
    "Rrule",
    "Sun",
    "schedule_from_json",
    "schedule_from_keys",
]
