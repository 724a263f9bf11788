"""All SQL: one module a table, written once for SQLite and PostgreSQL."""
