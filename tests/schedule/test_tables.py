from rhythms.schedule import Cron
from rhythms.schedule.cron_fields import FIELD_CACHE_SIZE, parse_field
from rhythms.schedule.offsets import zone_table
from tests.schedule.agreement import utc


def test_a_zones_tables_stay_small_however_many_years_are_asked_about():
    cron, zone = Cron("0 6 1 7 *", "Europe/Rome"), zone_table("Europe/Rome")
    for year in range(2000, 2200):
        assert cron.next_occurrence(utc(f"{year}-01-01")) == utc(f"{year}-07-01 04:00")
        assert len(zone) <= zone.max_rows
        assert len(zone.steady) <= zone.steady.max_rows


def test_only_so_many_fields_are_remembered():
    for step in range(1, FIELD_CACHE_SIZE + 100):
        Cron(f"*/{step} * * * *")
    assert parse_field.cache_info().currsize == FIELD_CACHE_SIZE
