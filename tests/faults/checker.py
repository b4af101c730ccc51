"""Judge a history. Each rule yields its violations."""

import json
from collections import Counter, defaultdict
from itertools import chain, zip_longest
from typing import NamedTuple

from tailwatch.pipeline.log.entries import Event
from tailwatch.tables.log.batches import decode_batch
from tests.faults import changing
from tests.faults.reference import reference
from tests.faults.workload import MAY_SEE, PLACE, SUBSCRIPTIONS

_CLOCK_SLACK = 10_000


class Violation(NamedTuple):
    rule: str
    detail: str


def check(history, now):
    """`now` is the true time, at or after the history's end."""
    batches = [decode_batch(packed) for packed in history.log]
    events = [entry for batch in batches for entry in batch.entries if isinstance(entry, Event)]
    broken_log = list(_one_log(history, batches))
    return [
        *broken_log,
        *_true_clock(batches, now),
        *_every_record_once(history, [each for each in events if not each.seeded]),
        *_states_follow_on(events),
        *_losses_are_loud(history),
        *(() if broken_log else _deliveries_equal(history)),  # the core cannot run over a broken log
        *_one_body(each for each in history.deliveries if each["subscription"] in SUBSCRIPTIONS),
        *_nothing_hidden([*history.deliveries, *history.pages]),
        *_pages_end(history.pages),
        *sinks_follow_changes(history.terms, history.deliveries, history.pages, history.stalled),
    ]


def first_arrivals(deliveries):
    """By subscription, without repeats."""
    first, grouped = {}, defaultdict(list)
    for delivery in deliveries:
        first.setdefault(delivery["deliveryId"], delivery)
    for delivery in first.values():
        grouped[delivery["subscription"]].append(delivery)
    return grouped


def still_firing(pages):
    statuses = {}
    for deliveries in first_arrivals(pages).values():
        for page in deliveries:
            if page["kind"] != "notice" and page["subscription"] in SUBSCRIPTIONS:
                statuses[page["alert"]["key"]] = page["alert"]["status"]
    return [key for key, status in statuses.items() if status == "firing"]


def sinks_follow_changes(terms, deliveries, pages, stalled=()):
    return [
        Violation(rule, f"{sink}: {detail}")
        for sink, arrivals in (("stream", deliveries), ("webhook", pages))
        for rule, detail in changing.untruths(terms, arrivals, stalled)
    ]


def lacking(expected, deliveries):
    """The subscriptions that have yet to deliver all that follows their last gap."""
    arrived = first_arrivals(deliveries)

    def lacks(made, got):
        ours, theirs = _between_gaps(made), _between_gaps(got)
        if len(ours) == len(theirs) > 1 and _is_reconciled(made):
            return _copy_of(got) != _copy_of(ours[-1])
        return (len(theirs), len(theirs[-1])) < (len(ours), len(ours[-1]))

    return [name for name in SUBSCRIPTIONS if lacks(expected.deliveries.get(name, []), arrived[name])]


def _one_log(history, batches):
    seen, number, seq = {}, 0, 0
    for batch in batches:
        head = batch.head
        if head.batch in seen:
            rule = "log repeat" if seen[head.batch] == batch else "log fork"
            yield Violation(rule, f"batch {head.batch} comes again after batch {number}")
            continue
        if head.log != batches[0].head.log:
            yield Violation("log fork", f"batch {head.batch} belongs to another log")
        if head.batch != number + 1 and history.has_every_batch:
            yield Violation("log gap", f"batch {head.batch} follows batch {number}")
        for entry in batch.entries:
            if entry.global_seq != seq + 1:
                yield Violation(
                    "log gap" if entry.global_seq > seq else "log fork",
                    f"entry {entry.global_seq} follows {seq}",
                )
            seq = entry.global_seq
        seen[head.batch], number = batch, head.batch


def _true_clock(batches, now):
    """A batch's time decides when retention takes it, so that must not jump either."""
    clock = written = 0
    for batch in batches:
        number = batch.head.batch
        if not written - _CLOCK_SLACK <= batch.written_at <= now + _CLOCK_SLACK:
            yield Violation(
                "clock", f"batch {number} was written at {batch.written_at}, after one at {written}"
            )
        for entry in batch.entries:
            if not clock <= entry.stamp <= now + _CLOCK_SLACK:
                yield Violation("clock", f"entry {entry.global_seq} is stamped {entry.stamp}, after {clock}")
            clock = entry.stamp
        written = batch.written_at


def _read_records(history):
    """Those of the source that no dead letter says were lost."""
    lost = {(partition, offset) for partition, offsets in history.gaps for offset in offsets}
    return [each for each in history.source if (each.partition, each.offset) not in lost]


def _every_record_once(history, events):
    facts = history.facts
    wanted = dict.fromkeys(each.event_id for each in _read_records(history) if facts[each.event_id].resource)
    counts = Counter(event.id for event in events)
    for name in wanted:
        if not counts[name]:
            yield Violation("record lost", f"{name} is not in the log, and no dead letter accounts for it")
    for name, count in counts.items():
        if name not in wanted:
            yield Violation(
                "record invented", f"{name} is in the log, but was not sent, or was reported lost"
            )
        elif count > 1:
            yield Violation("record twice", f"{name} is in the log {count} times")
    place, latest = {name: at for at, name in enumerate(wanted)}, {}
    for event in {
        event.id: event for event in events if event.id in wanted and counts[event.id] == 1
    }.values():
        if (event.resource.id, _mark(event.after())) != facts[event.id]:
            yield Violation("record altered", f"{event.id} was {facts[event.id]}, but is {event.resource}")
        if place[event.id] < latest.get(event.resource.id, -1):
            yield Violation("record order", f"{event.id} comes after a later event of {event.resource.id}")
        latest[event.resource.id] = place[event.id]


