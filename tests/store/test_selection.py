"""Listing deliveries while they change."""

import pytest

from rhythms.store.connection import SqlConnection
from tests.support.sql import execute


@pytest.fixture
def database(any_database):
    return any_database


def test_a_delivery_that_changes_state_between_reads_is_listed(engine, database, monkeypatch):
    engine.on("go", name="work")(lambda signal: None)
    engine.emit("go")
    values = SqlConnection.values

    def changing(db, sql, **parameters):
        """Each search for due deliveries finds it queued, and each other one finds it due."""
        change = "'queued', due_at = NULL" if "due_at IS NOT" in sql else "'waiting', due_at = 1"
        execute(database, f"UPDATE rhythms_deliveries SET state = {change}")
        return values(db, sql, **parameters)

    monkeypatch.setattr(SqlConnection, "values", changing)
    assert [each.receptor for each in engine.deliveries.list()] == ["work"]
