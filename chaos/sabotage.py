"""Ways to break the engine on purpose, in every process, to show that the checker notices.

Each is given the seconds for which due work may stand still.
"""

import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from chaos.orders import POOLED
from rhythms import Engine, Health, Run
from rhythms.model import admission
from rhythms.model.catchup import plan
from rhythms.model.routing import Routes
from rhythms.model.signal import CALL_PREFIX, Fire, is_key_lane
from rhythms.ops import children
from rhythms.ops import fire as firing
from rhythms.ops.claim import Claimer
from rhythms.ops.enqueue import write_calls
from rhythms.store.call_keys import CallKeys
from rhythms.store.permits import Permits
from rhythms.store.waits import Waits


def _is_unlucky(signal_id: str) -> bool:
    return signal_id.endswith("0")


def _rewrite_plans(rewrite: Callable[[Any], list[Any]]) -> None:
    def rewritten(*arguments: Any, **options: Any) -> Any:
        fires, advance = plan(*arguments, **options)
        return [new for f in fires for new in (rewrite(f) if _is_unlucky(f.id) else [f])], advance

    patch.object(firing, "plan", rewritten).start()


def lose_ticks(_standstill: int) -> None:
    """Move a rhythm on without writing its signal."""
    _rewrite_plans(lambda fire: [])


def double_signals(_standstill: int) -> None:
    """Write a tick's signal again under another id."""
    _rewrite_plans(lambda fire: [fire, fire._replace(id=fire.id[:-1] + "x")])


def _drop_deliveries(is_lost: Callable[[Fire], bool]) -> None:
    postings = Routes.postings

    def fewer(routes: Routes, fires: Any, *rest: Any) -> Any:
        return postings(routes, [fire for fire in fires if not is_lost(fire)], *rest)

    patch.object(Routes, "postings", fewer).start()


def lose_deliveries(_standstill: int) -> None:
    """Write a signal without its deliveries."""
    _drop_deliveries(lambda fire: _is_unlucky(fire.id) and CALL_PREFIX not in str(fire.name))


def _ignore_turns(*, of_keys: bool) -> None:
    has_turn = admission._has_turn

    def barges_in(claim: Any, lane: Any, *rest: Any) -> bool:
        return is_key_lane(lane.name) == of_keys or has_turn(claim, lane, *rest)

    patch.object(admission, "_has_turn", barges_in).start()


def overlap(_standstill: int) -> None:
    """Start a delivery whatever else its lane has running."""
    _ignore_turns(of_keys=False)


def lose_calls(_standstill: int) -> None:
    """Confirm a call that has no delivery."""
    _drop_deliveries(lambda fire: fire.name == CALL_PREFIX + "export")


def overlap_keys(_standstill: int) -> None:
    """Start a call while another with its key is running."""
    _ignore_turns(of_keys=True)


def never_join(_standstill: int) -> None:
    """Add a call although one with its key is waiting."""
    patch.object(CallKeys, "take", return_value=None).start()


def pass_limits(_standstill: int) -> None:
    """Count no running task against its limits."""
    running = Permits.running

    def fewer(permits: Permits) -> Any:
        return [each for each in running(permits) if each.receptor not in POOLED]

    patch.object(Permits, "running", fewer).start()


def pass_rates(_standstill: int) -> None:
    """Forget what a rate has admitted."""
    patch.object(Permits, "grant").start()


def repeat_steps(_standstill: int) -> None:
    """Call a step's function on each replay."""
    step = Run.step

    def repeated(run: Run, function: Any, *arguments: Any) -> Any:
        function(*arguments)
        return step(run, function, *arguments)

    patch.object(Run, "step", repeated).start()


def lose_wakes(_standstill: int) -> None:
    """Leave a run asleep although its wait is met."""
    patch.object(Waits, "wake_if_met", return_value=0).start()


def double_children(_standstill: int) -> None:
    """Enqueue each child again under another id."""

    def twice(tx: Any, calls: Any) -> list[str]:
        write_calls(tx, [each._replace(id=None) for each in calls])
        return write_calls(tx, calls)

    patch.object(children, "write_calls", twice).start()


def wedge(standstill: int) -> None:
    """Claim nothing for longer than is allowed, and call that healthy."""
    admit, until = Claimer.admit, time.monotonic() + standstill + 4

    def admit_later(*arguments: Any, **options: Any) -> Any:
        return admit(*arguments, **options) if time.monotonic() > until else {}

    patch.object(Claimer, "admit", admit_later).start()
    patch.object(Engine, "health", return_value=Health(healthy=True, problems=())).start()


SABOTAGES = {
    each.__name__.replace("_", "-"): each
    for each in (
        lose_ticks,
        double_signals,
        lose_deliveries,
        overlap,
        wedge,
        lose_calls,
        overlap_keys,
        never_join,
        pass_limits,
        pass_rates,
        repeat_steps,
        lose_wakes,
        double_children,
    )
}
