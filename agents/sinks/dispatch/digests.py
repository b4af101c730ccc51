"""Turn a burst of messages into one digest, for the services that people read.

A start, an edit or a seed can fire thousands of alerts that no single event caused. Those are gathered until
no more come. If they are few, they are then sent as they are. A pager tracks each alert by its key, so it
gets every one, at once.
"""

from collections.abc import Sequence
from hashlib import blake2b

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.dispatch.checker import Checker
from tailwatch.agents.sinks.text.messages import one_line, urgency
from tailwatch.pipeline.log.alerts import DEFAULT_SEVERITY
from tailwatch.pipeline.output.deliveries import Delivery, decode_delivery
from tailwatch.pipeline.output.templates import shortened
from tailwatch.tables.shards.fates import FateNotes
from tailwatch.tables.shards.sink_ledger import Burst, Edit, Fate, Lane, Ledger, Outgoing

MOST_SENT_SINGLY = 20
_LINE = 200


class BurstCollector:
    """Adds to one lane's burst while a shipment is being filled."""

    def __init__(self, sink: Sink, lane: Lane, ledger: Ledger, edit: Edit, fates: FateNotes) -> None:
        self._fates = fates
        self._sink, self._lane, self._ledger, self._edit = sink, lane, ledger, edit
        self._burst = ledger.bursts.get(lane) or Burst()
        self._has_changed = False

    def take(self, outgoing: Outgoing, is_burst: bool) -> Sequence[Outgoing]:
        """Collect the message if it belongs to a burst, and return what is to be sent now."""
        burst = self._burst
        if is_burst and self._sink.has_chats and outgoing.alert:
            self._has_changed = True
            burst.counts[outgoing.alert.status] = burst.counts.get(outgoing.alert.status, 0) + 1
            if len(burst.first) < MOST_SENT_SINGLY:
                burst.first.append(replace(outgoing, audience="chats"))
            if self._sink.has_pagers:
                return [replace(outgoing, audience="pagers")]
            self._fates.add(outgoing, Fate("burst" if burst.size <= MOST_SENT_SINGLY else "digest"))
            return ()
        if 0 < burst.size <= MOST_SENT_SINGLY:  # flush, so that no alert's end overtakes its start
            self._burst, self._has_changed = Burst(), True
            return [*burst.first, outgoing]
        return [outgoing]

    def close(self) -> None:
        if self._has_changed:
            self._edit.put(self._ledger.bursts, self._lane, b"", self._burst if self._burst.size else None)


def messages_of(burst: Burst, checker: Checker) -> Sequence[Outgoing]:
    """What to send for a burst that is over."""
    if burst.size <= MOST_SENT_SINGLY:
        return burst.first
    shown = [each.alert for kept in burst.first if (each := checker.allowed(kept)) and each.alert]
    first = burst.first[0]
    assert first.alert is not None
    words = {"firing": "firing", "resolved": "resolved", "event": "other"}
    counts = ", ".join(
        f"{burst.counts[status]:,} {word}" for status, word in words.items() if status in burst.counts
    )
    lines = [f"[{alert.status.upper()}] {shortened(one_line(alert.summary), _LINE)}" for alert in shown]
    description = "\n".join([*lines, f"and {burst.size - len(lines):,} more"])
    identity = blake2b(decode_delivery(first.delivery).delivery_id.encode(), digest_size=16, person=b"digest")
    summary = f"{first.subscription}: {burst.size:,} alerts ({counts})"
    notice = Delivery(identity.hexdigest(), first.seq, None, "live", "notice", code="digest", message=summary)
    runbooks = {alert.runbook for alert in shown}
    alert = replace(
        first.alert,
        key=identity.hexdigest(),
        status="event",
        summary=summary,
        description=description,
        severity=max((alert.severity for alert in shown), key=urgency, default=DEFAULT_SEVERITY),
        runbook=runbooks.pop() if len(runbooks) == 1 else None,
        labels={},
        event_ids=[],
        held_back=0,
    )
    delivery = Raw(msgspec.json.encode(notice))
    digest = replace(first, kind="notice", delivery=delivery, alert=alert, is_stored=False)
    return [replace(digest, grants=checker.digest, shown=None)]
