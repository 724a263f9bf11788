"""Whichever indexes a list of deliveries goes by, it has what plain filtering would give."""

from datetime import timedelta
from itertools import product

import pytest

from rhythms import Cron, Rhythm
from rhythms.store import selection


@pytest.fixture
def database(any_database):
    return any_database


@pytest.mark.parametrize("many_fires", [1, 1_000])
def test_every_mix_of_filters_finds_the_newest_matches(
    engine, clock, scene, monkeypatch, many_fires
):
    monkeypatch.setattr(selection, "MANY_FIRES", many_fires)
    # The new rhythm has the lane of the old one, whose deliveries are not its own.
    engine.rhythms.remove("hourly")
    engine.rhythms.put(Rhythm("hourly", Cron("*/20 * * * *")))
    remade = clock.now()
    engine.deliveries.retry(scene.failed)
    engine.run_until(remade + timedelta(hours=1))
    engine.rhythms.run_now("hourly")
    everything = engine.deliveries.list()
    assert {each.state for each in everything} == {"waiting", "succeeded", "failed", "sleeping"}

    for state, receptor, rhythm, since, before in product(
        (None, "waiting", "succeeded", "failed"),
        (None, "chime"),
        (None, "hourly"),
        (None, remade, clock.now()),
        (None, everything[1].id),
    ):
        expected = [
            each
            for each in everything
            if state in (None, each.state)
            and receptor in (None, each.receptor)
            and (not rhythm or (each.rhythm == rhythm and each.created_at > remade))
            and (not since or (each.ended_at or each.created_at) >= since)
            and (not before or each.id < before)
        ]
        filters = {"receptor": receptor, "rhythm": rhythm, "since": since, "before": before}
        assert engine.deliveries.list(state, limit=6, **filters) == expected[:6], (state, filters)
