"""Send alerts to chats, mailboxes and pagers, through Apprise."""

import asyncio
from collections.abc import Sequence

from agents.config.sinks import AppriseSinkSettings
from agents.sinks.apprise_service import Service
from agents.sinks.base import Sink, SinkError, UnacceptableError
from agents.sinks.cloudevent import delivery_id
from agents.sinks.threads import in_own_thread
from pipeline.alerts import Alert
from pipeline.templates import inert
from tables.sink_ledger import Outgoing

_KIND_BY_SEVERITY = {"info": "info", "critical": "failure", "error": "failure", "page": "failure"}
_EVENT_IDS = 10
_REMEMBERED = 1000


class AppriseSink(Sink):
    at_once = 1
    is_stream = False
    is_for_people = True

    def __init__(self, settings: AppriseSinkSettings) -> None:
        super().__init__(settings)
        self.takes_updates = settings.updates
        self._services = [Service(url.get_secret_value(), settings.timeout) for url in settings.urls]
        self._left: dict[str, list[Service]] = {}
        """By delivery, those that have yet to take it, so that one that fails makes no other repeat."""

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        for each in outgoing:
            assert each.alert is not None
            identity = delivery_id(each)
            services = self._left.pop(identity, self._services)
            outcomes = await asyncio.gather(*(_notify(service, each.alert) for service in services))
            if failures := {
                service: error for service, error in zip(services, outcomes, strict=True) if error
            }:
                if len(self._left) >= _REMEMBERED:
                    del self._left[next(iter(self._left))]
                self._left[identity] = list(failures)
                raise max(
                    failures.values(),
                    key=lambda each: (not isinstance(each, UnacceptableError), each.retry_after),
                )


async def _notify(service: Service, alert: Alert) -> SinkError | None:
    is_over = alert.status == "resolved"
    standing = {"firing": "FIRING, ", "event": ""}.get(alert.status)
    title = f"[RESOLVED] {alert.summary}" if is_over else f"[{standing}{alert.severity}] {alert.summary}"
    kind = "success" if is_over else _KIND_BY_SEVERITY.get(alert.severity.lower(), "warning")
    try:
        await in_own_thread(lambda: service.notify(title, _body(alert), kind, alert.key))
    except SinkError as error:
        return error
    return None


def _body(alert: Alert) -> str:
    facts = {
        "Since": alert.since,
        "Labels": ", ".join(f"{name}={value}" for name, value in alert.labels.items()),
        "Events": ", ".join(map(inert, alert.event_ids[:_EVENT_IDS])),
        "Runbook": alert.runbook,
        "Held back since the last message": alert.held_back,
    }
    return f"{alert.description}\n\n".lstrip() + "\n".join(
        f"{name}: {fact}" for name, fact in facts.items() if fact
    )
