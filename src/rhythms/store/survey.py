"""What `check` asks of a database: its rhythms, and which signals are emitted and received.

It may be run before an upgrade, so these queries use only columns that every format has.
"""

import json
from collections.abc import Collection
from typing import NamedTuple

from rhythms.store.connection import listed
from rhythms.store.table import Table, prefix_end


class _Subscription(NamedTuple):
    origin: str
    patterns: str


class Survey(Table):
    __slots__ = ()

    def patterns(self, *, except_origins: Collection[str]) -> set[str]:
        """What the receptors of the other origins wait for."""
        rows = self.db.rows(
            _Subscription,
            """SELECT origin, patterns FROM rhythms_receptors
            WHERE deployment = :deployment AND retired_at IS NULL""",
        )
        others = (row for row in rows if row.origin not in except_origins)
        return {pattern for row in others for pattern in json.loads(row.patterns)}

    def receptors(self, *, except_origins: Collection[str]) -> set[str]:
        """The names of the receptors of the other origins."""
        return set(
            self.db.values(
                """SELECT name FROM rhythms_receptors WHERE deployment = :deployment
                AND retired_at IS NULL AND origin NOT IN @texts(origins)""",
                origins=listed(except_origins),
            )
        )

    def rhythms_of(self, origins: Collection[str]) -> set[str]:
        """The names of the rhythms that these origins have seeded."""
        return {
            name
            for origin in origins
            for name in self.db.values(
                """SELECT name FROM rhythms_rhythms
                WHERE deployment = :deployment AND origin = :origin""",
                origin=origin,
            )
        }

    def upcoming_signals(self, limit: int) -> set[str]:
        """The signals of the `limit` rhythms that are due soonest, and of as many deadlines."""
        return {
            signal
            for table in ("rhythms_rhythms", "rhythms_deadlines")
            for signal in self.db.values(
                f"""SELECT signal FROM {table} WHERE deployment = :deployment
                AND due_at IS NOT NULL ORDER BY due_at LIMIT :limit""",
                limit=limit,
            )
        }

    def recent_signals(self, pattern: str, limit: int) -> list[str]:
        """The names of the latest signals that agree with `pattern` as far as its first `*`."""
        head, star, _ = pattern.partition("*")
        return self.db.values(
            f"""SELECT name FROM rhythms_signals WHERE deployment = :deployment
            AND {"name >= :head AND name < :head_end" if star else "name = :head"}
            ORDER BY actual_at DESC, sequence DESC LIMIT :limit""",
            head=head,
            head_end=prefix_end(head),
            limit=limit,
        )
