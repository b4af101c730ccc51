"""Decide whether this process is alive, and whether it is ready."""

import asyncio
import logging
import ssl
import time
from collections.abc import Hashable, Mapping
from typing import Protocol

from tailwatch.agents.host.base import Host

_LOOK_SECONDS = 0.5
log = logging.getLogger(__name__)


class Process(Protocol):
    """What monitoring needs to know of this process: its host, and the state of its HTTP server."""

    host: Host
    stopping: bool
    peer_tls: ssl.SSLContext | bool

    @property
    def open_streams(self) -> int: ...


def not_ready(process: Process) -> str | None:
    """Why a load balancer should send requests elsewhere.

    The API refuses them only if the host is unready.
    """
    host = process.host
    if process.stopping:
        return "stopping"
    kafka, limit = host.kafka_state(), host.node.settings.metrics.max_delay / 1000
    if kafka and kafka.silence > limit:
        return "Kafka does not answer"
    if kafka and kafka.replica_delay > limit:
        return host.unready() or "the replica is far behind the log"
    return host.unready()


class Watchdog:
    """Finds the loops that are stuck: they have work, but neither make progress nor fail."""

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
