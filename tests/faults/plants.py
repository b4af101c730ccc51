"""Bugs that the launcher plants in the product, to show that the checker finds each kind."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from tailwatch.agents.sinks.kinds.kafka import KafkaSink
from tailwatch.agents.worker.transactions import Transactions
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.sequencing.sequencer import Draft
from tailwatch.tables.log.batches import Append, decode_batch
from tailwatch.tables.log.inventory import InventoryTables
from tailwatch.tables.state.cached_state import CachedState
from tailwatch.tables.storage.frames import Joiner, frames


class Plant(NamedTuple):
    apply: Callable[[], None]
    breaks: str
    """The rule of the checker's that must report it."""
    needs_a_crash: bool = False


def _alter_log_writes(alter):
    commit, numbers, earlier = Transactions.commit, count(1), []

    async def altered(self, messages):
        messages = dict(messages)
        for target in [target for target in messages if target[0].endswith(".log")]:
            written = messages[target]
            if next(numbers) % 5 == 0:
                messages[target] = alter(earlier, written)
            earlier[:] = written
        return {topic: 0 for topic, _ in messages} | await commit(self, messages)

    Transactions.commit = altered


def _with_a_rival(_, written):
    """As if an old owner had not been fenced off."""
    ((key, frame, headers),) = written
    rival = replace(batch := decode_batch(Joiner("log").add(frame)), entries=batch.entries[:-1], written_at=0)
    return [*written, *((key, each, headers) for each in frames(Append.of(rival).packed))]


def _alter_records(alter):
    add = Draft.add

    def altered(self, records):
        add(self, alter(list(records)))
        return len(records)

    Draft.add = altered


def _forget_event_ids():
    InventoryTables.sighting = lambda *_: None
    InventoryTables.sightings = lambda *_: {}


def _checkpoint_no_state():
    drain = CachedState.drain
    CachedState.drain = lambda self: [each for each in drain(self) if b"." not in each[0][:26]]


def _send_again_with_other_rows():
    send = KafkaSink.send

    async def twice(self, outgoing):
        await send(self, outgoing)
        await send(
            self, [replace(each, delivery=bytes(each.delivery).replace(b"at:", b"AT:")) for each in outgoing]
        )

    KafkaSink.send = twice


def _ignore_types_in_grants():
    allow = Grants.allow
    Grants.allow = lambda self, workspace, _: allow(self, workspace, "host")


PLANTS = {
    "a batch is left out of the log": Plant(lambda: _alter_log_writes(lambda *_: []), "log gap"),
    "a batch is written twice": Plant(lambda: _alter_log_writes(lambda old, new: old + new), "log repeat"),
    "a batch's number is used again": Plant(lambda: _alter_log_writes(_with_a_rival), "log fork"),
    "a fetch loses its last record": Plant(lambda: _alter_records(lambda all: all[:-1]), "record lost"),
    "a fetch is read backwards": Plant(lambda: _alter_records(lambda all: all[::-1]), "record order"),
    "event ids are forgotten": Plant(_forget_event_ids, "record twice"),
    "checkpoints leave out the operators' state": Plant(_checkpoint_no_state, "deliveries differ", True),
    "a repeat has other rows": Plant(_send_again_with_other_rows, "two bodies"),
    "grants ignore types": Plant(_ignore_types_in_grants, "leak"),
}
