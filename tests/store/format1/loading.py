"""Puts the database that release 0.1.0 left in place of an empty one."""

from contextlib import closing

from tests.store.format1.program import HERE
from tests.support.sql import connect


def fixture_for(url, suffix):
    """The text of the fixture that was written on the same kind of database as `url`."""
    return (HERE / f"{url.partition(':')[0]}{suffix}").read_text("utf-8")


def load_dump(url):
    with closing(connect(url)) as connection:
        getattr(connection, "executescript", connection.execute)(fixture_for(url, ".sql"))
        connection.commit()
    return url
