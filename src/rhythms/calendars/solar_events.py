"""When the sun rises, culminates and sets at a place, from the `astral` library."""

from bisect import bisect_left
from datetime import UTC, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import TYPE_CHECKING

from rhythms.schedule import Micros, to_micros
from rhythms.schedule.units import DAY, FIRST, LAST, Day, date_of

if TYPE_CHECKING:
    from astral import Observer

# Each twilight's half of the day, and how many degrees below the horizon the sun then is.
TWILIGHTS = {
    f"{kind}{half}": (half, degrees)
    for kind, degrees in (("", 6), ("nautical_", 12), ("astronomical_", 18))
    for half in ("dawn", "dusk")
}

# astral looks at the neighbouring dates, which the first and last days of the calendar lack.
_MARGIN_DAYS = 2
_HALF_A_DAY = range(12 * 60 * 60)


@lru_cache(4096)
def solar_event(event: str, latitude: float, longitude: float, day: Day) -> Micros | None:
    """When `event` happens in the solar day that has the given date, if it does."""
    from astral import Observer, sun

    if not FIRST // DAY + _MARGIN_DAYS < day < LAST // DAY - _MARGIN_DAYS:
        return None
    observer, date = Observer(latitude, longitude), date_of(day)
    noon = sun.noon(observer, date)
    if event == "noon":
        return to_micros(noon)
    # Ask in solar time, in which a day has exactly one morning and one evening.
    sundial = timezone(datetime.combine(date, time(12), UTC) - noon)
    try:
        if event in TWILIGHTS:
            half, depression = TWILIGHTS[event]
            return to_micros(getattr(sun, half)(observer, date, depression, sundial))
        return to_micros(getattr(sun, event)(observer, date, tzinfo=sundial))
    except ValueError:
        # astral finds one event for each date in UTC, so it loses one where the event drifts
        # across midnight in UTC. It raises the same error as in the polar night.
        return _search(event, observer, noon)


def _search(event: str, observer: "Observer", noon: datetime) -> Micros | None:
    """The second at which the sun passes the event's height, in the half day beside `noon`."""
    from astral import refraction_at_zenith, sun

    depression = TWILIGHTS[event][1] if event in TWILIGHTS else sun.SUN_APPARENT_RADIUS
    zenith = 90 + depression + refraction_at_zenith(90 + depression)
    second = timedelta(seconds=-1 if event.endswith(("dawn", "sunrise")) else 1)

    def is_below(seconds: int) -> bool:
        return sun.zenith(observer, noon + seconds * second, with_refraction=False) > zenith

    if is_below(_HALF_A_DAY[0]) or not is_below(_HALF_A_DAY[-1]):
        return None
    return to_micros(noon + bisect_left(_HALF_A_DAY, True, key=is_below) * second)
