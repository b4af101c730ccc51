"""Pauses, and what became of deliveries."""

from tailwatch.client.transport import Transport


class Pauses:
    """Pauses, and what became of deliveries."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
