"""Liveness and readiness."""

import asyncio
import logging
import time
from collections.abc import Hashable, Mapping

from tailwatch.agents.host.base import Host
from tailwatch.api.handling.call import Shared

_LOOK_SECONDS = 0.5
log = logging.getLogger(__name__)


def not_ready(shared: Shared) -> str | None:
    """Why requests had better go elsewhere. The API itself refuses only for the host's own reasons."""
    host = shared.host
    if shared.stopping:
        return "stopping"
    kafka, limit = host.kafka_state(), host.node.settings.metrics.max_delay / 1000
    if kafka and kafka.silence > limit:
        return "Kafka does not answer"
    if kafka and kafka.replica_delay > limit:
        return host.unready() or "the replica is far behind the log"
    return host.unready()


class Watchdog:
    """Finds the loops that have work, and neither do it nor fail."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._seen: dict[str, tuple[Hashable, float]] = {}

    def wedged(self, progress: Mapping[str, Hashable], now: float) -> list[str]:
        seen = self._seen
        self._seen = {
            name: seen[name] if name in seen and seen[name][0] == place else (place, now)
            for name, place in progress.items()
        }
        return [name for name, (_, since) in self._seen.items() if now - since >= self._patience]


async def watch_progress(host: Host) -> None:
    watchdog, vitals = Watchdog(host.node.settings.metrics.max_stall / 1000), host.vitals
    while True:
        before, vitals.wedged = vitals.wedged, watchdog.wedged(host.progress(), time.monotonic())
        for name in sorted(set(vitals.wedged) - set(before)):
            log.error("%s has work and makes no progress; /healthz now fails", name)
        await asyncio.sleep(_LOOK_SECONDS)
