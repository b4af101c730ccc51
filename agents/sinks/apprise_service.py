"""One of Apprise's services. Apprise says only whether a message was taken, so the answer is overheard."""

import logging
from contextvars import ContextVar
from typing import Any

import requests
from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

from agents.sinks.base import SinkError
from agents.sinks.endpoint import failure_of

_answers: ContextVar[list[requests.Response] | None] = ContextVar("answers", default=None)
_send = requests.Session.send


def _send_overheard(session: requests.Session, request: Any, **options: Any) -> requests.Response:
    """It also holds every plugin to following no redirect. Other users of requests are left alone."""
    if (answers := _answers.get()) is None:
        return _send(session, request, **options)
    answers.append(_send(session, request, **options | {"allow_redirects": False}))
    return answers[-1]


requests.Session.send = _send_overheard  # type: ignore[method-assign,assignment]
# Its warnings quote URLs, which hold the credentials.
logging.getLogger("apprise").propagate = False


class Service:
    def __init__(self, url: str, timeout: int) -> None:
        asset = AppriseAsset(service_timeout=0, async_mode=False, http_redirects=False, app_id="Tailwatch")
        self._apprise = Apprise(asset=asset)
        self._plugin: Any = Apprise.instantiate(url, asset=asset)
        if self._plugin is None:
            raise ValueError('Apprise does not know this URL; try it with: apprise -vv --dry-run "URL"')
        self._plugin.socket_connect_timeout = self._plugin.socket_read_timeout = timeout / 1000
        self._apprise.add(self._plugin)

    def notify(self, title: str, body: str, kind: str, key: str) -> None:
        """It blocks."""
        if self._plugin.secure_protocol == "pagerduty":  # so that the end of an alert closes its incident
            self._plugin.action, self._plugin.dedup = "map", key
        answers: list[requests.Response] = []
        _answers.set(answers)
        with self._apprise.notify(body, title, NotifyType(kind), NotifyFormat.TEXT) as taken:
            if taken:
                return
        if answers and answers[-1].status_code >= 300:
            raise failure_of(answers[-1].status_code, answers[-1].headers.get("Retry-After"))
        raise SinkError(f"{self._plugin.service_name} could not be reached, or did not take the message")
