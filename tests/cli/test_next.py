"""`rhythms next`."""

import pytest

from rhythms import Every, Rhythm

BERLIN = "--tz", "Europe/Berlin"


def test_it_marks_what_a_change_of_offset_moves(rhythms):
    assert rhythms("next", "30 2 * * *", *BERLIN, "--after", "2027-03-27", "-n", 2).out == (
        "at 02:30 every day, Europe/Berlin\n"
        "\n"
        "Europe/Berlin         UTC\n"
        "Sat 2027-03-27 02:30  2027-03-27 01:30\n"
        "Sun 2027-03-28 03:00  2027-03-28 01:00  moved from 02:30, which the clocks skip\n"
    )


@pytest.mark.parametrize(
    ("schedule", "first"),
    [
        (["0 6 * * *"], "2027-01-04T05:00:00+00:00"),
        (["@weekly"], "2027-01-09T23:00:00+00:00"),
        (["30 0 6 * * *", "--seconds"], "2027-01-04T05:00:30+00:00"),
        (["every", "90s"], "2027-01-04T00:01:30+00:00"),
        (["1h30m"], "2027-01-04T01:30:00+00:00"),
        (["Weekly thu 6am"], "2027-01-07T05:00:00+00:00"),
        (["weekly on thu at 6am"], "2027-01-07T05:00:00+00:00"),
        (["Mon..Fri *-*-* 06:30"], "2027-01-04T05:30:00+00:00"),
        (["Sat,Sun 08:00"], "2027-01-09T07:00:00+00:00"),
        (["*:0/15"], "2027-01-04T00:15:00+00:00"),
        (["0 9 L-4 * *"], "2027-01-27T08:00:00+00:00"),
        (['{business_day: 3, phase: "09:00", holidays: US}'], "2027-01-06T08:00:00+00:00"),
        (["{cron: '0 9 26,29 3 *', except: {holidays: NYSE}}"], "2027-03-29T07:00:00+00:00"),
        (["DTSTART:20270105T090000\nRRULE:FREQ=WEEKLY"], "2027-01-05T08:00:00+00:00"),
    ],
)
def test_json_is_an_array_of_instants(rhythms, schedule, first):
    ticks = rhythms("next", *schedule, *BERLIN, "--after", "2027-01-04T00:00Z", "--json").json
    assert (len(ticks), ticks[0]) == (5, first)


def test_a_rhythm_by_its_name(rhythms, folder):
    rhythms("apply")
    assert rhythms("next", "pulse").out.startswith("at 06:00 every day, Europe/Berlin")


def test_a_rhythm_that_follows_its_last_run_counts_from_that(rhythms, engine, clock):
    engine.rhythms.put(Rhythm("sync", Every("1d", "last_run")))
    clock.advance("5h")
    ticks = rhythms("next", "sync", "--after", clock.now(), "--json", engine=engine).json
    assert ticks[:2] == ["2027-01-05T12:00:00+00:00", "2027-01-06T12:00:00+00:00"]
    engine.rhythms.pause("sync")
    assert '"sync" is paused' in rhythms("next", "sync", engine=engine).err


def test_refusals_and_a_schedule_that_never_fires(rhythms):
    wrapped = rhythms("next", "0 22-2 * * *")
    assert (wrapped.status, "write 22-23,0-2" in wrapped.err) == (2, True)
    assert "Europe/Berlin" in rhythms("next", "@daily", "--tz", "Europe/Berln").err
    assert "no occurrence" in rhythms("next", "0 0 30 2 *").out
    assert 'write "daily 6am"' in rhythms("next", "6am").err
    assert '"weekly mon 06:00"' in rhythms("next", "every monday").err
