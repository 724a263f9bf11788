"""What declaring, changing and removing a source do to what is stored of it."""

from rhythms.sources import reconciler
from rhythms.sources.arrivals import forget_arrivals
from rhythms.sources.endpoint import Endpoint
from rhythms.sources.pings import Ping, forget_ping
from rhythms.sources.source import Source
from rhythms.store.transaction import Transaction


def seed_source(tx: Transaction, source: Source | Endpoint, zone: str, *, changed: bool) -> None:
    """Put a source in force. One that has `changed` may have been of another kind before."""
    if changed and not isinstance(source, Ping):
        forget_ping(tx, source.name)
    if changed and isinstance(source, Endpoint):
        _stop_scans(tx, source.name)
    elif changed:
        reconciler.revive(tx, source.name)
    # A ping from Python never counts as changed, so each compares itself with what is stored.
    if isinstance(source, Ping):
        source.seed(tx, zone)


def retire_source(tx: Transaction, name: str) -> int:
    """Remove what is stored of a source, and return how many of its deadlines were pending."""
    return forget_ping(tx, name) + _stop_scans(tx, name)


def _stop_scans(tx: Transaction, name: str) -> int:
    forget_arrivals(tx, name)
    return reconciler.retire(tx, name)
