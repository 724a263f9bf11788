"""Conditions on a delivery `d`, written so that both databases choose the intended index.

A planner may use an index on any bare column that a statement compares. So `column + 0` and
`column || ''`, here and in the other modules, make a comparison a mere filter. The plans are
checked in tests/store/test_plans.py.
"""

# The condition of the partial index by state. A statement must repeat it to use that index.
INDEXED_STATE = "d.state || '' NOT IN ('waiting', 'succeeded')"

# The ids of the deployment's receptors. It reads them all, so keep it off the path of a delivery.
RECEPTORS = "SELECT id FROM rhythms_receptors WHERE deployment = :deployment"

# A filter, which costs one lookup for each delivery however many receptors there are.
OF_DEPLOYMENT = "(SELECT deployment FROM rhythms_receptors WHERE id = d.receptor_id) = :deployment"

# The same filter for statements that read many deliveries. It reads the receptors once, into a set.
# Without IS TRUE, PostgreSQL would turn it into a join, with a lookup for each delivery.
OF_DEPLOYMENT_IN_BULK = f"(d.receptor_id + 0 IN ({RECEPTORS})) IS TRUE"

# The deliveries of the signal `s`. The planner can go from the signal to them, but not back.
OF_SIGNAL = "d.created_at @is(s.actual_at) AND d.signal_id = s.id || ''"


def in_state(state: str) -> str:
    """The condition for reading one state's first or last few rows, ordered by state and id.

    Given a plain `=`, PostgreSQL drops the state from the order. If its statistics say that the
    state is common, it then walks the whole table by id, even when no such row is left.
    """
    return f"d.state @among SELECT {state} @end AND {INDEXED_STATE}"


def of_signals(condition: str) -> str:
    """The condition that a delivery's signal `s` meets `condition`."""
    return f"""id @among SELECT d.id FROM rhythms_signals AS s CROSS JOIN rhythms_deliveries AS d
        WHERE {condition} AND {OF_SIGNAL} @end"""
