"""The table of keys, each of which points to the call with that key that has not begun.

Enqueuing locks a key until its transaction ends, and claiming passes over a key that is locked. So
a call cannot start before the change for which it was joined is committed. Enqueuing locks no
delivery, so a caller's long transaction delays nothing else.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rhythms.model.delivery import Claim
from rhythms.schedule.instants import Micros
from rhythms.store.connection import listed
from rhythms.store.delivery_conditions import OF_SIGNAL
from rhythms.store.table import Table

_THIS_KEY = "deployment = :deployment AND name = :name AND key = :key"
_OF_CLAIMS = """FROM @batch AS b CROSS JOIN rhythms_call_keys AS k
    WHERE k.deployment = :deployment AND k.name @is(b.name) AND k.key @is(b.key)
        AND k.signal_id = b.signal_id"""


class WaitingCall(NamedTuple):
    signal_id: str
    created_at: Micros


class _Key(NamedTuple):
    name: str
    key: str | None
    signal_id: str


class _Start(NamedTuple):
    signal_id: str
    start_at: Micros | None


class CallKeys(Table):
    __slots__ = ()

    def name_in_use(self, names: Sequence[str], key: str) -> str | None:
        """One of those signal names under which `key` points to a call, if there is any."""
        found: str | None = self.db.value(
            """SELECT name FROM rhythms_call_keys WHERE deployment = :deployment
                AND name @in_texts(names) AND key = :key ORDER BY name LIMIT 1""",
            names=listed(names),
            key=key,
        )
        return found

    def take(self, name: str, key: str, signal_id: str) -> WaitingCall | None:
        """Lock a key and return the call that waits under it. If none does, `signal_id` will."""
        this = {"name": name, "key": key}
        # PostgreSQL locks the row that is in the way, even though it updates nothing.
        if self.db.run(
            """INSERT INTO rhythms_call_keys (deployment, name, key, signal_id, created_at)
            VALUES (:deployment, :name, :key, :signal_id, :now)
            ON CONFLICT (deployment, name, key) DO UPDATE SET start_at = NULL WHERE false""",
            signal_id=signal_id,
            **this,
        ):
            return None
        waiting = self.db.row(
            WaitingCall,
            f"""SELECT signal_id, created_at FROM rhythms_call_keys AS k WHERE {_THIS_KEY}
            AND (SELECT 1 FROM rhythms_signals AS s CROSS JOIN rhythms_deliveries AS d
                WHERE s.id = k.signal_id AND {OF_SIGNAL} AND d.ended_at IS NULL) = 1""",
            **this,
        )
        if waiting is None:
            # The call that it pointed to was cancelled or dropped.
            self.db.run(
                f"""UPDATE rhythms_call_keys
                SET signal_id = :signal_id, created_at = :now, start_at = NULL WHERE {_THIS_KEY}""",
                signal_id=signal_id,
                **this,
            )
        return waiting

    def debounce(self, name: str, key: str, payload: str, start_at: Micros) -> None:
        """Give the call that waits under a locked key new arguments and a new start."""
        this = {"name": name, "key": key}
        self.db.run(
            f"UPDATE rhythms_call_keys SET start_at = :at WHERE {_THIS_KEY}", at=start_at, **this
        )
        self.db.run(
            f"""UPDATE rhythms_signals SET payload = :payload
            WHERE id = (SELECT signal_id FROM rhythms_call_keys WHERE {_THIS_KEY})""",
            payload=payload,
            **this,
        )

    def lock(self, claims: Sequence[Claim]) -> tuple[dict[str, Micros | None], set[str]]:
        """Lock the keys that point to `claims`.

        Return the `start_at` of each by signal id, and the signals whose keys are locked elsewhere.
        """
        keys = _keys(claims)
        select = f"SELECT k.signal_id, k.start_at {_OF_CLAIMS}"
        locked = dict(self.db.rows(_Start, f"{select} @lock_or_skip", keys))
        rest = [each for each in keys if each.signal_id not in locked]
        return locked, {each.signal_id for each in self.db.rows(_Start, select, rest)}

    def delete(self, claims: Sequence[Claim]) -> None:
        """Free the locked keys of calls that begin."""
        self.db.run_batch(
            """DELETE FROM rhythms_call_keys WHERE (deployment, name, key, signal_id)
                IN (SELECT @text(deployment), b.name, b.key, b.signal_id FROM @batch AS b)""",
            _keys(claims),
        )


def _keys(claims: Sequence[Claim]) -> list[_Key]:
    return [_Key(each.name, each.key, each.signal_id) for each in claims]
