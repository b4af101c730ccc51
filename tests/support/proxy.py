"""A TCP proxy on loopback that breaks connections."""

import select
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
