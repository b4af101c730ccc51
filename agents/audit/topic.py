"""A worker's audit log: a topic that all workers share."""

from collections.abc import Sequence

from tailwatch.agents.audit.trail import AuditTrail
from tailwatch.agents.kafka.sender import Sender


class TopicAudit(AuditTrail):
    """Sends each record to the audit topic."""

    def __init__(self, sender: Sender, topic: str) -> None:
        super().__init__()
        self._sender, self._topic = sender, topic

    async def append(self, lines: Sequence[bytes]) -> None:
        await self._sender.send({(self._topic, 0): [(None, line, ()) for line in lines]})
