"""The sequencer turns records and commands into the entries of one ordered log.

A host makes a `Draft` on top of the log's head, adds to it, and stores `draft.batch()` atomically. For each
record, the draft does the following:

1. It has the record's source decode it. An unreadable one is rejected, and the host stores it as a dead
   letter. A record may arrive with this step done, by any worker (`preparing.py`).
2. It drops the record as a duplicate if the event's id is still remembered. Ids are remembered up to an age
   and a count.
3. It advances the clock to the record's timestamp, but never backwards or past the wall clock. The result is
   the event's stamp.
4. It looks up the resource's previous state, from which the source's rules make the new one.
5. It appends an event with both states, so that nothing downstream has to look up a resource.

Ticks (`stamping.py`) and commands (`commands.py`) go into the same draft. So every reader sees events, time
and changes to subscriptions in the same order.

A record that truncates a table is taken at once, and noted in the head. The following drafts each delete a
page of the source's resources, and take no record until all are gone.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Literal, NamedTuple, Protocol

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from tailwatch.pipeline.access.places import place_key
from tailwatch.pipeline.basics.ordering import prefix_end
from tailwatch.pipeline.basics.times import DAY, LATEST, SECOND, believable
from tailwatch.pipeline.clock.activity import DEFAULT_WAIT
from tailwatch.pipeline.decoding.prepared import PreparedChange, PreparedState
from tailwatch.pipeline.decoding.records import Record, Report, UnreadableError
from tailwatch.pipeline.decoding.usual import prepare_usual
from tailwatch.pipeline.log.entries import (
    FORMAT,
    KESSEL,
    Answer,
    Batch,
    Definition,
    Entry,
    Event,
    Head,
    Operation,
    Resource,
    Revised,
    Stop,
    Subscribe,
    Tick,
    Truncation,
    Unsubscribe,
)
from tailwatch.pipeline.log.identity import id_hash
from tailwatch.pipeline.log.revisions import Revision
from tailwatch.pipeline.sources.base import BuiltIn, Source
from tailwatch.pipeline.sources.declared import Replacement

BATCH_BYTES = 4 * 1024 * 1024
"""A batch is full once its resources have this size. A small record can change a large resource."""
STEP_RESOURCES = 1000
"""The most resources that one batch compares or deletes, for a reference file or a truncate."""

_CHUNK = 256
"""How many records have their ids looked up in one call."""
_CAUGHT_UP = 5 * SECOND
_encode = msgspec.json.Encoder().encode


class Sighting(Struct, gc=False):
    """Records that an event id was accepted. `ordinal` counts only the log's events, from 1."""

    global_seq: int
    stamp: int
    ordinal: int
    place: bytes


class Inventory(Protocol):
    """The state that the stored log has led to: its head, the live resources and the remembered ids."""

    @property
    def head(self) -> Head: ...

    def resource(self, key: bytes) -> tuple[Resource | None, bytes]:
        """Return a live resource and its JSON, or (None, b"")."""

    def deleted_resource(self, key: bytes) -> Resource | None:
        """The last state of a resource that was deleted a moment ago."""

    def resources_between(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, Resource, int]]:
        """Yield the key, the state and the stored size of live resources, in key order."""

    def sighting(self, id_hash: bytes) -> Sighting | None: ...

    def sightings(self, id_hashes: list[bytes]) -> Mapping[bytes, Sighting]:
        """The sightings of those ids that were seen, by hash."""


class SequencerSettings(Struct, frozen=True):
    """How long event ids are remembered, and how each source is read."""

    duplicate_age: int = 7 * DAY
    duplicate_count: int = 50_000_000
    sources: Mapping[str | None, Source] = {}
    """By topic."""
    other_sources: Source = BuiltIn()
    source_wait: int = DEFAULT_WAIT
    """The longest that the clock waits for a busy source that has stopped."""

    def source_of(self, record: Record) -> Source:
        return self.sources.get(record.topic, self.other_sources)

    def with_usual_prepared(self, records: Sequence[Record]) -> list[Record]:
        """Replace each of Kessel's usual records by its prepared form, which costs less than to decode it."""
        source_of, other = self.sources.get, self.other_sources
        return [
            record
            if type(record) is PreparedChange
            or source_of(record.topic, other).kind not in ("kessel", "either")
            else prepare_usual(record) or record
            for record in records
        ]


class Reject(NamedTuple):
    """A record that could not be read, and why."""

    record: Record
    cause: str


class Counts(Struct):
    """How many records were read, and what became of them."""

    records: int = 0
    events: int = 0
    duplicates: int = 0
    skipped: int = 0
    rejected: int = 0


