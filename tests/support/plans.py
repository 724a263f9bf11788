"""The plans of the statements that the store really runs, and the work that they take.

Work is counted, so it does not vary with the machine: on SQLite it is steps of the virtual machine,
and on PostgreSQL pages read, as auto_explain reports them for each statement that ran.
"""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field

from rhythms.store.connection import SqlConnection
from rhythms.store.dialect import SQLITE

AUTO_EXPLAIN = {
    "session_preload_libraries": "auto_explain",
    "auto_explain.log_min_duration": "0",
    "auto_explain.log_level": "notice",
    "auto_explain.log_format": "json",
    "auto_explain.log_analyze": "on",
    "auto_explain.log_buffers": "on",
    "auto_explain.log_timing": "off",
}

# The indexes behind constraints are named by each database in its own way.
_ALIASES = {
    "sqlite_autoindex_rhythms_deliveries_1": "deliveries_by_signal",
    "rhythms_deliveries_created_at_signal_id_receptor_id_key": "deliveries_by_signal",
    "sqlite_autoindex_rhythms_signals_1": "signals_by_id",
    "rhythms_signals_id_key": "signals_by_id",
    "sqlite_autoindex_rhythms_rhythms_1": "rhythms_by_name",
    "rhythms_rhythms_deployment_name_key": "rhythms_by_name",
    "sqlite_autoindex_rhythms_deadlines_1": "deadlines_by_key",
    "rhythms_deadlines_deployment_key_key": "deadlines_by_key",
    "sqlite_autoindex_rhythms_receptors_1": "receptors_by_name",
    "rhythms_receptors_deployment_name_key": "receptors_by_name",
}
_SQLITE_STEP = re.compile(r"(SCAN|SEARCH) (\w+)(?: USING (?:COVERING )?INDEX (\w+))?")


@dataclass
class Statement:
    sql: str
    # The indexes that it seeks in, and "scan of <index or table>" for those that it walks whole.
    reads: set = field(default_factory=set)
    work: int = 0


class Profiler:
    """Sees every statement of the connections that are opened after it is made."""

    def __init__(self, monkeypatch):
        self._statements = None
        self._rewrite = str
        options = " ".join(f"-c {name}={value}" for name, value in AUTO_EXPLAIN.items())
        monkeypatch.setenv("PGOPTIONS", options)
        original = SqlConnection.__init__

        def init(db, dialect, execute, connection):
            profile = _on_sqlite if dialect is SQLITE else _on_postgres

            def profiled(sql, parameters):
                if self._statements is None:
                    return execute(sql, parameters)
                self._statements.append(statement := Statement(self._rewrite(sql)))
                return profile(statement, parameters, execute, connection)

            original(db, dialect, profiled, connection)

        monkeypatch.setattr(SqlConnection, "__init__", init)

    @contextmanager
    def recording(self, rewrite=str):
        """Collects the statements that run meanwhile, each after `rewrite` has changed its text."""
        self._statements, self._rewrite = [], rewrite
        try:
            yield self._statements
        finally:
            self._statements = None

    def work(self, action):
        with self.recording() as statements:
            action()
        return sum(each.work for each in statements)


def _named(index, *, seeks):
    name = _ALIASES.get(index) or index.removeprefix("rhythms_")
    return name if seeks else f"scan of {name}"


def _on_sqlite(statement, parameters, execute, connection):
    tables = {alias: name for name, alias in re.findall(r"(rhythms_\w+) AS (\w+)", statement.sql)}
    for *_, detail in connection.execute(f"EXPLAIN QUERY PLAN {statement.sql}", parameters):
        # An automatic index is built by reading the whole table.
        if step := _SQLITE_STEP.match(detail.replace("SEARCH", "SCAN", "AUTOMATIC" in detail)):
            seeks, alias, index = step[1] == "SEARCH", step[2], step[3]
            table = tables.get(alias, alias)
            if table.startswith("rhythms_") and (
                seeks or index or _is_stored(alias, statement.sql)
            ):
                index = index or (f"{table}_pkey" if seeks else table)
                statement.reads.add(_named(index, seeks=seeks))

    def count():
        statement.work += 1

    connection.set_progress_handler(count, 1)
    try:
        cursor = execute(statement.sql, parameters)
        return _Fetched(cursor.fetchall(), cursor.rowcount)
    finally:
        connection.set_progress_handler(None, 1)


def _is_stored(alias, sql):
    """Whether the alias is that of a table alone, and not also that of a subquery's rows."""
    return not re.search(rf"(\)|\b(?!rhythms_)\w+) AS {alias}\b", sql)


@dataclass
class _Fetched:
    rows: list
    rowcount: int

    def fetchall(self):
        return self.rows


def _on_postgres(statement, parameters, execute, connection):
    def note(notice):
        plan = json.loads(notice.message_primary.partition("plan:")[2])["Plan"]
        statement.work += plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]
        statement.reads.update(_reads(plan))

    # Inside a transaction, a statement's plan is reported only when the next one begins.
    connection.execute("SHOW jit")
    connection.add_notice_handler(note)
    try:
        cursor = execute(statement.sql, parameters)
        connection.execute("SHOW jit")
        return cursor
    finally:
        connection.remove_notice_handler(note)


def _reads(node):
    if "Index Name" in node or node["Node Type"] == "Seq Scan":
        yield _named(node.get("Index Name") or node["Relation Name"], seeks="Index Cond" in node)
    for child in node.get("Plans", ()):
        yield from _reads(child)
