"""Ways to break the engine on purpose, inside a replica, to show that the checker notices.

Each is given the seconds for which due work may stand still.
"""

import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from rhythms import Engine, Health
from rhythms.model import admission
from rhythms.model.catchup import plan
from rhythms.model.routing import Routes
from rhythms.ops import fire as firing
from rhythms.ops.claim import Claimer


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


def lose_deliveries(_standstill: int) -> None:
    """Write a signal without its deliveries."""
    postings = Routes.postings

    def fewer(routes: Routes, fires: Any) -> Any:
        return postings(routes, [fire for fire in fires if not _is_unlucky(fire.id)])

    patch.object(Routes, "postings", fewer).start()


def overlap(_standstill: int) -> None:
    """Start a delivery whatever else its lane has running."""
    patch.object(admission, "_has_turn", lambda *_: True).start()


def wedge(standstill: int) -> None:
    """Claim nothing for longer than is allowed, and call that healthy."""
    admit, until = Claimer.admit, time.monotonic() + standstill + 4

    def admit_later(*arguments: Any, **options: Any) -> Any:
        return admit(*arguments, **options) if time.monotonic() > until else {}

    patch.object(Claimer, "admit", admit_later).start()
    patch.object(Engine, "health", return_value=Health(healthy=True, problems=())).start()


SABOTAGES = {
    each.__name__.replace("_", "-"): each
    for each in (lose_ticks, double_signals, lose_deliveries, overlap, wedge)
}
