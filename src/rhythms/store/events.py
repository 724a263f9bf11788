"""The table of events: each delivery's journal."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from rhythms.model.delivery import Entry
from rhythms.model.receptor import Event
from rhythms.schedule.instants import from_micros
from rhythms.store.appends import IMPATIENT, PATIENT
from rhythms.store.connection import listed
from rhythms.store.table import Table, columns


class _Leased(NamedTuple):
    delivery_id: int
    at: int
    kind: str
    step: str | None
    detail: str
    lease: int
    place: int


class Events(Table):
    __slots__ = ()

    def append(self, entries: Sequence[Entry]) -> None:
        self.db.run_batch(
            f"""INSERT INTO rhythms_events ({columns(Entry)})
            SELECT {columns(Entry, "b")} FROM @batch AS b""",
            entries,
        )

    def append_leased(self, entries: Sequence[tuple[Entry, int]], *, alone: bool = False) -> int:
        """Append each entry whose delivery runs under that lease, uncancelled, and count them.

        `alone` is for PostgreSQL outside a transaction, where it must set its own lock timeout.
        """
        patience = IMPATIENT if alone else PATIENT
        # The row lock orders this before or after a rescue, so the next attempt misses no event.
        return self.db.run_batch(
            f"""INSERT INTO rhythms_events ({columns(Entry)})
            SELECT {columns(Entry, "b")} FROM @batch AS b CROSS JOIN rhythms_deliveries AS d
            WHERE d.id @is(b.delivery_id) AND d.lease = b.lease AND {patience}
                AND coalesce(d.flag, '') <> 'cancelled' ORDER BY b.place @lock""",
            [_Leased(*entry, lease, place) for place, (entry, lease) in enumerate(entries)],
        )

    def ids(self, delivery_id: int) -> list[int]:
        """The ids of a delivery's events, in the order of its journal."""
        return self.db.values(
            "SELECT id FROM rhythms_events WHERE delivery_id = :id ORDER BY id", id=delivery_id
        )

    def replace(self, ids: Sequence[int], entry: Entry) -> None:
        """Delete those events, and put `entry` in the place of the first."""
        self.db.run("DELETE FROM rhythms_events WHERE id @in_integers(ids)", ids=listed(ids[1:]))
        self.db.run(
            """UPDATE rhythms_events SET at = :at, kind = :kind, step = :step, detail = :detail
            WHERE id = :id AND delivery_id = :delivery_id""",
            id=ids[0],
            **entry._asdict(),
        )

    def delete_of(self, delivery_id: int) -> None:
        self.db.run("DELETE FROM rhythms_events WHERE delivery_id = :id", id=delivery_id)

    def has(self, entry: Entry) -> bool:
        """Whether this very entry was committed."""
        return bool(
            self.db.value(
                """SELECT 1 FROM rhythms_events WHERE delivery_id = :delivery_id AND at = :at
                AND kind = :kind AND coalesce(step, '') = coalesce(:step, '')""",
                **entry._asdict(),
            )
        )

    def ending_in(self, kind: str, delivery_ids: Collection[int]) -> set[int]:
        """Those of the deliveries whose latest event is of that kind."""
        if not delivery_ids:
            return set()
        return set(
            self.db.values(
                """SELECT d.id FROM rhythms_deliveries AS d WHERE d.id @in_integers(ids)
                AND :kind = (SELECT kind FROM rhythms_events AS e WHERE e.delivery_id = d.id
                    ORDER BY e.id DESC LIMIT 1)""",
                ids=listed(delivery_ids),
                kind=str(kind),
            )
        )

    def of(self, delivery_id: int) -> list[Event]:
        """A delivery's journal, oldest first."""
        found = self.db.rows(
            Entry,
            f"SELECT {columns(Entry)} FROM rhythms_events WHERE delivery_id = :id ORDER BY id",
            id=delivery_id,
        )
        return [Event(from_micros(e.at), e.kind, e.step, json.loads(e.detail)) for e in found]
