"""One claimed delivery in this process: the attempt that its receptor sees."""

import asyncio
import json
import threading
from collections.abc import Callable, Mapping
from datetime import datetime
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from rhythms.engine.writer import Journal
from rhythms.model.delivery import Claim, Entry
from rhythms.model.receptor import Event, EventKind, Interrupted
from rhythms.model.signal import YIELDED, Overlap, Signal
from rhythms.ops.cancel import locked
from rhythms.ops.emit import Parent, emit
from rhythms.schedule import Micros, from_micros
from rhythms.store.database import Wake
from rhythms.store.deliveries import Lease
from rhythms.store.store import Store

# The signals of a burst share their instants.
_instant = lru_cache(maxsize=256)(from_micros)
# A stored payload has no white space around it to look for.
_decode = json.JSONDecoder().raw_decode
_lazy_event = threading.Lock()


class Stop(Enum):
    """Why an attempt is told to stop."""

    TIMEOUT = auto()
    REVOKED = auto()
    SHUTDOWN = auto()


class Services(NamedTuple):
    """What all the attempts of a process share."""

    store: Store
    journal: Journal
    draining: threading.Event
    loop: Callable[[], asyncio.AbstractEventLoop]


class RunningAttempt:
    """A delivery from its claim to the end of its attempt. It is the model's `Attempt`."""

    began: Micros
    began_elapsed: float
    signal: Signal

    stop: Stop | None = None
    stopped_elapsed = 0.0
    stuck = False
    # Whether the receptor has been called.
    called = False
    # Set by a runner that has a way of its own to stop the work.
    on_stop: Callable[[], object] | None = None
    _interrupted: threading.Event | None = None

    def __init__(self, services: Services, claim: Claim, lease: int, claimed_at: Micros) -> None:
        self._services = services
        self.claim = claim
        self.lease = lease
        self.claimed_at = claimed_at

    def read_signal(self) -> Signal:
        """Make the signal that the receptor is called with."""
        claim = self.claim
        payload = claim.payload
        if payload is None:
            with self._services.store.read() as tx:
                payload = tx.signals.payload(claim.signal_id)
        self.signal = Signal(
            claim.signal_id,
            claim.name,
            {} if payload == "{}" else _decode(payload)[0],
            _instant(claim.intended_at),
            _instant(claim.actual_at),
            claim.rhythm,
            claim.key,
            claim.was_catchup == 1,
            claim.missed_count,
            None if claim.covers_from is None else _instant(claim.covers_from),
            claim.cause,
            claim.depth,
        )
        self.called = True
        return self.signal

    def interrupt(self, reason: Stop, elapsed: float) -> None:
        """Tell the receptor to stop, once."""
        if self.stop is None:
            self.stop, self.stopped_elapsed = reason, elapsed
            self.interrupted.set()
            if self.on_stop is not None:
                self.on_stop()

    @property
    def delivery_id(self) -> int:
        return self.claim.id

    @property
    def interrupted(self) -> threading.Event:
        # Few attempts ever need one, and making it costs as much as the rest of a delivery.
        with _lazy_event:
            if self._interrupted is None:
                self._interrupted = threading.Event()
            return self._interrupted

    @property
    def draining(self) -> bool:
        return self._services.draining.is_set()

    def now(self) -> datetime:
        return self._services.store.clock.now()

    def journal(self) -> list[Event]:
        if self.claim.started_at is None:
            return []
        with self._services.store.read() as tx:
            return tx.events.of(self.claim.id)

    def record(
        self, kind: EventKind, step: str | None = None, detail: Mapping[str, Any] | None = None
    ) -> None:
        now = self._services.store.clock.micros()
        entry = Entry(self.claim.id, now, kind.value, step, json.dumps(dict(detail or {})))
        if not self._services.journal.append(entry, self.lease, self.interrupted):
            raise Interrupted

    def yield_turn(self) -> None:
        if self.claim.lane is None or self.claim.overlap in (Overlap.ALLOW, YIELDED):
            return
        with self._services.store.write() as tx:
            locked(tx, lambda: tx.deliveries.get(self.claim.id))
            if lane := tx.deliveries.yield_turn(Lease(self.claim.id, self.lease)):
                tx.deliveries.wake_next([lane])
                tx.wakes |= Wake.DISPATCH

    def loop(self) -> asyncio.AbstractEventLoop:
        return self._services.loop()

    def emit(
        self, name: str, payload: Mapping[str, Any] | None = None, *, key: str | None = None
    ) -> str:
        return emit(
            self._services.store, name, payload, key, Parent(self.claim.depth, self.claim.cause)
        )
