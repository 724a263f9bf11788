"""A PostgreSQL primary and its standby, which the replicas reach through a proxy each."""

from contextlib import ExitStack

from tests.support.postgres import Postgres, Standby
from tests.support.proxy import Proxy


class Cluster(ExitStack):
    """`url` lists both proxies, and `direct_url` both servers."""

    def __enter__(self) -> "Cluster":
        with ExitStack() as stack:
            self.primary: Postgres = stack.enter_context(Postgres(durable=True))
            # The standby must catch up promptly after each restart of the primary.
            self.primary.execute("ALTER SYSTEM SET wal_keep_size = '4GB'")
            self.primary.execute("ALTER SYSTEM SET wal_retrieve_retry_interval = '100ms'")
            self.primary.execute("SELECT pg_reload_conf()")
            self._standby = stack.enter_context(Standby(self.primary))
            servers = self.primary, self._standby
            self._proxies = [stack.enter_context(Proxy(each.port)) for each in servers]
            self.push(stack.pop_all())
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in self._proxies)
        self.url = f"postgresql://postgres@{hosts}/postgres"
        self.direct_url = self._standby.url_of_both()
        return self

    def fail_over(self) -> None:
        """Promote the standby. The old primary stays up, read-only, and first in the URL."""
        self._standby.take_over()
        self.primary = self._standby

    def silence(self) -> None:
        """Stop forwarding on every connection that the replicas have open."""
        for each in self._proxies:
            each.silence()
