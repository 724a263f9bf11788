"""Celery's schedules, as the keys of ours."""

from datetime import timedelta
from typing import Any

from rhythms.deployment.importers.schedule_keys import cron_field, duration, name_of_zone, on_both
from rhythms.model.errors import InvalidInput

_MINUTE, _HOUR, _DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
_SOLAR_EVENTS = {
    "dawn_astronomical": "astronomical_dawn",
    "dawn_nautical": "nautical_dawn",
    "dawn_civil": "dawn",
    "sunrise": "sunrise",
    "solar_noon": "noon",
    "sunset": "sunset",
    "dusk_civil": "dusk",
    "dusk_nautical": "nautical_dusk",
    "dusk_astronomical": "astronomical_dusk",
}


def celery_keys(given: Any, app: Any, *, relative: bool = False) -> dict[str, Any]:
    """The keys of the schedule with the fire times of a crontab, interval or `solar` of `app`'s."""
    from celery import schedules

    if isinstance(given, int | float | timedelta):
        given = schedules.schedule(given, relative)
    # A subclass may fire whenever it likes.
    if type(given) not in (schedules.crontab, schedules.schedule, schedules.solar):
        raise InvalidInput(
            f"only a crontab, an interval or solar can be adopted, not {given!r}; "
            "exclude it, and declare a rhythm in its place"
        )
    if isinstance(given, schedules.crontab):
        return crontab_keys(given, _zone(given, app))
    if isinstance(given, schedules.solar):
        sun = {
            "sun": _SOLAR_EVENTS[given.event],
            "latitude": float(given.lat),
            "longitude": float(given.lon),
        }
        return {"period": "daily", "entrainment": sun, "timezone": name_of_zone(app.timezone)}
    if given.relative and given.run_every >= _MINUTE:
        return _rounded(given.run_every, _zone(given, app))
    return {"every": duration(given.run_every)}


def crontab_keys(given: Any, zone: str) -> dict[str, Any]:
    """The keys for a `crontab`, both of whose day fields must match."""
    time = f"{cron_field(given.minute, 60)} {cron_field(given.hour, 24)}"
    dates, months = cron_field(given.day_of_month, 31), cron_field(given.month_of_year, 12)
    return on_both(time, dates, months, given.day_of_week) | {"timezone": zone}


def _rounded(interval: timedelta, zone: str) -> dict[str, Any]:
    """With `relative`, Celery cuts each fire back to the start of its day, hour or minute."""
    if interval >= 2 * _DAY:
        raise InvalidInput(
            "a relative interval of several days counts from whenever beat started; "
            "write a crontab, or drop relative"
        )
    if interval >= _DAY:
        return {"cron": "0 0 * * *", "timezone": zone}
    unit = _HOUR if interval >= _HOUR else _MINUTE
    every = duration(interval // unit * unit)
    return {"every": every, "anchor": "2020-01-01 00:00", "timezone": zone}


def _zone(given: Any, app: Any) -> str:
    # `nowfun` is how an entry is given a zone of its own.
    return name_of_zone(given.nowfun().tzinfo if given.nowfun else app.timezone)
