"""The engine's log on standard error, as lines for people or as JSON for programs."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from rhythms.cli.output import safe
from rhythms.model.secrets import redact

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _TextFormatter(logging.Formatter):
    def __init__(self, zone: str) -> None:
        super().__init__()
        self._zone = ZoneInfo(zone)

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, self._zone)
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        # Indent continuation lines, so that text in an error cannot look like a log entry.
        text = "\n    ".join(map(safe, redact(super().format(record)).split("\n")))
        return f"{at:%Y-%m-%d %H:%M:%S %Z}  {level}{text}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "message": redact(super().format(record)),
        }
        for key, value in vars(record).items():
            if key not in _STANDARD and value is not None:
                plain = isinstance(value, int | float)
                entry.setdefault(key, value if plain else redact(str(value)))
        return json.dumps(entry)


@contextmanager
def log_to_stderr(zone: str, style: str = "text", level: str = "info") -> Iterator[None]:
    """Send the engine's log to standard error, with any library's warnings that have no handler."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if style == "json" else _TextFormatter(zone))
    with _only_handler(handler, level):
        others, logging.lastResort = logging.lastResort, handler
        try:
            yield
        finally:
            logging.lastResort = others


@contextmanager
def log_printed_lines() -> Iterator[None]:
    """Log each line that a command prints, whatever the level of the rest of the log."""
    log = logging.getLogger("rhythms.output")
    before = log.level
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.setLevel(before)


@contextmanager
def suppress_log() -> Iterator[None]:
    """Drop the engine's log, for a command that prints the same things in its own way."""
    with _only_handler(logging.NullHandler(), "critical"):
        yield


@contextmanager
def _only_handler(handler: logging.Handler, level: str) -> Iterator[None]:
    log = logging.getLogger("rhythms")
    before = log.level, log.propagate
    log.setLevel(level.upper())
    log.addHandler(handler)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(before[0])
        log.propagate = before[1]
