"""A country's or region's public holidays and weekend, from the `holidays` library."""

from functools import lru_cache
from typing import NamedTuple

from rhythms.calendars.extras import require
from rhythms.schedule import ScheduleError
from rhythms.schedule.errors import quoted
from rhythms.schedule.units import Day, day_of


class Year(NamedTuple):
    """One year of one place's calendar."""

    holidays: frozenset[Day]
    weekend: frozenset[int]
    """Days of the week; Sunday is 0."""


def place_code(text: str) -> str:
    """The canonical form of an ISO 3166 code such as "DE" or "de-be". An unknown one is refused."""
    known = require("holidays", "excepting holidays", "except").list_supported_countries()
    country, _, region = text.strip().upper().replace("_", "-").partition("-")
    if country not in known:
        raise ScheduleError(
            f"the holidays of {quoted(text)} are unknown; "
            'write an ISO 3166 country code such as "DE", or a region such as "DE-BE"'
        )
    regions = {each.upper(): each for each in known[country]}
    if region and region not in regions:
        choices = "".join(f", {country}-{each}" for each in regions.values())
        raise ScheduleError(
            f"the region {quoted(text)} is unknown; write one of {country}{choices}"
        )
    return f"{country}-{regions[region]}" if region else country


@lru_cache(1024)
def year_in(place: str, year: int) -> Year:
    """The holidays, observed ones included, and the weekend of a place that `place_code` gave."""
    from holidays import country_holidays

    country, _, region = place.partition("-")
    calendar = country_holidays(country, subdiv=region or None, years=year)
    weekend = frozenset((day + 1) % 7 for day in calendar.weekend)
    return Year(frozenset(map(day_of, calendar)), weekend)
