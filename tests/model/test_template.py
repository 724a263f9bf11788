from dataclasses import astuple
from datetime import UTC, datetime

import pytest

from rhythms.model.errors import InvalidInput
from rhythms.model.rhythm import Catchup, Rhythm, decode_policy
from rhythms.model.template import TemplateError, rhythm_from_keys
from rhythms.schedule import Cron, Period

DAILY = {"name": "brief", "cron": "0 6 * * *"}
CUE = {"signal": "user.awake", "earliest": "05:30", "latest": "08:00"}


def faults(**keys):
    with pytest.raises(TemplateError) as caught:
        rhythm_from_keys(DAILY | keys)
    return {fault.field: str(fault) for fault in caught.value.faults}


def test_the_morning_pulse_is_the_rhythm_that_python_would_declare():
    keys = {
        "name": "morning.pulse",
        "description": "Starts the brief",
        "period": "daily",
        "phase": "06:00",
        "timezone": "Europe/Berlin",
        "emits": {"signal": "morning", "payload": {"intent": "morning brief"}},
        "catchup": "fire_once",
        "entrainment": None,
    }
    schedule = Period("daily", "06:00", "Europe/Berlin")
    expected = Rhythm("morning.pulse", schedule, "morning", {"intent": "morning brief"})
    assert rhythm_from_keys(keys) == expected


def test_emits_may_be_just_a_name():
    assert rhythm_from_keys(DAILY | {"emits": "due"}) == Rhythm("brief", Cron("0 6 * * *"), "due")


def test_every_option_reaches_the_policy():
    rhythm = rhythm_from_keys(
        DAILY
        | {"catchup": "ALL", "grace": 5, "catchup_window": "1h", "catchup_limit": 7}
        | {"jitter": "2s", "quarantine_after": "3", "expect_success_within": "1m"}
    )
    policy = astuple(decode_policy(rhythm.policy_json))
    assert policy[:7] == (Catchup.ALL, 5e6, 3600e6, 7, 2e6, 3, 60e6)


def test_all_faults_come_at_once_each_with_its_key():
    found = faults(
        name=2027,
        cron="0 22-2 * * *",
        timezone="Europe/Berln",
        catchup="sometimes",
        grace=["1m"],
        catchup_limit=0,
        emits={"signal": "", "payload": [1], "paylod": {}},
    )
    assert set(found) == {
        *("name", "cron", "timezone", "catchup", "grace", "catchup_limit"),
        *("emits.signal", "emits.payload", "emits.paylod"),
    }
    assert found["timezone"] == 'timezone: "Europe/Berln" is unknown; did you mean "Europe/Berlin"?'
    assert found["name"] == "name must be text; put it in quotes"
    assert found["emits.payload"].startswith("emits.payload must be a mapping")


def test_a_caller_that_knows_only_invalid_input_sees_every_fault():
    with pytest.raises(InvalidInput, match=r"(?s)name is missing.*catchup"):
        rhythm_from_keys({"cron": "@daily", "catchup": "no"})


@pytest.mark.parametrize(
    ("key", "remedy"),
    [
        ("timzone", 'did you mean "timezone"?'),
        ("CATCHUP", 'did you mean "catchup"?'),
        ("tz", 'write "timezone"'),
        ("payload", 'put it under "emits"'),
        ("steps", "workflows/"),
        ("zzz", "the keys are name, description"),
    ],
)
def test_an_unknown_key_says_what_to_write(key, remedy):
    assert remedy in faults(**{key: "x"})[key]


def test_a_variable_is_refused_wherever_it_would_be_stored():
    found = faults(name="a-${STAGE}", timezone="${TZ}", emits={"payload": {"to": ["${TOKEN}"]}})
    assert set(found) == {"name", "timezone", "emits.payload.to.0"}
    assert all("is not resolved here" in message for message in found.values())


def test_a_dollar_that_is_no_variable_is_plain_text():
    payload = {"price": "$5 or ${ 5 }"}
    assert rhythm_from_keys(DAILY | {"emits": {"payload": payload}}).payload == payload


def test_the_thirtieth_of_february_is_refused():
    assert "never fires" in faults(cron="0 0 30 2 *")["cron"]


@pytest.mark.parametrize("year", [1960, 2001])
def test_an_instant_that_has_passed_is_accepted(year):
    rhythm = rhythm_from_keys({"name": "once", "at": f"{year}-03-01T09:00Z"})
    assert rhythm.schedule.instant == datetime(year, 3, 1, 9, tzinfo=UTC)


def test_an_instant_with_no_offset_is_read_in_the_default_zone():
    rhythm = rhythm_from_keys({"name": "once", "at": "2027-03-01 09:00"}, "Europe/Berlin")
    assert rhythm.schedule.instant == datetime(2027, 3, 1, 8, tzinfo=UTC)


def test_entrainment_to_a_signal_is_a_cue():
    rhythm = rhythm_from_keys(
        {"name": "brief", "period": "daily", "phase": "06:00", "entrainment": CUE | {"gain": 0.5}}
    )
    assert (rhythm.entrainment.signal, rhythm.entrainment.gain) == ("user.awake", 0.5)


def test_a_cue_names_what_it_lacks_and_what_it_does_not_know():
    found = faults(entrainment={"signal": "user.awake", "earliest": "05:30", "gian": 1})
    assert "needs latest" in found["entrainment"]
    assert 'did you mean "gain"?' in found["entrainment.gian"]


@pytest.mark.parametrize("value", [True, 1.5, -1, "", "x", [], [[]], {}, {"a": {}}])
@pytest.mark.parametrize(
    "key",
    [
        *("name", "description", "cron", "seconds", "period", "phase", "every", "anchor", "at"),
        *("rrule", "schedules", "except", "starts", "ends", "timezone", "emits", "entrainment"),
        *("catchup", "grace", "catchup_limit", "jitter", "quarantine_after"),
        *("on_calendar", "business_day", "holidays"),
    ],
)
def test_a_value_of_any_shape_gives_a_rhythm_or_a_refusal(key, value):
    kinds = ("cron", "every", "at", "rrule", "on_calendar", "business_day", "schedules")
    schedule = {} if key in kinds else {"every": "1h"} if key == "anchor" else {"period": "daily"}
    try:
        outcome = rhythm_from_keys({"name": "brief", **schedule, key: value})
    except TemplateError as error:
        outcome = error.faults[0]
    assert isinstance(outcome, Rhythm | InvalidInput)