class Accepted(Struct, gc=False):
    """An event with its keys and encoded states, so that storing it does not compute them again."""

    event: Event
    key: bytes
    id_hash: bytes
    place: bytes
    resource: bytes
    previous: bytes = b""
    """The JSON of the previous state. It is empty unless the event comes straight from a draft."""


def accepted_in(batch: Batch) -> list[Accepted]:
    events = (entry for entry in batch.entries if type(entry) is Event)
    return [
        Accepted(
            each,
            each.resource.key(),
            id_hash(each.id, each.session.session_id if each.session else None, each.resource.origin),
            place_key(each.resource.workspace_id, each.resource.type),
            _encode(each.resource),
        )
        for each in events
    ]


class Draft:
    """The next batch of the log, while it is being built.

    It changes nothing outside itself, so a host that cannot store it just drops it.
    """

    def __init__(
        self, inventory: Inventory, settings: SequencerSettings, wall: int, counts: Counts | None = None
    ) -> None:
        head = inventory.head
        self.rejects: list[Reject] = []
        self.accepted: list[Accepted] = []
        self.revisions: list[tuple[str, int, Revision | None]] = []
        """The writes to the insight stream, by id and number. None deletes a revision."""
        self.answers: list[Answer] = []
        self.counts = counts or Counts()
        self.key, self.swept = head.key, head.swept
        self._inventory = inventory
        self.settings, self.source_wait = settings, settings.source_wait
        self.wall = wall
        self.global_seq, self.clock, self._events = head.global_seq, head.clock, head.events
        self._offsets = {topic: dict(offsets) for topic, offsets in head.offsets.items()}
        self.topics = dict(head.topics)
        self.activity, self.waits_until = dict(head.activity), head.waits_until
        self.last_deletes, self._truncation = dict(head.last_deletes), head.truncation
        self._entries: list[Entry] = []
        self._changed: dict[bytes, Accepted] = {}
        """The last event of each resource that this batch changes, by key."""
        self._ids: dict[bytes, int] = {}
        """The hash of each event id in this batch, with the ordinal of its event."""
        self._bytes = 0

    def add(self, records: Sequence[Record], clock_limit: int | None = None) -> int:
        """Add records until the batch is full, and return how many were taken.

        A `clock_limit` marks them as a backlog, whose timestamps only say when the connector sent them. The
        clock then follows the events' own times, and stops at the limit.
        """
        self.continue_truncation()
        # With heartbeats, and in a backlog, records come one at a time. One lookup is then the quickest.
        if len(records) == 1 and type(change := records[0]) is PreparedChange and self._bytes < BATCH_BYTES:
            self._add_change(change, self._inventory.sighting(change.id_hash), clock_limit)
            self.counts.records += 1
            return 1
        taken = 0
        while taken < len(records) and self._bytes < BATCH_BYTES:
            chunk = self.settings.with_usual_prepared(records[taken : taken + _CHUNK])
            hashes = [each.id_hash for each in chunk if type(each) is PreparedChange]
            seen = self._inventory.sightings(hashes) if hashes else {}
            for record in chunk:
                if self._bytes >= BATCH_BYTES:
                    break
                taken += 1
                if type(record) is PreparedChange:
                    self._add_change(record, seen.get(record.id_hash), clock_limit)
                else:
                    self._add_other(record, clock_limit)
        self.counts.records += taken
        return taken

    def _add_other(self, record: Record, clock_limit: int | None) -> None:
        report: Report | None
        try:
            if type(record) is PreparedState:
                report = Replacement(
                    record.event_id,
                    None,
                    record.operation,
                    record.time,
                    replace(record.resource),
                    None,
                    record.seeded,
                )
            else:
                report = self.settings.source_of(record).decode(record)
            if report is None or not report.settle(self):
                self.counts.skipped += 1
                return
        except UnreadableError as error:
            self.counts.rejected += 1
            self.rejects.append(Reject(record, str(error)))
            return
        if self.accept(report, record, clock_limit):
            self.counts.events += 1
        else:
            self.counts.duplicates += 1

    def continue_truncation(self) -> None:
        """Delete the next page of a truncated source, if there is one. The draft is full if more remain."""
        truncation = self._truncation
        if truncation is None or self.is_full:
            return
        resources, following = self.page_of(truncation.source, truncation.next_key)
        for resource in resources.values():
            event_id = f"{truncation.event_id}:{resource.id.partition(':')[2]}"
            self.append(Replacement(event_id, None, "deleted", truncation.time, resource))
        self._truncation = None if following is None else replace(truncation, next_key=following)
        if self._truncation:
            self._bytes += BATCH_BYTES

    def page_of(self, source: str, start: bytes) -> tuple[dict[bytes, Resource], bytes | None]:
        """Some stored resources of a declared source by key, and the key of the next page if there is one."""
        prefix, page, size = f"{source}:".encode(), dict[bytes, Resource](), 0
        stored = self._inventory.resources_between(max(prefix, start), prefix_end(prefix))
        for count, (key, resource, length) in enumerate(stored):
            if count == STEP_RESOURCES or size >= BATCH_BYTES // 2:
                return page, key
            size += length
            if resource.origin == source:  # another source's id may begin in the same way
                page[key] = resource
        return page, None

    @property
    def now(self) -> int:
        """The time of an event that has none of its own."""
        return self.clock or self.wall

    def state_of(self, key: bytes) -> Resource | None:
        return self._state_and_json(key)[0]

    def _state_and_json(self, key: bytes) -> tuple[Resource | None, bytes]:
        if (last := self._changed.get(key)) is None:
            return self._inventory.resource(key)
        return (None, b"") if last.event.operation == "deleted" else (last.event.resource, last.resource)

    def last_state_of(self, key: bytes) -> Resource | None:
        if key in self._changed:
            return self._changed[key].event.resource
        return self.state_of(key) or self._inventory.deleted_resource(key)

    def place_seen(self, report: Report) -> bytes | None:
        seen = self._inventory.sighting(_identity(report))
        return seen.place if seen and self.remembers(seen) else None

    def identify(self, report: Report, record: Record) -> bytes:
        """Complete the report's event id, and return the hash by which it is remembered."""
        marks = self.topics.get(record.topic or "")
        if (
            marks
            and marks.generation
            and report.event_id == f"{record.topic}:{record.partition}:{record.offset}"
        ):
            # The record has no id but its offset, and another record had that offset before the topic was
            # recreated.
            report.event_id += f":{marks.generation}"
        return _identity(report)

    def seed(self, resource: Resource) -> bool:
        """Add a resource from an export, and return True, unless this batch already has it.

        The caller has checked that the stored log does not know it.
        """
        if self.has_changed(resource.key()):
            return False
        resource = resource.dated(self.now)
        self.mend(None, resource, resource.updated_at or self.clock)
        return True

    def has_changed(self, key: bytes) -> bool:
        """Whether this batch already has an event of the resource."""
        return key in self._changed

    def mend(self, previous: Resource | None, state: Resource | None, time: int) -> None:
        """Add, replace or delete a resource on an export's word. Views see that; `from events` does not."""
        resource = state or previous
        assert resource is not None
        operation: Operation = "deleted" if state is None else "updated" if previous else "created"
        key, after, before = resource.key(), _encode(resource), _encode(previous) if previous else b""
        event = Event(
            self._next_global_seq(), self.clock, "", None, operation, time, resource, previous, seeded=True
        )
        place = place_key(resource.workspace_id, resource.type)
        self._note(Accepted(event, key, id_hash(""), place, after, before))

    def read_up_to(self, topic: str, partition: int, offset: int) -> None:
        self._offsets.setdefault(topic, {})[partition] = offset

    def tick(self, time: int) -> None:
        self.clock = max(self.clock, time)
        self._entries.append(Tick(self._next_global_seq(), self.clock))

    def configure(
        self, wanted: Iterable[Definition], current: Mapping[str, Definition], nonce: bytes
    ) -> None:
        """Make the configured subscriptions in the log match `wanted`. `nonce` must never have been used."""
        unwanted = {key: definition for key, definition in current.items() if definition.configured}
        for definition in wanted:
            self.subscribe(definition, unwanted.pop(definition.key, None), nonce)
        for key in unwanted:
            self.unsubscribe(key)

    def subscribe(self, definition: Definition, existing: Definition | None, nonce: bytes) -> Definition:
        """Make or change a subscription. It gets a new incarnation if what it asks has changed."""
        if existing and (existing.paused_until or existing.pauses):
            definition = replace(definition, paused_until=existing.paused_until, pauses=existing.pauses)
        if existing is None or existing.principal != definition.principal:
            # The lineage does not depend on the nonce, so a subscription that is made again after a restore
            # keeps its alert keys.
            named = msgspec.json.encode([definition.key, definition.principal])
            lineage = blake2b(named, digest_size=12, key=self.key).hexdigest()
            definition = replace(definition, first_incarnation=lineage, created_at=self._now())
        else:
            definition = replace(
                definition,
                incarnation=existing.incarnation,
                created_at=existing.created_at,
                first_incarnation=existing.first_incarnation,
                made_at=existing.made_at,
                repeats_past=existing.repeats_past,
            )
        if existing is None or existing.is_outdated or not existing.asks_the_same_as(definition):
            definition = self._incarnated(definition, existing, nonce)
        self.amend(definition, existing)
        return definition

    def amend(self, definition: Definition, existing: Definition | None) -> None:
        """Append the definition as it is, unless nothing has changed."""
        if definition != existing:
            entry = Subscribe(self._next_global_seq(), self.clock, definition)
            if existing and existing.incarnation != definition.incarnation:
                entry.replaced, entry.written_at = existing, self.wall
            self._entries.append(entry)

    def revise(self, revision: Revision, digest: str) -> None:
        self.revisions.append((revision.id, revision.number, revision))
        self._entries.append(
            Revised(self._next_global_seq(), self.clock, revision.id, revision.number, digest)
        )

    def unsubscribe(self, key: str) -> None:
        self._entries.append(Unsubscribe(self._next_global_seq(), self.clock, key))

    def stop(
        self, key: str, cause: Literal["operator", "principal_removed"] | None, message: str = ""
    ) -> None:
        self._entries.append(Stop(self._next_global_seq(), self.clock, key, cause, message))

    def start_again(self, existing: Definition, nonce: bytes) -> Definition:
        """Give a subscription a new incarnation that asks the same."""
        definition = self._incarnated(existing, existing, nonce)
        self.amend(definition, existing)
        return definition

    @property
    def is_full(self) -> bool:
        return self._bytes >= BATCH_BYTES

    @property
    def is_empty(self) -> bool:
        last = self._inventory.head
        moved = self._offsets != last.offsets or self.key != last.key or self.topics != last.topics
        moved = moved or self.activity != last.activity or self.waits_until != last.waits_until
        moved = moved or self.last_deletes != last.last_deletes or self._truncation != last.truncation
        # A log of an earlier format gets a batch at once, so that the earlier release refuses it.
        moved = moved or (last.batch > 0 and last.format < FORMAT)
        return not (self._entries or self.rejects or self.answers or self.revisions or moved)

    def batch(self) -> Batch:
        last = self._inventory.head
        head = Head(
            log=last.log or self.wall,
            batch=last.batch + 1,
            global_seq=self.global_seq,
            clock=self.clock,
            events=self._events,
            offsets=self._offsets,
            key=self.key,
            insights=last.batch + 1 if self.revisions else last.insights,
            format=FORMAT,
            topics=self.topics,
            swept=self.swept,
            activity=self.activity,
            waits_until=self.waits_until,
            last_deletes=self.last_deletes,
            truncation=self._truncation,
        )
        return Batch(head, self.wall, self._entries, self.answers)

    def _incarnated(self, definition: Definition, existing: Definition | None, nonce: bytes) -> Definition:
        is_edit = existing is not None and existing.principal == definition.principal
        keeps_start = existing is not None and existing.start == definition.start
        return replace(
            definition,
            incarnation=blake2b(definition.key.encode(), digest_size=12, key=nonce).hexdigest(),
            first_incarnation=definition.lineage,
            made_at=self.global_seq + 1,
            repeats_past=is_edit and (keeps_start or definition.query.startswith("from resources")),
        )

    def _now(self) -> int:
        """The time at which a new subscription goes live.

        That is the log's clock, or the wall clock if a backlog is still to be read. During a stall it is the
        log's clock too, or else the subscription could report nothing live until the stall was over.
        """
        is_stalled = self.clock > 0 and self.wall < self.waits_until
        return self.clock if is_stalled or self.wall - self.clock <= _CAUGHT_UP else self.wall

    def _next_global_seq(self) -> int:
        self.global_seq += 1
        return self.global_seq

    def accept(self, report: Report, record: Record, clock_limit: int | None = None) -> bool:
        """Move the clock and append the event of a settled report, unless it is a duplicate."""
        identity = self.identify(report, record) if report.event_id else b""
        if self._is_duplicate(identity, self._inventory.sighting(identity)):
            return False
        self._move_clock(record.timestamp, report.time, clock_limit)
        if old := report.displaced():
            event_id = report.event_id and f"{report.event_id}:d"
            self.append(Replacement(event_id, None, "deleted", report.time, replace(old)))
        self.append(report, identity)
        if report.session:
            self._bytes += len(record.value or b"")
        if report.truncates:
            # The deletes begin in the next batch, when the stored resources include this batch's.
            self._truncation = Truncation(str(report.resource.origin), report.event_id, report.time)
            self._bytes += BATCH_BYTES
        return True

    def append(self, report: Report, identity: bytes = b"") -> None:
        """Append a report's event, without moving the clock or looking for a duplicate."""
        global_seq, clock, resource = self._next_global_seq(), self.clock, report.resource
        if not identity:
            # The key hides the global_seq, whose gaps would tell a reader of hidden events.
            report.event_id = (
                report.event_id or blake2b(b"%d" % global_seq, digest_size=16, key=self.key).hexdigest()
            )
            identity = _identity(report)
        key = resource.key()
        previous, before = self._state_and_json(key)
        resource.seen_at = min(report.time, clock)
        report.apply_to(previous)
        resource = report.resource
        event = Event(
            global_seq,
            clock,
            report.event_id,
            report.type,
            report.operation,
            report.time,
            resource,
            previous,
            report.session,
            report.seeded,
        )
        place = place_key(resource.workspace_id, resource.type)
        self._note(Accepted(event, key, identity, place, _encode(resource), before))
        self._ids[identity] = self._events

    def _add_change(self, change: PreparedChange, seen: Sighting | None, clock_limit: int | None) -> None:
        """Do what `accept` and `KesselReport.apply_to` do, with fewer objects and calls."""
        if (seen or change.id_hash in self._ids) and self._is_duplicate(change.id_hash, seen):
            self.counts.duplicates += 1
            return
        self.counts.events += 1
        time, key, place = change.time, change.resource_key, change.place
        self._move_clock(change.timestamp, time, clock_limit)
        clock = self.clock
        resource = Resource(
            change.resource_id,
            change.resource_type,
            change.workspace_id,
            change.org_id,
            change.created_at,
            change.updated_at,
            change.reporter and Raw(change.reporter),
            change.labels and Raw(change.labels),
            change.data and Raw(change.data),
            KESSEL,
            False,
            time if time < clock else clock,
        )
        previous, before = self._state_and_json(key)
        if previous is not None:
            if resource.workspace_id is None and not change.clears_workspace:
                resource.workspace_id = previous.workspace_id
                place = place_key(resource.workspace_id, resource.type)
            if resource.org_id is None:
                resource.org_id = previous.org_id
            if resource.created_at is None:
                resource.created_at = previous.created_at
            if resource.updated_at is None:
                resource.updated_at = previous.updated_at
            if resource.lazy_reporter is None:
                resource.lazy_reporter = previous.lazy_reporter
            if resource.lazy_labels is None:
                resource.lazy_labels = previous.lazy_labels
            if resource.lazy_data is None:
                resource.lazy_data = previous.lazy_data
        self.global_seq += 1
        event = Event(
            self.global_seq,
            clock,
            change.event_id,
            change.event_type,
            change.operation,
            time,
            resource,
            previous,
        )
        self._note(Accepted(event, key, change.id_hash, place, _encode(resource), before))
        self._ids[change.id_hash] = self._events

    def _note(self, accepted: Accepted) -> None:
        self._events += 1
        self._bytes += len(accepted.previous) + len(accepted.resource)
        self._changed[accepted.key] = accepted
        self._entries.append(accepted.event)
        self.accepted.append(accepted)

    def _move_clock(self, timestamp: int | None, stated: int, clock_limit: int | None) -> None:
        time, latest = timestamp, self.wall if clock_limit is None else clock_limit
        if time is None or not 0 <= time <= LATEST or (clock_limit is not None and stated < time):
            time = stated
        if self.clock < time <= latest:
            self.clock = time
        elif time > latest and believable(time, latest):
            self.clock = max(self.clock, latest)

    def _is_duplicate(self, identity: bytes, stored: Sighting | None) -> bool:
        """`stored` is the id's sighting in the stored log. One in this batch is later, and counts instead."""
        if ordinal := self._ids.get(identity):
            earlier = self.accepted[ordinal - self._events - 1]
            stored = Sighting(earlier.event.global_seq, earlier.event.stamp, ordinal, earlier.place)
        return stored is not None and self.remembers(stored)

    def remembers(self, seen: Sighting) -> bool:
        """Whether an id still counts as seen. This does not depend on when old ids are deleted from disk."""
        settings = self.settings
        return (
            self.clock - seen.stamp <= settings.duplicate_age
            and self._events - seen.ordinal < settings.duplicate_count
        )


def _identity(report: Report) -> bytes:
    session = report.session
    return id_hash(report.event_id, session.session_id if session else None, report.resource.origin)
