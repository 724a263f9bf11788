"""How a receptor, inside a replica, puts its calls in the ledger."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from chaos.instants import to_micros
from chaos.ledger import CLAIMED, now, tell
from chaos.workload import SECOND
from rhythms import Signal, current_attempt
from rhythms.model.signal import is_key_lane
from rhythms.ops.claim import Claimer

_numbers = itertools.count()
# By delivery, when this process last claimed it.
_admitted_at: dict[int, int] = {}


def note_admissions() -> None:
    """Watch the claims. Keys and rates go by them, and history keeps only when a call began."""
    admit = Claimer.admit

    def noted(claimer: Claimer, tx: Any, *rest: Any, **options: Any) -> Any:
        admissions: dict[Any, Any] = admit(claimer, tx, *rest, **options)
        for claim in (claim for each in admissions.values() for claim in each.start):
            _admitted_at[claim.id] = tx.now
            # A call with a key has begun even if this process dies, or gives it back, uncalled.
            if is_key_lane(claim.lane):
                tell(CLAIMED, tx.now, claim.signal_id)
        return admissions

    patch.object(Claimer, "admit", noted).start()


@contextmanager
def witnessed(receptor: str, signal: Signal, lane: str | None = None) -> Iterator[None]:
    """Put a call in the ledger."""
    number, lane = next(_numbers), lane or signal.rhythm or signal.key
    intended_at, admitted_at = (
        to_micros(signal.intended_at),
        _admitted_at[current_attempt().delivery_id],
    )
    tell("began", number, now(), receptor, signal.id, lane, intended_at, admitted_at)
    try:
        yield
    except BaseException:
        tell("raised", number, now())
        raise
    tell("returned", number, now())


def is_fresh(signal: Signal) -> bool:
    """Receptors dawdle and fail only on fresh signals, so that a backlog always drains."""
    return now() - to_micros(signal.intended_at) < 2 * SECOND
