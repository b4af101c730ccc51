"""Turn a batch of the log into the writes that store it."""

from typing import Any, NamedTuple

from msgspec import Raw

from tailwatch.pipeline.log.entries import Batch, Event
from tailwatch.pipeline.sequencing.sequencer import Accepted, Draft, accepted_in
from tailwatch.tables.log.event_ids import Ids, ids_in
from tailwatch.tables.log.insights import revision_writes
from tailwatch.tables.log.inventory import state_writes
from tailwatch.tables.log.packing import Packed, pack
from tailwatch.tables.storage.database import Writes


class Append(NamedTuple):
    """A batch in the forms in which it is stored."""

    batch: Batch
    packed: bytes
    state: Writes
    """The changes of resources and subscriptions, and last the head."""
    events: list[Accepted]
    ids: Ids
    insights: Writes = ()
    """Only the sequencer has these with the batch. Other workers read them from their own topic."""
    letters: Writes = ()
    """Only the embedded host stores its dead letters with the batch."""
    is_copy: bool = False
    """Whether it was read from Kafka, and not drafted here."""

    @classmethod
    def of(cls, batch: Batch, events: list[Accepted] | None = None) -> "Append":
        """Pass the draft's `events` if there is a draft, so that no resource is encoded a second time."""
        entries: list[Any] = batch.entries
        if events is None:
            events = accepted_in(batch)
        elif len(events) == len(entries):
            entries = _as_stored(events)
        else:
            stored = iter(_as_stored(events))
            entries = [next(stored) if type(entry) is Event else entry for entry in entries]
        return cls._with_writes(batch, pack(batch, entries), events)

    @classmethod
    def drafted(cls, draft: Draft) -> "Append":
        append = cls.of(draft.batch(), draft.accepted)
        return append._replace(insights=revision_writes(draft.revisions, append.batch.head.batch))

    @classmethod
    def unpacked(cls, packed: bytes) -> "Append":
        batch = decode_batch(packed)
        return cls._with_writes(batch, packed, accepted_in(batch))._replace(is_copy=True)

    @classmethod
    def _with_writes(cls, batch: Batch, packed: bytes, events: list[Accepted]) -> "Append":
        return cls(batch, packed, state_writes(batch, events), events, ids_in(batch, events))


def decode_batch(packed: bytes) -> Batch:
    return Packed(packed).batch()


def _as_stored(events: list[Accepted]) -> list[tuple[Any, ...]]:
    """Build tuples that encode exactly as each `Event` would, but reuse the resources' JSON."""
    return [
        (
            "event",
            (event := each.event).global_seq,
            event.stamp,
            event.id,
            event.type,
            event.operation,
            event.time,
            Raw(each.resource),
            Raw(each.previous) if each.previous else None,
            event.session,
            event.seeded,
        )
        for each in events
    ]
