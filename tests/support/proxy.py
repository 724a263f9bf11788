"""A TCP proxy on loopback that can go silent, as a hung load balancer or SSH tunnel does."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """Forwards connections from its own `port` to `target_port`, while it is entered."""

    def __init__(self, target_port):
        self._target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port = self._listener.getsockname()[1]
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._sockets = []
        self._silent = frozenset()

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def silence(self):
        """Stop forwarding on the connections that are open now. New ones work.

        Neither end learns of it, nor that the other has closed, and TCP keepalives are answered.
        """
        self._silent = frozenset(self._sockets)

    def __enter__(self):
        self._accepting.start()
        return self

    def __exit__(self, *_):
        listener, self._listener = self._listener, None
        # Closing a socket does not wake a thread that waits in `accept`.
        socket.create_connection(("127.0.0.1", self.port)).close()
        self._accepting.join()
        listener.close()
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        while listener := self._listener:
            client, _ = listener.accept()
            try:
                server = socket.create_connection(("127.0.0.1", self._target_port))
            except OSError:
                client.close()
                continue
            self._sockets += [client, server]
            for source, sink in ((client, server), (server, client)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._forward, args=(source, sink), daemon=True).start()

    def _forward(self, source, sink):
        with suppress(OSError):
            while (chunk := source.recv(65_536)) and source not in self._silent:
                sink.sendall(chunk)
        if source not in self._silent:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
            source.close()
