from decimal import Decimal

import expenses
import pytest


@pytest.fixture
def rhythms_application():
    return expenses.engine


@pytest.mark.parametrize(
    ("after", "approved", "outcome"),
    [("1d", True, "paid"), ("1d", False, "refused"), ("3d", True, "lapsed")],
)
def test_only_an_approval_in_time_pays(
    rhythms_engine, rhythms_advance, capsys, after, approved, outcome
):
    handle = expenses.expense.enqueue(7, Decimal("120.50"))
    rhythms_advance(after)
    rhythms_engine.emit("expense.decided", {"claim": 7, "approved": approved})
    rhythms_advance()
    assert handle.result() == outcome
    assert capsys.readouterr().out.count("paying 120.50") == (outcome == "paid")
