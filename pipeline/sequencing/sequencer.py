"""The sequencer turns records and commands into the entries of one ordered log.

A host makes a `Draft` on top of the log's head, adds to it, and stores `draft.batch()` atomically. For each
record, the draft does the following:

1. It decodes the record. An unreadable one is rejected, and the host stores it as a dead letter.
2. It drops the record as a duplicate if the event's id is still remembered. Ids are remembered up to an age
   and a count.
3. It advances the clock to the record's timestamp, but never backwards or past the wall clock. The result is
   the event's stamp.
4. It looks up the resource's previous state, and keeps from it every field that the record does not report.
5. It appends an event with both states, so that nothing downstream has to look up a resource.

Ticks (`stamping.py`) and commands (`commands.py`) go into the same draft. So every reader sees events, time
and changes to subscriptions in the same order.
"""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Literal, NamedTuple, Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tailwatch.pipeline.access.places import place_key
from tailwatch.pipeline.basics.ordering import text_key
from tailwatch.pipeline.basics.times import DAY, SECOND, believable
from tailwatch.pipeline.clock.activity import DEFAULT_WAIT
from tailwatch.pipeline.decoding.decoder import SourceKind, decode
from tailwatch.pipeline.decoding.kessel import TYPE_PREFIX, record_timestamp
from tailwatch.pipeline.decoding.records import Record, Report, UnreadableError, excerpt
from tailwatch.pipeline.log.entries import (
    FORMAT,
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
    Unsubscribe,
)
from tailwatch.pipeline.log.revisions import Revision

BATCH_BYTES = 4 * 1024 * 1024
"""A batch is full once its resources have this size. A small record can change a large resource."""
ID_HASH_BYTES = 16

_KESSEL_HASHER, _SESSION_HASHER = (
    blake2b(digest_size=ID_HASH_BYTES, person=kind) for kind in (b"", b"session")
)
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

    def sighting(self, id_hash: bytes) -> Sighting | None: ...


class Source(Struct, frozen=True):
    """How the records of one source topic are read."""

    kind: SourceKind = "either"
    workspace: str | None = None
    """The workspace of agent sessions that name none."""


class SequencerSettings(Struct, frozen=True):
    """How long event ids are remembered, and how each source is read."""

    duplicate_age: int = 7 * DAY
    duplicate_count: int = 50_000_000
    sources: Mapping[str | None, Source] = {}
    """By topic."""
    other_sources: Source = Source()
    source_wait: int = DEFAULT_WAIT
    """The longest that the clock waits for a busy source that has stopped."""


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


