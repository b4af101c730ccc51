"""What is firing."""

from tailwatch.client.transport import Transport


class Alerts:
    """What is firing."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
