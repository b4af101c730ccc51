"""Post alerts to Alertmanager's v2 API."""

from collections.abc import Sequence

import msgspec

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.kinds.endpoint import Endpoint
from tailwatch.agents.sinks.text.links import link_to
from tailwatch.agents.sinks.text.wording import view_key
from tailwatch.config.sinks import AlertmanagerSinkSettings
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.pipeline.output.deliveries import decode_delivery
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.sink_ledger import Outgoing

_RESENDS_MISSED = 4


class AlertmanagerSink(Sink):
    """Posts alerts with an end time, and repeats the firing ones so that they do not lapse."""

    at_once = 64
    is_stream = False
    is_for_people = True

    def __init__(self, settings: AlertmanagerSinkSettings) -> None:
        super().__init__(settings)
        self.resend = settings.resend
        self._lifetimes = {"firing": _RESENDS_MISSED * settings.resend, "event": settings.event_lifetime}
        self._endpoint = Endpoint(settings, "/api/v2/alerts")

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        body = msgspec.json.encode([self._postable(each) for each in outgoing])
        await self._endpoint.post(body, {"Content-Type": "application/json"})

    async def close(self) -> None:
        await super().close()
        await self._endpoint.close()

    def _postable(self, outgoing: Outgoing) -> JsonObject:
        alert = outgoing.alert
        assert alert is not None
        labels = alert.labels | {
            "alertname": outgoing.subscription,
            "alert_key": alert.key,
            "key": view_key(decode_delivery(outgoing.delivery)),
            "principal": outgoing.principal,
            "severity": alert.severity,
        }
        annotations = {
            "summary": alert.summary,
            "description": alert.description,
            "runbook_url": alert.runbook,
            "event_ids": ", ".join(alert.event_ids),
            "held_back": alert.held_back and str(alert.held_back),
        }
        # An event's lifetime counts from now, so that one from a backlog does not arrive expired.
        lifetime = self._lifetimes.get(alert.status)
        ends_at = format_time(wall_clock() + lifetime if lifetime else min(outgoing.written_at, wall_clock()))
        return {
            "labels": {name: value for name, value in labels.items() if value},
            "annotations": {name: value for name, value in annotations.items() if value},
            "startsAt": min(alert.since, ends_at),  # another worker's clock may have been ahead
            "endsAt": ends_at,
            **({"generatorURL": url} if (url := link_to(outgoing, self.base_url())) else {}),
        }
