"""Celery's schedules, as ours."""

from collections.abc import Collection
from datetime import UTC, timedelta, tzinfo
from itertools import groupby
from typing import Any

from rhythms.calendars import Except
from rhythms.model.errors import InvalidInput
from rhythms.schedule import Cron, Every, Schedule

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MINUTE, _HOUR, _DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def translate(given: Any, app: Any, *, relative: bool = False) -> Schedule:
    """The schedule with the fire times of a `crontab` or an interval of `app`'s."""
    from celery import schedules

    if isinstance(given, int | float | timedelta):
        given = schedules.schedule(given, relative)
    # A subclass may fire whenever it likes.
    if type(given) not in (schedules.crontab, schedules.schedule):
        raise InvalidInput(
            f"only a crontab or an interval can be adopted, not {given!r}; "
            "exclude it, and declare a rhythm in its place"
        )
    if isinstance(given, schedules.crontab):
        return _crontab(given, _zone(given, app))
    if given.relative and given.run_every >= _MINUTE:
        return _rounded(given.run_every, _zone(given, app))
    return Every(given.run_every)


def _crontab(given: Any, zone: str) -> Schedule:
    minutes, hours = _field(given.minute, 60), _field(given.hour, 24)
    dates, months = _field(given.day_of_month, 31), _field(given.month_of_year, 12)
    weekdays = _field(given.day_of_week, 7)
    if "*" in (dates, weekdays):
        return Cron(f"{minutes} {hours} {dates} {months} {weekdays}", zone)
    # Celery needs both day fields to match, where cron is content with either.
    others = [name for day, name in enumerate(_WEEKDAYS) if day not in given.day_of_week]
    return Except(Cron(f"{minutes} {hours} {dates} {months} *", zone), weekdays=others)


def _field(values: Collection[int], size: int) -> str:
    if not values:
        raise InvalidInput("a field of its crontab selects nothing, so it would never fire")
    if len(values) == size:
        return "*"
    runs = (
        [value for _, value in run]
        for _, run in groupby(enumerate(sorted(values)), lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _rounded(interval: timedelta, zone: str) -> Schedule:
    """With `relative`, Celery cuts each fire back to the start of its day, hour or minute."""
    if interval >= 2 * _DAY:
        raise InvalidInput(
            "a relative interval of several days counts from whenever beat started; "
            "write a crontab, or drop relative"
        )
    if interval >= _DAY:
        return Cron("0 0 * * *", zone)
    unit = _HOUR if interval >= _HOUR else _MINUTE
    return Every(interval // unit * unit, "2020-01-01 00:00", zone)


def _zone(given: Any, app: Any) -> str:
    # `nowfun` is how an entry is given a zone of its own.
    zone: tzinfo | None = given.nowfun().tzinfo if given.nowfun else app.timezone
    name = "UTC" if zone is UTC else getattr(zone, "key", None) or getattr(zone, "zone", None)
    if not isinstance(name, str):
        raise InvalidInput(
            "its zone has no name; set the app's timezone, or have nowfun use a ZoneInfo"
        )
    return name
