import os
import subprocess
import sys
from importlib.resources import files

import pytest

from rhythms.schedule import UnknownZone, zone_name


def on_a_host(code, **environment):
    code = f"from rhythms.schedule import *; print({code})"
    return subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | environment, text=True
    ).strip()


@pytest.mark.parametrize(
    ("typed", "name"),
    [("europe/BERLIN ", "Europe/Berlin"), ("utc", "UTC"), ("America/New York", "America/New_York")],
)
def test_a_zone_may_be_typed_in_any_case(typed, name):
    assert zone_name(typed) == name


@pytest.mark.parametrize(
    ("typed", "remedy"),
    [
        ("Europe/Berln", 'did you mean "Europe/Berlin"?'),
        ("Tokyo", 'did you mean "Asia/Tokyo"?'),
        ("Oslo", 'did you mean "Europe/Oslo"?'),
        ("GMT+2", "write an IANA name"),
        ("CEST", "write an IANA name"),
        ("PST", "write an IANA name"),
        ("localtime", "write an IANA name"),
        ("../../etc/localtime", "write an IANA name"),
        ("", "write an IANA name"),
    ],
)
def test_an_unknown_zone_is_refused_with_a_remedy(typed, remedy):
    with pytest.raises(UnknownZone) as refusal:
        zone_name(typed)
    assert remedy in str(refusal.value)
    assert refusal.value.field == "timezone"


def test_old_names_work_on_a_host_with_no_zone_files_whose_own_zone_moves_nothing():
    code = """*(
        Cron("0 6 * * *", zone).next_occurrence(parse_instant("2027-01-01T00:00Z")).time()
        for zone in ("Europe/Kiev", "Asia/Calcutta", None)
    )"""
    assert on_a_host(code, PYTHONTZPATH="", TZ="JST-9") == "04:00:00 00:30:00 06:00:00"


def test_the_version_changes_with_the_hosts_zone_files(tmp_path):
    def version_with(zone):
        (tmp_path / "Japan").write_bytes(files("tzdata.zoneinfo").joinpath(zone).read_bytes())
        return on_a_host("zone_data_version()", PYTHONTZPATH=str(tmp_path))

    assert version_with("Japan") == version_with("Japan") != version_with("Poland")


def test_a_windows_name_is_read_by_cldrs_table():
    assert zone_name("w. europe standard time") == "Europe/Berlin"
    assert zone_name("Central Standard Time (Mexico)") == "America/Mexico_City"
