"""Committing the events that running attempts record."""

import threading
from collections import deque
from dataclasses import dataclass

from rhythms.model.delivery import Entry
from rhythms.model.errors import Outage
from rhythms.store.dialect import SQLITE
from rhythms.store.store import Store

RETRIES = 30
RETRY_INTERVAL = 0.5


@dataclass(slots=True, eq=False)
class _Request:
    entry: Entry
    lease: int
    # Whether a commit was tried, which may have gone through although it raised.
    tried: bool = False
    held: bool | None = None


class Journal:
    """On SQLite, the events that arrive during one commit share the next. PostgreSQL does that."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: deque[_Request] = deque()
        self._committing = threading.Lock()

    def append(self, entry: Entry, lease: int, interrupted: threading.Event) -> bool:
        """Commit `entry` if its delivery is still held under `lease`, and say whether it was."""
        request = _Request(entry, lease)
        # A step that has run but is not recorded runs again, so a short outage is waited out.
        for patience in range(RETRIES, -1, -1):
            try:
                self._submit(request)
                break
            except Outage:
                if not patience or interrupted.wait(RETRY_INTERVAL):
                    raise
        return bool(request.held)

    def _submit(self, request: _Request) -> None:
        if self._store.database.dialect is not SQLITE:
            self._commit([request])
            return
        self._waiting.append(request)
        with self._committing:
            if request.held is None:
                others = (self._waiting.popleft() for _ in range(len(self._waiting)))
                # It is not among them if it was part of a commit that failed.
                self._commit(list(dict.fromkeys([*others, request])))

    def _commit(self, requests: list[_Request]) -> None:
        held = []
        with self._store.write() as tx:
            for each in requests:
                recorded = each.tried and tx.events.has(each.entry)
                each.tried = True
                held.append(recorded or tx.events.append_if_leased(each.entry, each.lease))
        for each, outcome in zip(requests, held, strict=True):
            each.held = outcome
