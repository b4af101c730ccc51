"""Park the messages that a sink finally failed to take, so that they can be resent or discarded later.

A parked change to an alert also leaves a *doubt*: the sink may be wrong about that alert. The pump keeps
offering the alert's present state until the sink takes it, so nobody has to resend it by hand. The notice of
a restore, which lists all firing alerts, is treated in the same way.
"""

from collections import Counter
from collections.abc import Callable

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from tailwatch.agents.sinks.text.wording import key_of, resolved, under_new_id
from tailwatch.pipeline.output.deliveries import VIEW_KINDS, decode_delivery
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.fates import note_fate
from tailwatch.tables.shards.sink_ledger import Doubt, Fate, Lane, Ledger, Outgoing, Parked, Queued

Chosen = Callable[[Outgoing], bool]
Place = tuple[Lane, bytes, Parked]


def park(ledger: Ledger, sink: str, outgoing: Outgoing, cause: str, is_final: bool) -> None:
    lane, parked = Lane(sink, outgoing.lineage), Parked(outgoing, wall_clock(), cause)
    # Parked messages are numbered as they come. A seq restarts at an edit, and a listing's rows share one.
    name = ledger.parked.append(lane, parked)
    if not is_final:
        note_doubt(ledger, lane, name, parked)


def note_doubt(ledger: Ledger, lane: Lane, name: bytes, parked: Parked) -> None:
    if _can_go_stale(parked.outgoing):
        doubt = Doubt(parked.outgoing, parked.parked_at, name)
        ledger.doubts.put(lane, key_of(parked.outgoing).encode(), doubt)


def present_state(ledger: Ledger, lane: Lane, said: Outgoing, now: int) -> Outgoing:
    """The message that gives an alert's present state. That is `said`, unless the alert has changed since."""
    if said.kind == "notice":
        notice, firing = decode_delivery(said.delivery), ledger.firing(lane)
        renewed = replace(said, delivery=Raw(msgspec.json.encode(replace(notice, rows=firing))))
        return said if notice.rows == firing else under_new_id(renewed, now)
    known = ledger.alerts.get(lane, key_of(said).encode())
    if known is None or not known.told:
        return said if said.kind == "leave" else resolved(said, "it has since been resolved", now)
    if bytes(known.latest.delivery) == bytes(said.delivery):
        return said
    return under_new_id(known.latest, now)  # the sink may have had it, and would drop it as a repeat


def parked_lanes(ledger: Ledger, chosen: Chosen) -> list[Lane]:
    """The lanes with parked messages that `chosen` accepts. It is shown only the first of each lane."""
    parked = ledger.parked
    return [lane for lane in parked.all_lanes() if chosen(parked.page(lane, 1)[0][1].outgoing)]


def discard(ledger: Ledger, places: list[Place]) -> None:
    _take_out(ledger, places, Fate("discarded", wall_clock()))


def _take_out(ledger: Ledger, places: list[Place], fate: Fate) -> None:
    for lane, name, parked in places:
        ledger.parked.put(lane, name, None)
        note_fate(ledger, lane.sink, [parked.outgoing], fate)


def send_again(ledger: Ledger, places: list[Place], is_stream: bool) -> Counter[tuple[Lane, bytes]]:
    """Queue parked messages. A stream gets them all, and then their alerts' present states.

    Any other sink gets the present state in place of an alert's parked changes. The result has the places
    in the queue, each with the number of parked messages that it stands for.
    """
    now, last_said = wall_clock(), dict[tuple[Lane, str], Outgoing]()
    queued, changes = Counter[tuple[Lane, bytes]](), Counter[tuple[Lane, str]]()
    _take_out(ledger, places, Fate("queued"))
    for lane, _, parked in places:
        outgoing = parked.outgoing
        if is_stream or not _can_go_stale(outgoing):
            queued[lane, ledger.queue.append(lane, Queued(outgoing, now))] = 1
        if _can_go_stale(outgoing):
            alert = lane, key_of(outgoing)
            if not is_stream and alert in last_said:
                note_fate(ledger, lane.sink, [last_said[alert]], Fate("superseded"))
            last_said[alert] = outgoing
            changes[alert] += not is_stream
    for (lane, key), outgoing in last_said.items():
        ledger.doubts.put(lane, key.encode(), None)
        queued[lane, ledger.queue.append(lane, Queued(outgoing, now, restates=True))] = changes[lane, key]
    return queued


def _can_go_stale(outgoing: Outgoing) -> bool:
    if outgoing.kind != "notice":
        return outgoing.kind in VIEW_KINDS
    notice = decode_delivery(outgoing.delivery)
    return notice.code == "restored" and notice.rows is not None
