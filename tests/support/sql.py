"""Looking at a database, or tampering with it, as an operator with a SQL prompt would."""

import sqlite3
from contextlib import closing

import psycopg


def connect(url):
    if url.startswith("sqlite:///"):
        return sqlite3.connect(url.removeprefix("sqlite:///"), timeout=30)
    return psycopg.connect(url)


def execute(url, sql):
    with closing(connect(url)) as connection:
        cursor = connection.execute(sql)
        rows = cursor.fetchall() if cursor.description else None
        connection.commit()
        return rows
