"""Schedules: pure values that answer *when*. They need only the standard library."""

from rhythms.schedule.at import At
from rhythms.schedule.base import Schedule
from rhythms.schedule.cron import Cron
from rhythms.schedule.durations import Duration, duration_micros, format_duration, parse_duration
from rhythms.schedule.errors import ScheduleError, UnknownScheduleKind, UnknownZone
from rhythms.schedule.every import Every
from rhythms.schedule.instants import Micros, from_micros, parse_instant, to_micros
from rhythms.schedule.jobs import RunRecord, ScheduledJob
from rhythms.schedule.kinds import schedule_from_json
from rhythms.schedule.period import Period
from rhythms.schedule.times import format_time_of_day, parse_time_of_day
from rhythms.schedule.zones import zone_data_version, zone_name

__all__ = [
    "At",
    "Cron",
    "Duration",
    "Every",
    "Micros",
    "Period",
    "RunRecord",
    "Schedule",
    "ScheduleError",
    "ScheduledJob",
    "UnknownScheduleKind",
    "UnknownZone",
    "duration_micros",
    "format_duration",
    "format_time_of_day",
    "from_micros",
    "parse_duration",
    "parse_instant",
    "parse_time_of_day",
    "schedule_from_json",
    "to_micros",
    "zone_data_version",
    "zone_name",
]
