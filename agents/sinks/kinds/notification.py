"""Send alerts to chats, mailboxes and pagers, through Apprise."""

import asyncio
import logging
from collections.abc import Mapping, Sequence

from tailwatch.agents.sinks.base import (
    RefusedForGoodError,
    Sink,
    SinkError,
    UnacceptableError,
    UnansweredError,
)
from tailwatch.agents.sinks.kinds.apprise_service import Service
from tailwatch.agents.sinks.kinds.attempts import Progress, most_pressing
from tailwatch.agents.sinks.kinds.threads import in_own_thread
from tailwatch.agents.sinks.text.cloudevent import delivery_id
from tailwatch.agents.sinks.text.links import link_to
from tailwatch.agents.sinks.text.messages import Message, message_of
from tailwatch.config.sinks import AppriseSinkSettings
from tailwatch.tables.shards.sink_ledger import Outgoing

_REMEMBERED = 1000
log = logging.getLogger(__name__)


class AppriseSink(Sink):
    """Sends each alert to one or more of Apprise's services."""

    at_once = 1
    is_stream = False
    is_for_people = True

    def __init__(self, settings: AppriseSinkSettings) -> None:
        super().__init__(settings)
        self.takes_updates = settings.updates
        services = [Service(url.get_secret_value(), settings.timeout) for url in settings.urls]
        self._audiences = {
            "all": services,
            "chats": [each for each in services if not each.is_pager],
            "pagers": [each for each in services if each.is_pager],
        }
        self.has_chats, self.has_pagers = bool(self._audiences["chats"]), bool(self._audiences["pagers"])
        self._unfinished: dict[tuple[str, str], dict[Service, Progress]] = {}
        """The progress of each message, so that a retry for one recipient repeats it to no other."""

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        """Progress is kept until all have been sent, since after a failure all are offered again."""
        refusal: RefusedForGoodError | None = None
        identities = [(delivery_id(each), each.audience) for each in outgoing]
        for each, identity in zip(outgoing, identities, strict=True):
            if identity not in self._unfinished:
                self._unfinished[identity] = {
                    service: Progress() for service in self._audiences[each.audience]
                }
            try:
                await self._send_one(each, self._unfinished[identity])
            except RefusedForGoodError as error:
                refusal = error
            finally:
                while len(self._unfinished) > _REMEMBERED:
                    del self._unfinished[next(iter(self._unfinished))]
        for identity in identities:
            self._unfinished.pop(identity, None)
        if refusal:
            raise refusal

    async def _send_one(self, outgoing: Outgoing, progress: Mapping[Service, Progress]) -> None:
        assert outgoing.alert is not None
        message = message_of(outgoing.alert, link_to(outgoing, self.base_url()))
        left = (_notify(service, message, each) for service, each in progress.items() if not each.is_done)
        errors = [error for error in await asyncio.gather(*left) if error]
        has_arrived = any(each.has_arrived for each in progress.values())
        if errors:
            error = most_pressing(errors)
            is_partly_sent = has_arrived and not isinstance(error, UnacceptableError)
            raise UnansweredError(str(error), error.retry_after) if is_partly_sent else error
        causes = []
        for service, each in progress.items():
            for recipient, cause in each.refused.items():
                text = "%s: an alert of %r was refused for %s (%s), and is not sent there again"
                log.error(text, service.name, outgoing.subscription, recipient, cause)
                causes.append(cause)
        answers = ", ".join(sorted(set(causes)))
        if causes and not has_arrived:
            raise RefusedForGoodError(f"every recipient was refused: {answers}")
        if causes:
            self.refusal = f"the last message was refused for {len(causes)} of its recipients: {answers}"
        elif outgoing.audience == "all":
            self.refusal = None


async def _notify(service: Service, message: Message, progress: Progress) -> SinkError | None:
    try:
        await in_own_thread(lambda: service.notify(message, progress))
    except SinkError as error:
        return error
    return None
