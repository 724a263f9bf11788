"""Slips in calling `engine.deadlines`."""

import pytest

from rhythms import Deadline, InvalidInput
from tests.sources.samples import day


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda deadlines: deadlines.arm("trial:42"), "only a Deadline"),
        (lambda deadlines: Deadline("a", day(1), "b", warn=["7d"]), "warn must be a Warn"),
        (lambda deadlines: deadlines.arm_bundle("bundle.json"), "the bundle's text is not JSON"),
    ],
)
def test_a_slip_is_named(engine, slip, message):
    with pytest.raises(InvalidInput, match=message):
        slip(engine.deadlines)
