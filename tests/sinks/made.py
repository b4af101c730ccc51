"""Messages for a sink that is tested by itself."""

import json

from tailwatch.agents.sinks.kinds.notification import AppriseSink
from tailwatch.agents.sinks.text.wording import describe
from tailwatch.config.sinks import AppriseSinkSettings
from tailwatch.pipeline.log.alerts import Alerting
from tailwatch.pipeline.output.deliveries import decode_delivery
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.sink_ledger import Outgoing


def outgoing(kind, row, identity=None, at=None, **asked):
    fields = {"seq": 1, "globalSeq": None, "phase": "live", "kind": kind, "key": "k", "row": row}
    delivery = json.dumps({"deliveryId": identity or kind, **fields}).encode()
    made = Outgoing("incarnation", "down", "down", None, 1, kind, at or wall_clock(), delivery, b"", None, ())
    made.alert = describe(made, decode_delivery(delivery), Alerting(**{"summary": "{id}", **asked}), {})
    return made


def apprise(*urls, **settings):
    sink = AppriseSink(AppriseSinkSettings(type="apprise", urls=list(urls), **settings))
    sink.base_url = lambda: "https://tailwatch.example.test"
    return sink
