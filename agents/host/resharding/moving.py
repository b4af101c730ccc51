"""Move all that level shards hold to where it belongs under another number of shards.

`pages` works out the writes, and the host makes each page durable before it asks for the next:

1. Each key of the state goes to its home (`homes.py`), and is deleted where it was.
2. Each run in a delivery log is copied into its home's state. Kafka cannot delete single runs from the
   deliveries topic, so they must not be copied within that. The host then abandons the old logs as a whole.
3. Each principal's bytes of deliveries are counted again.

Every step can be repeated, so after a crash the move starts from the top and finds less to do.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from tailwatch.agents.host.resharding.homes import Homes
from tailwatch.pipeline.shards.shard import shard_of
from tailwatch.tables.shards.shard_store import FORGOTTEN, ShardStore

_PAGE_STEPS, _PAGE_BYTES = 10_000, 4 * 1024 * 1024

Page = dict[int, list[tuple[bytes, bytes | None]]]
"""Writes to the state, by shard. A host without transactions must do all puts before any deletion."""


def pages(stores: Sequence[ShardStore], old: int, new: int) -> Iterator[Page]:
    """`stores` are those of the old shards and the new. A page may be empty, so that the host can pause."""
    yield from _Mover(stores, old, new).pages()


class _Mover:
    """Each step is a generator that fills the page, and yields the number of bytes that it has handled."""

    def __init__(self, stores: Sequence[ShardStore], old: int, new: int) -> None:
        self._stores, self._old, self._new = stores, old, new
        self._page: Page = defaultdict(list)

    def pages(self) -> Iterator[Page]:
        stores = self._stores
        self._reload()
        homes = Homes(stores, self._new)
        yield from self._paged(homes.survey())
        # A shard that has yet to remove some forgotten text passes that task on to all.
        swept = min(store.state_table.get(FORGOTTEN) or b"" for store in stores[: self._old])
        yield {number: [(FORGOTTEN, swept or None)] for number in range(self._new)}
        for number in range(len(stores)):
            yield from self._paged(self._move_state(number, homes))
        self._reload()
        yield from self._paged(chain.from_iterable(map(self._move_log, stores)))
        yield from self._paged(chain.from_iterable(store.deliveries.recount() for store in stores))

    def _move_state(self, number: int, homes: Homes) -> Iterator[int]:
        for key, value in self._stores[number].state_table.scan(b""):
            home = "here" if key == FORGOTTEN else homes.of(key, value)
            if home == "all":
                for other in range(self._new):
                    if (self._stores[other].state_table.get(key) or b"") < value:
                        self._page[other].append((key, value))
                        yield len(value)
                if number >= self._new:
                    self._page[number].append((key, None))
            elif home not in (number, "here"):
                if isinstance(home, int):
                    self._page[home].append((key, value))
                self._page[number].append((key, None))
            yield len(value)

    def _move_log(self, store: ShardStore) -> Iterator[int]:
        for run, packed in store.deliveries.logged():
            self._stores[shard_of(run.key, self._new)].deliveries.adopt(run, packed)
            yield len(packed)

    def _paged(self, steps: Iterable[int | None]) -> Iterator[Page]:
        count = size = 0
        for handled in steps:
            count, size = count + 1, size + (handled or 0)
            if count >= _PAGE_STEPS or size >= _PAGE_BYTES:
                yield from self._take_page()
                count = size = 0
        yield from self._take_page()

    def _take_page(self) -> Iterator[Page]:
        page, self._page = self._page, defaultdict(list)
        for number, store in enumerate(self._stores):
            if store.ledger.has_changes:
                page[number] += store.ledger.drain()
        yield page
        for store in self._stores:
            store.ledger.note_written()

    def _reload(self) -> None:
        for store in self._stores:
            store.reload()
