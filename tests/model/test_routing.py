"""Patterns, and names that look like them."""

from datetime import timedelta
from itertools import product

import pytest

from rhythms import Every, Workflow
from rhythms.model.routing import literal, matches


@pytest.mark.parametrize(
    ("pattern", "name", "fits"),
    [
        ("report *", "report eu", True),
        (r"report \*", "report eu", False),
        (r"report \*", "report *", True),
        (r"\**", "*eu", True),
        (r"\**", "eu", False),
        (r"C:\data\\*", r"C:\data\eu", True),
    ],
)
def test_a_backslash_makes_a_star_stand_for_itself(pattern, name, fits):
    assert matches(pattern, name) is fits


def test_a_literal_matches_its_name_alone():
    names = ["".join(each) for size in range(1, 5) for each in product("a*\\", repeat=size)]
    for name in names:
        assert [each for each in names if matches(literal(name), each)] == [name]


@pytest.mark.parametrize("name", ["a*", "*" * 255], ids=["star", "longest"])
def test_a_scheduled_function_gets_only_its_own_ticks(engine, clock, name):
    heard = []
    engine.scheduled(Every("1h"), name=name)(lambda signal: heard.append(signal.name))
    engine.emit("another")
    engine.run_until(clock.now() + timedelta(hours=1))
    assert heard == [name]


def test_a_workflow_gets_only_the_ticks_of_its_own_schedule(engine, clock):
    steps = [{"name": "wait", "sleep": "1s"}]
    engine.include(Workflow(name="a*", schedule={"every": "1h"}, steps=steps))
    engine.emit("another")
    engine.run_until(clock.now() + timedelta(hours=1))
    assert [each.signal for each in engine.deliveries.list()] == ["a*"]


def test_signals_are_found_by_a_name_with_a_star(engine):
    for name in ("a*b", "a*bc", "axb"):
        engine.emit(name)
    assert [each.name for each in engine.signals.list(literal("a*b"))] == ["a*b"]
    assert {each.name for each in engine.signals.list(r"a\**")} == {"a*b", "a*bc"}
