"""Brings a source's deadlines in line with its latest scan.

For each place, such as a file, the key-value table stores its deadlines and the hosts that have
seen it. A missing place is cancelled only by a host that has seen it, since replicas may see
different files.
"""

import json
import os
import socket
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from rhythms.model.armed import first_armed
from rhythms.model.deadline import Deadline, Warn
from rhythms.model.errors import Conflict
from rhythms.model.ids import random_id
from rhythms.ops.arm import arm, cancel_deadlines
from rhythms.schedule import Micros, from_micros
from rhythms.schedule.units import MICROSECOND
from rhythms.sources.keys import digest
from rhythms.sources.source import Reading, places_above
from rhythms.store.dialect import SQLITE
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction

# Maps each source to a token that changes whenever its entries do.
_REVISIONS = "source revisions"
_RETIRED = "retired"
_LOCKS = "locks"


class _StoredDeadline(NamedTuple):
    """A whole deadline. It may have to be armed later, while its place cannot be read.

    That happens when two places have the same key, and the one that was armed drops it.
    """

    at: Micros
    payload: str
    signal: str
    min_interval: int | None
    # JSON: the warnings' signal, then their leads.
    warn: str | None

    @classmethod
    def of(cls, deadline: Deadline) -> "_StoredDeadline":
        row = first_armed(deadline)
        return cls(row.at, deadline.payload_json, row.signal, row.min_interval, row.warn)

    def deadline(self, key: str) -> Deadline:
        signal, *leads = json.loads(self.warn or "[null]")
        return Deadline(
            key,
            from_micros(self.at),
            self.signal,
            json.loads(self.payload),
            min_interval=None if self.min_interval is None else MICROSECOND * self.min_interval,
            warn=Warn([MICROSECOND * lead for lead in leads], signal) if leads else None,
        )


class _Entry(NamedTuple):
    place: str
    hosts: list[str]
    deadlines: dict[str, _StoredDeadline]


