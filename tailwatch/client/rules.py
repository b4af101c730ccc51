"""What a change of rules would do."""

from tailwatch.client.transport import Transport


class Rules:
    """What a change of rules would do."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