def _states_follow_on(events):
    """A replica that was filled wrongly shows here, once its worker is the sequencer."""
    states = {}
    for event in events:
        if event.previous != (state := states.get(event.resource.id)):
            yield Violation("record altered", f"{event.id} replaces {event.previous}, not {state}")
        states[event.resource.id] = event.after()


def _mark(resource):
    return resource and (resource.data or {}).get("mark")


def _losses_are_loud(history):
    read = _read_records(history)
    broken = Counter(
        (each.partition, each.offset) for each in read if not history.facts[each.event_id].resource
    )
    letters = Counter(history.rejected)
    for place in (broken - letters) + (letters - broken):
        yield Violation("dead letters", f"{place} has {letters[place]}, and should have {broken[place]}")
    reported_to = defaultdict(int)
    for partition, offsets in history.gaps:
        if offsets.start < reported_to[partition] or offsets.stop > history.removed.get(partition, 0):
            yield Violation(
                "dead letters", f"{offsets} of partition {partition} was not lost, or is told twice"
            )
        reported_to[partition] = offsets.stop


def _between_gaps(deliveries):
    stretches = [[]]
    for delivery in deliveries:
        if delivery.get("code") == "gap":
            stretches.append([])
        else:
            stretches[-1].append(delivery)
    return stretches


def _is_reconciled(made):
    """After a gap, a sink is sent only what it lacks of a view or a ranking."""
    return any(each["kind"] in ("enter", "ranking") for each in made)


def _copy_of(deliveries):
    """What a reader of a view or a ranking ends up with."""
    rows = {}
    for each in deliveries:
        if each["kind"] == "leave":
            rows.pop(str(each["key"]), None)
        elif each["kind"] != "notice":
            rows[str(each.get("key"))] = each.get("row") or each.get("rows")
    return {key: row for key, row in rows.items() if row}


def _reconciled_equal(name, ours, theirs):
    """The copy ends up right, and on the way it has no row that the view never had."""
    if (wanted := _copy_of(ours[-1])) != (got := _copy_of(chain(*theirs))):
        yield Violation("deliveries differ", f"{name} should end with {wanted}, but ends with {got}")
    made = {json.dumps(_copy_of([each])) for each in chain(*ours)}
    for each in chain(*theirs[1:]):
        if each["kind"] != "leave" and json.dumps(_copy_of([each])) not in made:
            yield Violation("deliveries differ", f"{name} never had {each}")


def _deliveries_equal(history):
    """How far a shard had got when it was overtaken is known only within bounds. After that, `seq` and the
    id may therefore differ from the reference's, but nothing else.
    """
    expected, arrived = reference(history.log, history.overtakings), first_arrivals(history.deliveries)
    for name in SUBSCRIPTIONS:
        made = expected.deliveries.get(name, [])
        ours, theirs = _between_gaps(made), _between_gaps(arrived[name])
        is_reconciled = len(theirs) > 1 and _is_reconciled(made)
        numbered = theirs[0] if is_reconciled else arrived[name]
        if [each["seq"] for each in numbered] != list(range(1, len(numbered) + 1)):
            yield Violation("deliveries differ", f"{name} did not arrive as 1, 2, 3…")
        if len(ours) != len(theirs):
            yield Violation("gap notices", f"{name} has {len(theirs) - 1}, and should have {len(ours) - 1}")
            continue
        if is_reconciled:
            yield from _reconciled_equal(name, ours, theirs)
            ours, theirs = ours[:1], theirs[:1]
        for number, (wanted, got) in enumerate(zip(ours, theirs, strict=True)):
            if number < len(expected.owed):
                owed = sum(each["seq"] <= expected.owed[number][name] for each in wanted)
                wanted = wanted[: max(owed, len(got))]
            ignored = ("cursor", "seq", "deliveryId") if number else ("cursor",)
            for pair in zip_longest(wanted, got, fillvalue={}):
                one, other = ({key: each[key] for key in each if key not in ignored} for each in pair)
                if one != other:
                    yield Violation("deliveries differ", f"{name} should have {pair[0]}, but has {pair[1]}")
                    break


def _one_body(deliveries):
    bodies = {}
    for delivery in deliveries:
        if (first := bodies.setdefault(delivery["deliveryId"], delivery)) != delivery:
            yield Violation("two bodies", f"{first} came again as {delivery}")


def _nothing_hidden(deliveries):
    may_see = MAY_SEE | {changing.PRINCIPAL: lambda workspace, _: workspace in changing.GRANTABLE}
    for delivery in deliveries:
        principal, _ = SUBSCRIPTIONS.get(delivery["subscription"], (changing.PRINCIPAL, None))
        shows_hidden = not all(may_see[principal](*place) for place in PLACE.findall(json.dumps(delivery)))
        if shows_hidden or (principal != "ops" and delivery["globalSeq"] is not None):
            yield Violation("leak", f"{principal} got {delivery}")


def _pages_end(pages):
    """Every run ends by deleting all the resources that can fail."""
    for key in still_firing(pages):
        yield Violation("alert left firing", f"the webhook was told of {key}, but not of its end")
