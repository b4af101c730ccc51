"""TCP proxies on loopback that break connections."""

import select
import selectors
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    """`target()` gives the URL to connect to; `allowance()` the bytes that an answer gets before its cut.

    With `stalls`, the connection falls silent instead of closing.
    """

    def __init__(self, target, allowance, stalls=False):
        self._target, self._allowance, self._stalls = target, allowance, stalls
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._closed = threading.Event()
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.cuts = 0
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._accepting.join()
        self._listener.close()

    def _accept(self):
        while not self._closed.is_set():
            if select.select([self._listener], [], [], 0.05)[0]:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client, self._allowance()), daemon=True).start()

    def _relay(self, client, left):
        address = urlsplit(self._target())
        with suppress(OSError), client, socket.create_connection((address.hostname, address.port)) as server:
            while left > 0 and not self._closed.is_set():
                for ready in select.select([client, server], [], [], 0.1)[0]:
                    if not (data := ready.recv(65536 if ready is client else min(left, 65536))):
                        return
                    (server if ready is client else client).sendall(data)
                    left -= len(data) * (ready is server)
            self.cuts += 1
            if self._stalls:
                self._closed.wait()


class Link:
    """A path to one address, which can be cut and mended.

    A silent cut holds the bytes, and hands them over when it is mended, as TCP does. Any other closes every
    connection, and each new one.
    """

    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.hindered = 0
        """How often a cut has held up or closed a connection."""
        self._whole, self._is_silent = threading.Event(), False
        self._whole.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, silently):
        self._is_silent = silently
        self._whole.clear()

    def mend(self):
        self._whole.set()

    def close(self):
        self.mend()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            other = {client: server, server: client}
            with selectors.PollSelector() as selector:
                for each in other:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    selector.register(each, selectors.EVENT_READ)
                while True:
                    for ready, _ in selector.select():
                        if not (self._lets_through() and (data := ready.fileobj.recv(65536))):
                            return
                        other[ready.fileobj].sendall(data)

    def _lets_through(self):
        if self._whole.is_set():
            return True
        self.hindered += 1
        return self._is_silent and self._whole.wait()
