"""Pure schedules built on the core ones: recurrence rules, exceptions, bounds and the sun."""

from rhythms.calendars.extras import MissingExtra
from rhythms.calendars.keys import SCHEDULE_KEYS, schedule_from_keys
from rhythms.calendars.kinds import schedule_from_json

__all__ = ["SCHEDULE_KEYS", "MissingExtra", "schedule_from_json", "schedule_from_keys"]
