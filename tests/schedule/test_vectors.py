"""The cases that other cron libraries publish, where they agree with Vixie cron."""

import json
import os
from datetime import datetime
from itertools import islice, pairwise
from pathlib import Path

import pytest

from rhythms.schedule import Cron, ScheduleError


def cases(name):
    folder = os.environ.get("RHYTHMS_TEST_DATA")
    if not folder:
        pytest.skip("RHYTHMS_TEST_DATA does not name the folder of public test data")
    lines = Path(folder, "cron", name).read_text(encoding="utf-8").splitlines()
    assert lines
    return [json.loads(line) for line in lines]


def test_every_published_case_gives_its_occurrences_forwards_backwards_and_counted():
    for case in cases("vectors.jsonl"):
        cron = Cron(case["expr"], case["zone"], seconds=len(case["expr"].split()) == 6)
        after = datetime.fromisoformat(case["after"])
        expected = [datetime.fromisoformat(each) for each in case["next"]]

        assert list(islice(cron.occurrences(after), len(expected) or 1)) == expected, case
        assert cron.next_occurrence(after) == (expected[0] if expected else None), case
        for earlier, later in pairwise(expected):
            assert cron.previous_occurrence(later) == earlier, case
        if expected:
            assert cron.count(after, expected[-1]) == len(expected), case
        assert cron.describe().endswith(case["zone"])


@pytest.mark.parametrize("seconds", [False, True])
def test_every_published_mistake_is_refused_with_a_remedy(seconds):
    for case in cases("invalid.jsonl"):
        with pytest.raises(ScheduleError, match="; ") as refusal:
            Cron(case["expr"], seconds=seconds)
        assert refusal.value.field == "cron", case
