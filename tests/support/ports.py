"""Addresses on loopback that nothing listens on."""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def reserving_addresses() -> Iterator[Callable[[], str]]:
    """All that it gives out are held until the block ends, so that no two are the same."""
    with ExitStack() as held:

        def reserve() -> str:
            listener = held.enter_context(socket.create_server(("127.0.0.1", 0)))
            return f"127.0.0.1:{listener.getsockname()[1]}"

        yield reserve