class Reconciler:
    """Reconciles one source in one process, and caches that source's stored entries."""

    def __init__(self, store: Store, source: str) -> None:
        self._store = store
        self._source = source
        self._host = this_host(store)
        self._recorded: Mapping[str, Reading] = {}
        # The revision that the cached entries below match, or None if that is unknown.
        self._revision: str | None = None
        self._entries: dict[str, _Entry] = {}
        self._places_by_key: dict[str, set[str]] = {}

    def lacks_places(self, readings: Mapping[str, Reading]) -> bool:
        """Whether `readings` lacks a place that the last scan had."""
        return not self._recorded.keys() <= readings.keys()

    def is_behind(self) -> bool:
        """Whether another process has recorded a scan since this one did."""
        with self._store.read() as tx:
            return bool(_revision(tx, self._source) != self._revision)

    def record(self, readings: Mapping[str, Reading], *, audit: bool, overwrite: bool) -> bool:
        """Bring the deadlines in line with a scan, in one transaction, if anything has changed.

        With `audit`, also restore places that another process has dropped. With `overwrite`,
        replace whatever another process has recorded. Returns whether it wrote.
        """
        changed_places = {
            place
            for place, reading in readings.items()
            if (old := self._recorded.get(place)) is not reading and old != reading
        }
        if (audit or overwrite) and self.is_behind():
            changed_places = set(readings) if overwrite else changed_places
        elif not changed_places and not self.lacks_places(readings) and self._revision is not None:
            return False
        with self._store.write() as tx, scope_lock(tx, _scope(self._source)):
            known, self._revision = self._revision, None
            revision = refuse_if_retired(tx, self._source)
            if revision != known:
                self._load(tx)
            entries = [
                *self._updated_entries(readings, changed_places),
                *self._removed_entries(readings, changed_places),
            ]
            if self._write(tx, entries, readings):
                revision = random_id(tx.now)
                tx.key_values.put(_REVISIONS, {self._source: revision})
        self._revision, self._recorded = revision, readings
        return True

    def _load(self, tx: Transaction) -> None:
        self._entries, self._places_by_key = {}, {}
        for place, hosts, deadlines in tx.key_values.all(_scope(self._source)).values():
            self._cache(
                _Entry(
                    place, hosts, {key: _StoredDeadline(*each) for key, each in deadlines.items()}
                )
            )

    def _updated_entries(
        self, readings: Mapping[str, Reading], changed_places: Collection[str]
    ) -> Iterator[_Entry]:
        for place, reading in readings.items():
            old = self._entries.get(place)
            if place not in changed_places and old is not None:
                # Another host may have dropped the place and entered it again.
                if reading.deadlines and self._host not in old.hosts:
                    yield old._replace(hosts=sorted([*old.hosts, self._host]))
            # A host that could read nothing there has not seen the place.
            elif reading.deadlines or (reading.complete and old is not None):
                hosts, before = (old.hosts, old.deadlines) if old else ([], {})
                keep = set(reading.keep) if reading.complete else before
                deadlines = {key: each for key, each in before.items() if key in keep}
                deadlines |= {key: _StoredDeadline.of(each) for key, each in reading.by_key.items()}
                yield _Entry(place, sorted({*hosts, self._host}), deadlines)

    def _removed_entries(
        self, readings: Mapping[str, Reading], changed_places: Collection[str]
    ) -> Iterator[_Entry]:
        for place in self._entries.keys() - readings.keys():
            above = next((readings[each] for each in places_above(place) if each in readings), None)
            if above is None:
                is_gone = self._host in self._entries[place].hosts
            else:
                is_gone = above.complete and (
                    above.place in changed_places or place in self._recorded
                )
            if is_gone:
                yield _Entry(place, [], {})

    def _write(
        self, tx: Transaction, entries: list[_Entry], readings: Mapping[str, Reading]
    ) -> bool:
        """Arm and cancel as `entries` say, store them, and return whether any has changed."""
        touched: set[str] = set()
        changed = []
        for entry in entries:
            old = self._entries.get(entry.place)
            before = old.deadlines if old else {}
            # The first scan arms everything, to undo any changes made outside this source.
            touched.update(() if self._recorded else entry.deadlines)
            touched.update(key for key, _ in entry.deadlines.items() ^ before.items())
            if entry != old and (old or entry.deadlines):
                changed.append(entry)
                self._cache(entry)
        scope = _scope(self._source)
        if vanished := [key for key in touched if key not in self._places_by_key]:
            cancel_deadlines(tx, vanished)
        latest = (self._latest(key, readings) for key in touched if key in self._places_by_key)
        arm(tx, latest, source=self._source, scope=scope)
        tx.key_values.put(scope, {digest(each.place): each for each in changed if each.deadlines})
        tx.key_values.delete(scope, [digest(each.place) for each in changed if not each.deadlines])
        return bool(changed)

    def _cache(self, entry: _Entry) -> None:
        if old := self._entries.pop(entry.place, None):
            for key in old.deadlines:
                self._places_by_key[key].remove(entry.place)
                if not self._places_by_key[key]:
                    del self._places_by_key[key]
        if entry.deadlines:
            self._entries[entry.place] = entry
            for key in entry.deadlines:
                self._places_by_key.setdefault(key, set()).add(entry.place)

    def _latest(self, key: str, readings: Mapping[str, Reading]) -> Deadline:
        """The deadline to arm for `key`: the latest of those that its places have."""
        place = max(
            sorted(self._places_by_key[key]), key=lambda each: self._entries[each].deadlines[key].at
        )
        stored = self._entries[place].deadlines[key]
        read = readings[place].by_key.get(key) if place in readings else None
        return read if read and _StoredDeadline.of(read) == stored else stored.deadline(key)


def retire(tx: Transaction, source: str) -> int:
    """Cancel a source's deadlines and refuse its scans. Returns how many were pending."""
    scope = _scope(source)
    with scope_lock(tx, scope):
        tx.key_values.put(_REVISIONS, {source: _RETIRED})
        tx.key_values.delete(scope, tx.key_values.all(scope))
        return cancel_deadlines(tx, tx.deadlines.keys_in(scope))


def refuse_if_retired(tx: Transaction, source: str) -> str:
    """Raise `Conflict` if the source is retired, and otherwise return its revision."""
    if (revision := _revision(tx, source)) == _RETIRED:
        raise Conflict("it has been retired by another process; reload this one")
    return revision


def revive(tx: Transaction, source: str) -> None:
    """Accept a source's scans, even if it was once retired."""
    if _revision(tx, source) == _RETIRED:
        tx.key_values.put(_REVISIONS, {source: random_id(tx.now)})


@contextmanager
def scope_lock(tx: Transaction, scope: str) -> Iterator[None]:
    """Wait for any other transaction that is changing `scope`, and hold off the next."""
    # Another insert of this key blocks until the transaction ends, even after the delete below.
    tx.key_values.put(_LOCKS, {scope: None})
    yield
    tx.key_values.delete(_LOCKS, [scope])


def _scope(source: str) -> str:
    return f"source:{digest(source)}"


def _revision(tx: Transaction, source: str) -> str:
    return tx.key_values.get(_REVISIONS, source) or ""


def this_host(store: Store) -> str:
    """The name under which this process records what it has seen."""
    # Processes that share a SQLite file share a host, whatever a container or a network calls it.
    default = "" if store.database.dialect is SQLITE else socket.gethostname()
    return os.environ.get("RHYTHMS_HOST") or default