def id_hash(event_id: str, session_id: str | None = None) -> bytes:
    """Hash an event id. Kessel's events share one scope of ids, and each agent session has its own."""
    if session_id is None:
        hasher = _KESSEL_HASHER.copy()
    else:
        hasher = _SESSION_HASHER.copy()
        hasher.update(text_key(session_id))
    hasher.update(event_id.encode())
    return hasher.digest()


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
            id_hash(each.id, each.session.session_id if each.session else None),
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
        self._settings, self.source_wait = settings, settings.source_wait
        self.wall = wall
        self.global_seq, self.clock, self._events = head.global_seq, head.clock, head.events
        self._offsets = {topic: dict(offsets) for topic, offsets in head.offsets.items()}
        self.topics = dict(head.topics)
        self.activity, self.waits_until = dict(head.activity), head.waits_until
        self._entries: list[Entry] = []
        self._resources: dict[bytes, tuple[Resource | None, bytes]] = {}
        self._sightings: dict[bytes, Sighting] = {}
        self._bytes = 0

    def add(self, records: Sequence[Record], clock_limit: int | None = None) -> int:
        """Add records until the batch is full, and return how many were taken.

        A `clock_limit` marks them as a backlog, whose timestamps only say when the connector sent them. The
        clock then follows the events' own times, and stops at the limit.
        """
        counts, sources, other = self.counts, self._settings.sources, self._settings.other_sources
        for taken, record in enumerate(records):
            if self._bytes >= BATCH_BYTES:
                return taken
            counts.records += 1
            source = sources.get(record.topic, other)
            try:
                report = decode(record, source.kind)
                if report is not None and report.session is not None:
                    self.check_workspace(report)
            except UnreadableError as error:
                counts.rejected += 1
                self.rejects.append(Reject(record, str(error)))
                continue
            if report is None:
                counts.skipped += 1
            elif self._accept(report, record, source, clock_limit):
                counts.events += 1
            else:
                counts.duplicates += 1
        return len(records)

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
        return id_hash(report.event_id, report.session.session_id if report.session else None)

    def check_workspace(self, report: Report) -> None:
        """Raise UnreadableError if the event would move an agent session to another workspace."""
        session, named = report.session, report.resource.workspace_id
        if session is None or named is None:
            return
        key = report.resource.key()
        known, _ = self._resources.get(key) or self._inventory.resource(key)
        if known is None or known.workspace_is_default or known.workspace_id in (None, named):
            return
        # Sessions could move under format 1, and the repeat of an event from before a move is a duplicate.
        seen = self._inventory.sighting(id_hash(report.event_id, session.session_id))
        if not (seen and self.remembers(seen) and seen.place == place_key(named, known.type)):
            raise UnreadableError(
                f"the session {excerpt(session.session_id)} belongs to the workspace "
                f"{excerpt(known.workspace_id or '')}, but this event names {excerpt(named)}; "
                "a session cannot move, so give this one another sessionId"
            )

    def seed(self, resource: Resource) -> bool:
        """Add a resource from an export, and return True, unless this batch already has it.

        The caller has checked that the stored log does not know it.
        """
        if self.has_changed(resource.key()):
            return False
        resource = resource.dated(self.clock or self.wall)
        self.mend(None, resource, resource.updated_at or self.clock)
        return True

    def has_changed(self, key: bytes) -> bool:
        """Whether this batch already has an event of the resource."""
        return key in self._resources

    def mend(self, previous: Resource | None, state: Resource | None, time: int) -> None:
        """Add, replace or delete a resource on an export's word. Views see that; `from events` does not."""
        resource = state or previous
        assert resource is not None
        operation: Operation = "deleted" if state is None else "updated" if previous else "created"
        key, after, before = resource.key(), _encode(resource), _encode(previous) if previous else b""
        event = Event(
            self._next_global_seq(), self.clock, "", None, operation, time, resource, previous, seeded=True
        )
        self._events += 1
        self._bytes += len(before) + len(after)
        self._resources[key] = (resource, after) if state else (None, b"")
        self._entries.append(event)
        place = place_key(resource.workspace_id, resource.type)
        self.accepted.append(Accepted(event, key, id_hash(""), place, after, before))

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
        if existing and existing.paused_until:
            definition = replace(definition, paused_until=existing.paused_until)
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
            self._entries.append(Subscribe(self._next_global_seq(), self.clock, definition))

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

    def _accept(self, report: Report, record: Record, source: Source, clock_limit: int | None) -> bool:
        resource = report.resource
        identity = self.identify(report, record)
        seen = self._sightings.get(identity) or self._inventory.sighting(identity)
        if seen is not None and self.remembers(seen):
            return False

        time, latest = record_timestamp(record), self.wall if clock_limit is None else clock_limit
        if time is None or (clock_limit is not None and report.time < time):
            time = report.time
        if self.clock < time <= latest:
            self.clock = time
        elif time > latest and believable(time, latest):
            self.clock = max(self.clock, latest)
        self.global_seq += 1
        self._events += 1

        key, operation = resource.key(), report.operation
        previous, before = self._resources.get(key) or self._inventory.resource(key)
        resource.seen_at = report.time if report.time < self.clock else self.clock
        if operation == "deleted":
            resource = previous or resource
        elif previous is not None:
            if previous.workspace_is_default and resource.workspace_id is None:
                resource.workspace_is_default = True
            _keep_unreported(resource, previous)
            if report.clears_workspace:
                resource.workspace_id = None
        elif resource.is_session:
            operation = "created"
            if resource.workspace_id is None and source.workspace:
                resource.workspace_id, resource.workspace_is_default = source.workspace, True
        after, place = _encode(resource), place_key(resource.workspace_id, resource.type)
        self._sightings[identity] = Sighting(self.global_seq, self.clock, self._events, place)
        self._bytes += len(before) + len(after) + (len(record.value or b"") if report.session else 0)
        self._resources[key] = (None, b"") if operation == "deleted" else (resource, after)

        event_type = report.type or (resource.type and f"{TYPE_PREFIX}{resource.type}.{operation}")
        event = Event(
            self.global_seq,
            self.clock,
            report.event_id,
            event_type,
            operation,
            report.time,
            resource,
            previous,
            report.session,
        )
        self._entries.append(event)
        self.accepted.append(Accepted(event, key, identity, place, after, before))
        return True

    def remembers(self, seen: Sighting) -> bool:
        """Whether an id still counts as seen. This does not depend on when old ids are deleted from disk."""
        settings = self._settings
        return (
            self.clock - seen.stamp <= settings.duplicate_age
            and self._events - seen.ordinal < settings.duplicate_count
        )


def _keep_unreported(resource: Resource, previous: Resource) -> None:
    """Fill in what a record did not report. It is written out because it runs for every event."""
    if resource.type is None:
        resource.type = previous.type
    if resource.workspace_id is None:
        resource.workspace_id = previous.workspace_id
    if resource.org_id is None:
        resource.org_id = previous.org_id
    if resource.created_at is None:
        resource.created_at = previous.created_at
    if resource.updated_at is None:
        resource.updated_at = previous.updated_at
    if resource.reporter is None:
        resource.reporter = previous.reporter
    if resource.labels is None:
        resource.labels = previous.labels
    if resource.data is None:
        resource.data = previous.data
