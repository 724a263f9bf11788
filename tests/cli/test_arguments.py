"""Instants and payloads, as people type them."""

from datetime import UTC, datetime

import pytest

from rhythms import InvalidInput
from rhythms.cli.arguments import read_instant, read_payload

NOW = datetime(2027, 3, 27, 23, 30, tzinfo=UTC)  # 00:30 on the day that Berlin's clocks skip


@pytest.mark.parametrize(
    ("text", "ahead", "expected"),
    [
        ("Now", False, "2027-03-27T23:30"),
        ("2h", False, "2027-03-27T21:30"),
        ("2h", True, "2027-03-28T01:30"),
        ("1 hour 30 min ago", True, "2027-03-27T22:00"),
        ("in 20m", False, "2027-03-27T23:50"),
        ("6am", True, "2027-03-28T04:00"),
        ("06:24", True, "2027-03-28T04:24"),
        ("00:10", True, "2027-03-28T22:10"),
        ("00:10", False, "2027-03-27T23:10"),
        ("00:30", True, "2027-03-28T22:30"),
        ("00:30", False, "2027-03-27T23:30"),
        ("02:30", True, "2027-03-28T01:00"),
        ("6am", False, "2027-03-27T05:00"),
        ("today 00:10", True, "2027-03-27T23:10"),
        ("Yesterday at 06:00", False, "2027-03-27T05:00"),
        ("tomorrow", True, "2027-03-28T22:00"),
        ("2027-07-01", True, "2027-06-30T22:00"),
        ("20270701T0600Z", True, "2027-07-01T06:00"),
    ],
)
def test_instants(text, ahead, expected):
    found = read_instant(text, "--at", NOW, "Europe/Berlin", ahead=ahead)
    assert found == datetime.fromisoformat(f"{expected}Z")


@pytest.mark.parametrize("text", ["", "soon", "25:00", "3 months", "3000000d", "01/02/2027", "5"])
def test_what_is_no_instant_names_its_option(text):
    with pytest.raises(InvalidInput, match=r"^--at: "):
        read_instant(text, "--at", NOW, "UTC")


def test_payloads():
    assert read_payload(['{"a": "b=c"}']) == {"a": "b=c"}
    assert read_payload(["zip=01234", "query=a=b"]) == {"zip": "01234", "query": "a=b"}
    for words in (["[1]"], ["{a: 1}"], ["{a:", "1}"], ["[" * 100_000]):
        with pytest.raises(InvalidInput, match="payload"):
            read_payload(words)
