"""POST each delivery as a CloudEvent, signed by Standard Webhooks."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace
from standardwebhooks import Webhook

from tailwatch.agents.sinks.base import Sink, TooLargeError
from tailwatch.agents.sinks.kinds.endpoint import Endpoint
from tailwatch.agents.sinks.text.cloudevent import CONTENT_TYPE, cloudevent, delivery_id, without_rows
from tailwatch.agents.sinks.text.links import link_to
from tailwatch.config.sinks import WebhookSinkSettings
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.sink_ledger import Outgoing

log = logging.getLogger(__name__)


class WebhookSink(Sink):
    """Posts one delivery in each request. One that is refused as too large is sent without its rows."""

    at_once = 1
    is_stream = False
    needs_restore_notice = True

    def __init__(self, settings: WebhookSinkSettings, source: str) -> None:
        super().__init__(settings)
        self._endpoint, self._source = Endpoint(settings), source
        # A secret may lack its base64 padding, which standardwebhooks 1.0 needs. More does no harm.
        self._signers = [Webhook(secret.get_secret_value() + "==") for secret in settings.secret]

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        for each in outgoing:
            try:
                await self._post(each)
            except TooLargeError:
                log.error(
                    "a delivery of %r is too large for a webhook; it goes without rows", each.subscription
                )
                await self._post(without_rows(each))

    async def close(self) -> None:
        await super().close()
        await self._endpoint.close()

    async def _post(self, outgoing: Outgoing) -> None:
        """Each attempt is signed anew, since receivers refuse an old timestamp."""
        if outgoing.alert and (url := link_to(outgoing, self.base_url())):
            outgoing = replace(outgoing, alert=replace(outgoing.alert, url=url))
        body, identity = cloudevent(outgoing, self._source), delivery_id(outgoing)
        now = datetime.fromtimestamp(wall_clock() // 1000, UTC)
        text = body.decode()  # standardwebhooks 1.0 and 1.1 sign the repr of bytes
        headers = {
            "Content-Type": CONTENT_TYPE,
            "webhook-id": identity,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(each.sign(identity, now, text) for each in self._signers),
        }
        await self._endpoint.post(body, headers)
