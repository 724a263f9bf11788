"""What alerts keep in the key-value table: their settings, their state, and unread trouble."""

import socket
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from rhythms.model.incidents import Incident, Incidents
from rhythms.model.trouble import AlertSettings, Site
from rhythms.schedule.instants import Micros
from rhythms.store.key_values import KeyValues
from rhythms.store.table import Table

# A key is the id of a signal. Each writer adds rows of its own, so none waits for another.
_UNREAD = "unread trouble"


class Unread(NamedTuple):
    """A signal of trouble that alerts have not taken in. It has no name if it has been pruned."""

    id: str
    name: str | None
    payload: str
    at: Micros


class AlertState(NamedTuple):
    incidents: Incidents
    # When the last message was sent.
    sent_at: Micros | None


class Alerts(Table):
    __slots__ = ()

    def configure(self, zone: str, settings: AlertSettings | None) -> None:
        """Store the zone that messages use, and the settings of `alerts` if they are given."""
        stated = {"timezone": zone} | ({"alerts": settings._asdict()} if settings else {})
        stored = KeyValues(self.db).all("settings")
        KeyValues(self.db).put("settings", {k: v for k, v in stated.items() if stored.get(k) != v})

    def settings(self) -> AlertSettings | None:
        stored = KeyValues(self.db).get("settings", "alerts")
        return None if stored is None else AlertSettings(**stored)

    def site(self) -> Site:
        """Where this process's messages come from."""
        stored = KeyValues(self.db).all("settings")
        return Site(
            deployment=str(self.db.common["deployment"]),
            host=socket.gethostname(),
            zone=stored.get("timezone", "UTC"),
            url=stored.get("alerts", {}).get("url"),
        )

    def add_unread(self, signal_ids: Sequence[str]) -> None:
        KeyValues(self.db).put(_UNREAD, dict.fromkeys(signal_ids))

    def unread(self, limit: int) -> list[Unread]:
        """The oldest unread signals, in the order in which they were written."""
        return self.db.rows(
            Unread,
            """SELECT n.key, s.name, s.payload, s.actual_at
            FROM rhythms_notes AS n LEFT JOIN rhythms_signals AS s ON s.id = n.key
            WHERE n.deployment = :deployment AND n.topic = :topic
            ORDER BY s.actual_at, s.sequence LIMIT :limit""",
            topic=_UNREAD,
            limit=limit,
        )

    def mark_read(self, signal_ids: Sequence[str]) -> None:
        KeyValues(self.db).delete(_UNREAD, signal_ids)

    def state(self) -> AlertState:
        stored = KeyValues(self.db).all("alerts")
        incidents = {key: Incident(**each) for key, each in stored.get("incidents", {}).items()}
        return AlertState(incidents, stored.get("sent at"))

    def save(self, state: AlertState) -> None:
        incidents = {key: asdict(each) for key, each in state.incidents.items()}
        KeyValues(self.db).put("alerts", {"incidents": incidents, "sent at": state.sent_at})

    def clear(self) -> None:
        """Forget everything, as the deployment no longer has `alerts`."""
        KeyValues(self.db).delete("settings", ["alerts"])
        self.db.run(
            """DELETE FROM rhythms_notes
            WHERE deployment = :deployment AND topic IN ('alerts', :unread)""",
            unread=_UNREAD,
        )
