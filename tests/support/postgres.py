"""Throwaway PostgreSQL and PgBouncer servers on loopback, run from their installed programs."""

import glob
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

from tests.support.waiting import wait_until


def find_program(name):
    folders = [*sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True), "/usr/sbin"]  # noqa: PTH207
    return shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]]))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """A server process in a folder of its own. Neither program agrees to run as root."""

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="rhythms-server-"))
        self.process = None
        self.identity = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def launch(self, *command):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self.folder, **self.identity
            )
        deadline = time.monotonic() + 60
        while True:
            try:
                psycopg.connect(self.url()).close()
                return
            except psycopg.OperationalError:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError((self.folder / "log").read_text()) from None
                time.sleep(0.02)

    def stop(self, *, crash=False):
        if self.process is not None:
            self.process.send_signal(3 if crash else self.stop_signal)
            self.process.wait(60)
            self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Server):
    """`durable` leaves it at its stock settings. Tests have no use for its syncing."""

    stop_signal = 2

    def __init__(self, *, durable=False):
        super().__init__()
        self.settings = [] if durable else ["-c", "fsync=off"]
        self.names = itertools.count()
        self.create()

    def create(self):
        self.run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N")

    def run(self, program, *arguments):
        command = [find_program(program), *arguments]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self.identity)

    def start(self):
        place = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.launch(find_program("postgres"), *place, *self.settings)

    def execute(self, sql, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = f"test_{next(self.names)}"
        self.execute(f"CREATE DATABASE {name}")
        return name


class Standby(Postgres):
    """A streaming copy of a running `primary`, which `take_over` replaces."""

    def __init__(self, primary):
        self.primary = primary
        super().__init__(durable=not primary.settings)

    def create(self):
        source = ["-d", self.primary.url(), "--checkpoint=fast", "--no-manifest"]
        self.run("pg_basebackup", *source, "-D", "data", "--write-recovery-conf", "--no-sync")

    def url_of_both(self, database="postgres"):
        """A URL that lists the first primary, and then this server."""
        hosts = f"127.0.0.1:{self.primary.port},127.0.0.1:{self.port}"
        return f"postgresql://postgres@{hosts}/{database}"

    def take_over(self, *, restart=True):
        """Become the primary, losing no commit, and leave the old one running but read-only.

        With `restart` the old one comes back as a standby. Without, it keeps its connections and
        refuses their writes, as a fenced server does.
        """
        old = self.primary
        if restart:
            # A clean shutdown waits until the standby has the whole log.
            wait_until(lambda: old.execute("SELECT 1 FROM pg_stat_replication"))
            old.stop()
            (old.folder / "data" / "standby.signal").touch()
            old.start()
        else:
            old.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            old.execute("SELECT pg_reload_conf()")
            wait_until(lambda: old.execute("SHOW transaction_read_only") == [("on",)])
            writing = "SELECT 1 FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
            wait_until(lambda: not old.execute(writing))
            ((end,),) = old.execute("SELECT pg_current_wal_flush_lsn()")
            replayed = f"SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{end}'"
            wait_until(lambda: self.execute(replayed))
        assert self.execute("SELECT pg_promote()") == [(True,)]


class PgBouncer(Server):
    """A pooler in transaction mode, with so few connections that clients must share them."""

    stop_signal = 3

    def __init__(self, postgres):
        super().__init__()
        (self.folder / "users").write_text('"postgres" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 3\nserver_round_robin = 1\n"
        )

    def start(self):
        self.launch(find_program("pgbouncer"), "pgbouncer.ini")
