"""A delivery as a structured CloudEvent 1.0."""

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.output.templates import shortened
from tailwatch.tables.shards.sink_ledger import Outgoing

CONTENT_TYPE = "application/cloudevents+json"
_SHORT_TEXT = 1000


class _Identified(Struct, rename="camel", gc=False):
    delivery_id: str


_read_id = msgspec.json.Decoder(_Identified).decode


def delivery_id(outgoing: Outgoing) -> str:
    return _read_id(outgoing.delivery).delivery_id


def as_json(outgoing: Outgoing) -> bytes:
    """The delivery as it is stored, and its alert if it has one."""
    delivery = bytes(outgoing.delivery)
    if outgoing.alert is None:
        return delivery
    return b'%b,"alert":%b}' % (delivery[:-1], msgspec.json.encode(outgoing.alert))


def cloudevent(outgoing: Outgoing, source: str) -> bytes:
    """Wrap the stored delivery in a CloudEvent, without decoding it."""
    return msgspec.json.encode(
        {
            "specversion": "1.0",
            "id": delivery_id(outgoing),
            "source": source,
            "type": f"tailwatch.delivery.{outgoing.kind}",
            "subject": outgoing.subscription,
            **({"principal": outgoing.principal} if outgoing.principal else {}),
            **({"alertkey": alert.key, "alertstatus": alert.status} if (alert := outgoing.alert) else {}),
            "time": format_time(outgoing.written_at),
            "datacontenttype": "application/json",
            "data": Raw(as_json(outgoing)),
        }
    )


def without_rows(outgoing: Outgoing) -> Outgoing:
    """A short form of a delivery that is too large for its receiver."""
    delivery = msgspec.json.decode(outgoing.delivery, type=dict[str, Raw])
    kept = {
        name: value for name, value in delivery.items() if len(value) <= 4096 and name not in ("row", "rows")
    }
    alert = outgoing.alert and replace(
        outgoing.alert,
        summary=shortened(outgoing.alert.summary, _SHORT_TEXT),
        description=shortened(outgoing.alert.description, _SHORT_TEXT),
    )
    return replace(outgoing, delivery=Raw(msgspec.json.encode({**kept, "truncated": True})), alert=alert)
