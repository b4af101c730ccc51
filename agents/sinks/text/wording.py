"""Put a delivery into words, as its subscription asks."""

from collections.abc import Iterator, Mapping
from hashlib import blake2b
from itertools import islice
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from tailwatch.config.endpoints import http_url
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.log.alerts import DEFAULT_SEVERITY, SEVERITY, Alert, Alerting, Status
from tailwatch.pipeline.log.entries import read_cause
from tailwatch.pipeline.output.deliveries import Delivery, decode_delivery
from tailwatch.pipeline.output.templates import LONGEST, as_text, fill, fill_whole, shortened
from tailwatch.pipeline.subscriptions.recheck import row_identity
from tailwatch.tables.shards.sink_ledger import Outgoing

STATUS_OF: dict[str, Status] = {"enter": "firing", "update": "firing", "leave": "resolved"}
_PLAIN = Alerting()
_LINES = 20


def alert_key(lineage: str, delivery: Delivery) -> str:
    """Identify a delivery's alert. A view's row and a ranking keep one key through changes and edits."""
    if delivery.kind not in (*STATUS_OF, "ranking"):
        return delivery.delivery_id
    return blake2b(lineage.encode() + row_identity(delivery.key), digest_size=16).hexdigest()


def key_of(outgoing: Outgoing) -> str:
    return alert_key(outgoing.lineage, decode_delivery(outgoing.delivery))


def template_fields(subscription: str, delivery: Delivery) -> dict[str, Any]:
    own = {"subscription": subscription, "kind": delivery.kind, "key": delivery.key}
    return own | {"row": delivery.row or delivery.rows, **(delivery.row or {})}


def describe(
    outgoing: Outgoing, delivery: Delivery, asked: Alerting | None, sink_labels: Mapping[str, str]
) -> Alert:
    asked = asked or _PLAIN
    fields = template_fields(outgoing.subscription, delivery)
    summary, description = _title(outgoing, delivery), delivery.message or _listing(delivery)
    if delivery.kind in ("notice", "late") or (delivery.row or delivery.rows) is None:
        # It has none of the query's rows, so only the templates that need none have a value.
        fields = {name: fields[name] for name in ("subscription", "kind", "key")}
    else:
        summary = fill(" ".join(asked.summary.splitlines()), fields) if asked.summary else summary
        description = fill(asked.description, fields) if asked.description else description
    labels = {name: fill_whole(text, fields) for name, text in {**asked.labels, **sink_labels}.items()}
    severity = fill_whole(asked.severity, fields)
    return Alert(
        alert_key(outgoing.lineage, delivery),
        STATUS_OF.get(delivery.kind, "event"),
        format_time(outgoing.written_at),
        severity if severity and SEVERITY.fullmatch(severity) else DEFAULT_SEVERITY,
        shortened(summary, LONGEST),
        shortened(description, LONGEST),
        {name: value for name, value in labels.items() if value},
        _runbook(asked.runbook, fields) if asked.runbook else None,
        [read_cause(cause)[0] for cause in outgoing.causes],
    )


def view_key(delivery: Delivery) -> str:
    """The row's key as text. It is empty if there is no key, or if all its parts are null."""
    parts = delivery.key if isinstance(delivery.key, list) else [delivery.key]
    return "" if all(part is None for part in parts) else ", ".join(map(as_text, parts))


def without_content(outgoing: Outgoing) -> Outgoing:
    """Strip a message down to what identifies its alert."""
    delivery = replace(decode_delivery(outgoing.delivery), row=None, global_seq=None)
    alert = outgoing.alert and replace(
        outgoing.alert, summary=_title(outgoing, delivery), description="", runbook=None, event_ids=[]
    )
    return replace(outgoing, delivery=Raw(msgspec.json.encode(delivery)), alert=alert, causes=())


def resolved(firing: Outgoing, reason: str, now: int) -> Outgoing:
    """Make a `leave` that is not in the delivery log. It has the seq of the alert's last delivery."""
    last = decode_delivery(firing.delivery)
    identity = blake2b(last.delivery_id.encode(), digest_size=16, person=b"resolved").hexdigest()
    leave = replace(last, delivery_id=identity, kind="leave", code="ended", message=reason)
    alert = firing.alert and replace(
        firing.alert, status="resolved", description=reason, event_ids=[], held_back=0
    )
    encoded = Raw(msgspec.json.encode(leave))
    return replace(
        firing, kind="leave", written_at=now, delivery=encoded, alert=alert, causes=(), is_stored=False
    )


def under_new_id(outgoing: Outgoing, now: int) -> Outgoing:
    delivery = decode_delivery(outgoing.delivery)
    delivery.delivery_id = blake2b(f"{delivery.delivery_id} {now}".encode(), digest_size=16).hexdigest()
    return replace(outgoing, delivery=Raw(msgspec.json.encode(delivery)), is_stored=False)


def _runbook(template: str, fields: Mapping[str, Any]) -> str | None:
    url = fill_whole(template, fields, lambda value: quote(as_text(value), safe=""))
    try:
        return url and http_url(url)
    except ValueError:  # a field has made its host or port invalid
        return None


def _title(outgoing: Outgoing, delivery: Delivery) -> str:
    about = delivery.code if delivery.kind == "notice" else "late" if delivery.kind == "late" else None
    return ": ".join(filter(None, (outgoing.subscription, about or view_key(delivery))))


def _listing(delivery: Delivery) -> str:
    if delivery.rows is None:
        lines = _facts(delivery.row or {})
    else:
        lines = (f"{n}. {', '.join(islice(_facts(row), _LINES))}" for n, row in enumerate(delivery.rows, 1))
    shown = list(islice(lines, _LINES + 1))
    return "\n".join(shown if len(shown) <= _LINES else [*shown[:_LINES], "\u2026"])


def _facts(row: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """List a row's fields. `previous` and the reporter are left out, as they would crowd out the rest."""
    for name, value in row.items():
        if prefix + name in ("previous", "resource.reporter") and isinstance(value, dict):
            continue
        if isinstance(value, dict):
            yield from _facts(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}: {as_text(value)}"
