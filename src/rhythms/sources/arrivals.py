"""Emits one signal for each thing that a source's scans find, such as a file.

The key-value table has a row for each version that has been emitted and is still there. It commits
with the signal, and outlives it. Only a host that has seen a version deletes its row, since
replicas may see different files.
"""

from collections.abc import Mapping, Sequence

from rhythms.model.ids import keyed_id
from rhythms.model.limits import encode_payload
from rhythms.model.signal import Cause, Fire
from rhythms.ops.fire import BATCH
from rhythms.schedule import Micros
from rhythms.sources.keys import digest, hashed_key
from rhythms.sources.reconciler import refuse_if_retired, scope_lock, this_host
from rhythms.sources.source import Arrival, Reading, places_above
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction


class Arrivals:
    """Records the arrivals of one source in one process."""

    def __init__(self, store: Store, source: str) -> None:
        self._store = store
        self._source = source
        self._topic = _topic(source)
        self._host = this_host(store)
        # The place of each emitted version that this host has seen. None until it is loaded.
        self._emitted: dict[str, str] | None = None
        # When each occurrence that is waiting to settle will have done so.
        self._settling: dict[str, Micros] = {}

    def next_due(self) -> Micros | None:
        """When another scan could find something settled."""
        return min(self._settling.values(), default=None)

    def record(
        self, found: Sequence[Arrival], readings: Mapping[str, Reading], began: Micros
    ) -> bool:
        """Emit what had settled when the scan `began`, and forget what has gone.

        What is in a place whose reading failed has not gone. Returns whether it emitted anything.
        """
        emitted, now = self._load(), self._store.clock.micros()
        # If a write below fails, the scanner must not find a scan due again and again.
        before, self._settling = self._settling, {}
        settled, settling = [], {}
        for each in found:
            if each.version not in emitted:
                # The earlier of the two, in case the clock has stepped back.
                due = min(before.get(each.occurrence, now + each.settle), now + each.settle)
                if due <= began:
                    settled.append(each)
                else:
                    settling[each.occurrence] = due
        for start in range(0, len(settled), BATCH):
            batch = settled[start : start + BATCH]
            with self._store.write() as tx, scope_lock(tx, self._topic):
                self._emit(tx, batch)
            emitted.update((each.version, each.place) for each in batch)
        missing = emitted.keys() - {each.version for each in found}
        if gone := [each for each in missing if _was_searched(emitted[each], readings)]:
            with self._store.write() as tx, scope_lock(tx, self._topic):
                tx.key_values.delete(self._topic, gone)
            for version in gone:
                del emitted[version]
        self._settling = settling
        return bool(settled)

    def _load(self) -> dict[str, str]:
        if self._emitted is None:
            with self._store.read() as tx:
                rows = tx.key_values.all(self._topic).items()
            self._emitted = {key: place for key, (place, hosts) in rows if self._host in hosts}
        return self._emitted

    def _emit(self, tx: Transaction, batch: Sequence[Arrival]) -> None:
        refuse_if_retired(tx, self._source)
        stored = tx.key_values.some(self._topic, [each.version for each in batch])
        tx.publish([self._fire(tx, each) for each in batch if each.version not in stored])
        rows = {}
        for each in batch:
            _, hosts = stored.get(each.version, (each.place, []))
            rows[each.version] = each.place, sorted({*hosts, self._host})
        tx.key_values.put(self._topic, rows)

    def _fire(self, tx: Transaction, arrival: Arrival) -> Fire:
        key = hashed_key(f"{self._source}:{arrival.place}", self._source, arrival.occurrence)
        return Fire(
            id=keyed_id(tx.deployment, arrival.signal, key),
            name=arrival.signal,
            cause=Cause.EMIT,
            intended_at=tx.now,
            key=key,
            payload=encode_payload(arrival.payload),
        )


def forget_arrivals(tx: Transaction, source: str) -> None:
    """Delete the record of what a source has emitted."""
    with scope_lock(tx, topic := _topic(source)):
        tx.key_values.delete(topic, tx.key_values.all(topic))


def _was_searched(place: str, readings: Mapping[str, Reading]) -> bool:
    places = (place, *places_above(place))
    return all(readings[each].complete for each in places if each in readings)


def _topic(source: str) -> str:
    return f"arrivals:{digest(source)}"
