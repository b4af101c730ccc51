"""Decide which shard each key of the shards' state belongs on.

A subscription's home follows from its key. Most stored keys name only an incarnation or a lineage, so `Homes`
first surveys what ties those to subscriptions: definitions, runs, messages and cursors. That covers deleted
subscriptions too. What nothing ties to a subscription goes to shard 0, where it stays together until it ends.

The first byte of a key says which kind it is. Each kind needs a rule here, and an unknown kind is an error.
The ledger's sections share one rule, so a new section needs none.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

import msgspec

from tailwatch.agents.host.restored import ANNOUNCED
from tailwatch.agents.host.supervisor import SUPERVISOR_KEYS, suspect_in
from tailwatch.pipeline.basics.ordering import prefix_end
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.shards.member import DEFINITIONS, Progress, progress_key
from tailwatch.pipeline.shards.shard import LEFTOVERS, POSITION, shard_of
from tailwatch.tables.shards.delivery_log import ACCOUNT_KEYS, INCARNATION_IN
from tailwatch.tables.shards.layout import LAYOUT_KEYS
from tailwatch.tables.shards.shard_store import NOTES, OWED, Owed, ShardStore
from tailwatch.tables.shards.sink_ledger import Section, messages_in
from tailwatch.tables.shards.stored_grants import GRANT_KEYS
from tailwatch.tables.state.state_codec import decode_state
from tailwatch.tables.storage.changelog import SPLIT_NOTES
from tailwatch.tables.storage.formats import StorageError

Home = int | Literal["all", "here", "nowhere"]
"""The shard that a key belongs on, or else:

all      every shard needs it, and the greatest value counts
here     it describes the store that it is in, and is kept right by other means
nowhere  it concerned only the old shard as a whole
"""
Rule = Callable[[bytes, bytes], Home]

_OPERATORS = b"o"
_INCARNATION = re.compile(rb"[^-./]*")
"""What follows it in an operator's key or in the key of its progress is one of these three signs."""


class Homes:
    """The homes of the keys in these stores, if there are `shards` shards. Call `survey` first."""

    def __init__(self, stores: Sequence[ShardStore], shards: int) -> None:
        self._stores, self._shards = stores, shards
        self._homes: dict[bytes, int] = {}
        """By incarnation or lineage."""
        sections = (each for each in vars(stores[0].ledger).values() if isinstance(each, Section))
        kinds: list[tuple[Sequence[bytes], Rule]] = [
            ([DEFINITIONS], lambda key, _: shard_of(key[1:].decode(), shards)),
            ([_OPERATORS], lambda key, _: self._of_operator(key, 1)),
            ([LEFTOVERS], lambda key, _: self._of_operator(key, 2)),
            ([OWED], lambda _, value: self._of(msgspec.json.decode(value, type=Owed).lane.lineage.encode())),
            ([each._prefix for each in sections], self._of_lane),
            *(([kind], partial(self._of_part, part)) for kind, part in INCARNATION_IN.items()),
            ([SUPERVISOR_KEYS], self._of_suspect),
            ([POSITION, NOTES, ANNOUNCED, *GRANT_KEYS], lambda *_: "all"),
            ([ACCOUNT_KEYS, LAYOUT_KEYS, SPLIT_NOTES], lambda *_: "here"),
        ]
        self.rules = {prefix[0]: rule for prefixes, rule in kinds for prefix in prefixes}

    def of(self, key: bytes, value: bytes) -> Home:
        if (rule := self.rules.get(key[0])) is None:
            raise StorageError(f"cannot change `shards`: a shard has a key of the unknown kind {key[:1]!r}")
        return rule(key, value)

    def survey(self) -> Iterator[None]:
        """It reads all stores as one, so the outcome is the same after some keys have moved."""
        for store in self._stores:
            for subscription, *names in _named_in(store, self._stores):
                if subscription:
                    home = shard_of(subscription, self._shards)
                    self._homes.update((name.encode(), home) for name in names)
                yield
        for store in self._stores:
            for lineage, incarnation in _incarnations_in(store):
                self._homes.setdefault(incarnation.encode(), self._of(lineage.encode()))
                yield

    def _of(self, name: bytes) -> int:
        return self._homes.get(name, 0)

    def _of_part(self, part: slice, key: bytes, _: bytes) -> Home:
        return self._of(key[part])

    def _of_operator(self, key: bytes, start: int) -> Home:
        found = _INCARNATION.match(key, start)
        assert found
        return self._of(found[0])

    def _of_lane(self, key: bytes, _: bytes) -> Home:
        """A record without a lineage is the backoff of a whole sink, which each new shard finds out anew."""
        lineage = key.split(b"\0", 2)[1]
        return self._of(lineage) if lineage else "nowhere"

    def _of_suspect(self, key: bytes, value: bytes) -> Home:
        incarnation = suspect_in(key, decode_state(value))
        return self._of(incarnation.encode()) if incarnation else "nowhere"


def _named_in(store: ShardStore, all_stores: Sequence[ShardStore]) -> Iterator[tuple[str, ...]]:
    """Yield subscriptions' keys, each with some incarnations and lineages that belong to it."""
    for _, stored in store.state_table.scan(DEFINITIONS, prefix_end(DEFINITIONS)):
        definition = msgspec.json.decode(decode_state(stored), type=Definition)
        yield definition.key, definition.incarnation, definition.lineage
        # After a crash, its progress may be on another shard than its definition.
        found = (each.state_table.get(progress_key(definition)) for each in (store, *all_stores))
        if legacy := msgspec.convert(decode_state(next(filter(None, found))), Progress).legacy:
            yield definition.key, legacy.definition.incarnation
    for run in store.deliveries.sample_runs():
        yield run.key, run.incarnation, run.first_incarnation or run.incarnation
    ledger = store.ledger
    for section in ledger.with_messages:
        for lane in section.all_lanes():
            yield messages_in(section.page(lane, 1)[0][1])[0].key, lane.lineage
    for lane in ledger.requests.all_lanes():
        yield from ((subscription, lane.lineage) for _, subscription in ledger.requests.items(lane))
    for lane in ledger.reconciliations.all_lanes():
        yield from ((work.key, lane.lineage) for _, work in ledger.reconciliations.items(lane))


def _incarnations_in(store: ShardStore) -> Iterator[tuple[str, str]]:
    """Yield lineages, each with an incarnation of it that may have ended and have no runs left."""
    for of_sink in store.owed.values():
        yield from ((owed.lane.lineage, owed.incarnation) for owed in of_sink.values())
    for lane in store.ledger.edits.all_lanes():
        yield from ((lane.lineage, ended.incarnation) for _, ended in store.ledger.edits.items(lane))
