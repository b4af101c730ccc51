"""A dead man's switch: the sequencer's worker pings for as long as the whole pipeline flows."""

import asyncio
import logging
from typing import NamedTuple

import msgspec

from tailwatch.agents.host.vitals import SEQUENCER
from tailwatch.agents.sinks.base import SinkError
from tailwatch.agents.sinks.kinds.endpoint import Endpoint
from tailwatch.config.heartbeat import HeartbeatSinkSettings
from tailwatch.monitoring.probes import Process
from tailwatch.monitoring.survey import survey
from tailwatch.pipeline.basics.times import format_time
from tailwatch.runtime.backoff import backoff
from tailwatch.runtime.clock import wall_clock

_LOOK_SECONDS = 1
_LONGEST_WAIT_SECONDS = 3600
# The alert lasts for several periods, as Prometheus's do, so that a lost request does not resolve it.
_PERIODS_OF_LIFE = 4
log = logging.getLogger(__name__)


class _Beating(NamedTuple):
    settings: HeartbeatSinkSettings
    task: asyncio.Task[None]


async def send_heartbeats(process: Process) -> None:
    """Runs a task for each heartbeat sink, and replaces it when the configuration changes."""
    node, beating = process.host.node, dict[str, _Beating]()
    async with asyncio.TaskGroup() as group:
        while True:
            wanted = node.settings.heartbeat_sinks
            for name in [name for name, each in beating.items() if wanted.get(name) != each.settings]:
                beating.pop(name).task.cancel()
            for name in wanted.keys() - beating.keys():
                task = group.create_task(_Heartbeat(process, name, wanted[name]).run())
                beating[name] = _Beating(wanted[name], task)
            await node.access.changed.wait()


class _Heartbeat:
    def __init__(self, process: Process, name: str, settings: HeartbeatSinkSettings) -> None:
        self._process, self._vitals, self._name, self._settings = process, process.host.vitals, name, settings
        self._endpoint = Endpoint(settings, "/api/v2/alerts" if settings.format == "alertmanager" else "")
        self._sent_at_clock = 0
        self._withheld = False

    async def run(self) -> None:
        period = self._settings.every / 1000
        pauses = backoff(_LOOK_SECONDS, period)
        try:
            while True:
                try:
                    pause = period if await self._beat() else _LOOK_SECONDS
                except SinkError as error:
                    self._note_failure(str(error))
                    pause = max(next(pauses), min(error.retry_after, _LONGEST_WAIT_SECONDS))
                else:
                    pauses = backoff(_LOOK_SECONDS, period)
                    self._vitals.heartbeat_causes.pop(self._name, None)
                await asyncio.sleep(pause)
        finally:
            self._vitals.heartbeat_causes.pop(self._name, None)
            await self._endpoint.close()

    async def _beat(self) -> bool:
        """Sends a heartbeat if this worker runs the sequencer and all flows. Returns whether it did."""
        host = self._process.host
        clock = host.node.replica.head.clock
        leads = any(duty.name == SEQUENCER and duty.stage == "running" for duty in host.duty_states())
        if not leads:
            return False
        if wall_clock() < host.node.replica.head.waits_until:
            return self._withhold("The clock waits for a source that has stalled.")
        if clock <= self._sent_at_clock:
            return False
        installation = await survey(self._process)
        if not installation.flowing:
            return self._withhold(" ".join(installation.problems))
        await self._endpoint.post(self._body(clock), {"Content-Type": "application/json"})
        if self._withheld or self._name in self._vitals.heartbeat_causes:
            log.info("the heartbeat %r is being sent", self._name)
        self._sent_at_clock, self._withheld = clock, False
        self._vitals.heartbeats[self._name] += 1
        return True

    def _withhold(self, reason: str) -> bool:
        if not self._withheld:
            log.warning("the heartbeat %r is withheld. %s", self._name, reason)
        self._withheld = True
        return False

    def _note_failure(self, cause: str) -> None:
        if self._vitals.heartbeat_causes.get(self._name) != cause:
            log.warning("the heartbeat %r cannot be sent: %s", self._name, cause)
        self._vitals.heartbeat_causes[self._name] = cause
        self._vitals.heartbeat_failures[self._name] += 1

    def _body(self, clock: int) -> bytes:
        settings = self._settings
        if settings.format == "ping":
            return msgspec.json.encode(
                {"status": "well", "clock": format_time(clock), "labels": settings.labels}
            )
        alert = {
            "labels": {"alertname": "TailwatchHeartbeat", "severity": "none", **settings.labels},
            "annotations": {"summary": "Tailwatch is well. This alert fires for as long as it is."},
            "endsAt": format_time(wall_clock() + _PERIODS_OF_LIFE * settings.every),
        }
        return msgspec.json.encode([alert])
