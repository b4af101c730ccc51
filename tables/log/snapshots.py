"""Read the resources that were live at a position of the log, a page at a time.

A reader who sees everything scans the table of resources. Any other merges the directory's lists for its
places, so hidden resources cost it nothing. If a resource has changed since the position, its state is the
`previous` of the first event after the position.
"""

from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heapreplace

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.pipeline.log.entries import Event, Resource
from tailwatch.tables.log.batch_cache import EntryReader
from tailwatch.tables.log.inventory import RESOURCES, decode_resource, where_stored
from tailwatch.tables.log.packing import STEP_WORK, decoding_work
from tailwatch.tables.log.place_index import CREATION, SUFFIX_BYTES, list_of
from tailwatch.tables.storage.database import Table

Frontier = list[tuple[bytes, bool, bytes]]
"""The heap of a merge, with an item for each place that may have more resources.

An item has a key, whether that is the place's next key or only a lower bound for it, and the place.
"""
_Walk = tuple[frozenset[bytes], int, bytes]
"""The places, the position, and the start of the next page."""

_LOOKUP_WORK = 5
_PAGE_BYTES = 512 * 1024
_FRONTIER_ITEMS = 50_000
_MOST_WALKS = 1000


class _History:
    """Searches one table of the index of events by resource. Searches only move forward."""

    def __init__(self, table: Table) -> None:
        self._item_from = table.finder()
        self._found: tuple[bytes, bytes] | None = (b"", b"")
        self.work = 0

    def search(self, start: bytes) -> tuple[bytes, bytes] | None:
        if self._found and self._found[0] <= start:
            self._found = self._item_from(start)
            self.work += _LOOKUP_WORK
        return self._found

    def first_event_after(self, key: bytes, position: int) -> tuple[int, bool] | None:
        """Find the resource's first event after the position, and whether that created it.

        This takes one or two seeks for each place that the resource has been in, however long its history.
        """
        after, later = int_key(position + 1), []
        found = self.search(key)
        while found and found[0].startswith(key):
            place, global_seq = found[0][:-8], found[0][-8:]
            if global_seq >= after:
                later.append((int_from_key(global_seq), found[1] == CREATION))
            found = self.search(prefix_end(place) if global_seq >= after else place + after)
        return min(later, default=None)


class Page:
    """Collects resources in key order, and counts the work."""

    def __init__(self, history: Sequence[Table], entries: EntryReader, position: int, grants: Grants) -> None:
        """`history` has the tables that index the events after the position by resource, the newer first."""
        self.resources: list[Resource] = []
        self.position, self.grants = position, grants
        self.work = self.keys = 0
        self._entries, self._bytes = entries, 0
        self._histories = [_History(table) for table in reversed(history)]

    def is_full(self, most_keys: int) -> bool:
        work = self.work + self._entries.work
        for history in self._histories:
            work += history.work
        return self.keys >= most_keys or work >= STEP_WORK or self._bytes >= _PAGE_BYTES

    def changed_from(self, start: bytes) -> bytes | None:
        """The first key from `start` on that has indexed events. It is always None at the head."""
        found = (history.search(start) for history in self._histories)
        return min((item[0][:-SUFFIX_BYTES] for item in found if item), default=None)

    def add(self, key: bytes, read_row: Callable[[bytes], bytes | None]) -> None:
        self.keys += 1
        self.work += 1 if self.grants.everything else _LOOKUP_WORK
        if self._histories and (later := self._first_later_event(key)):
            global_seq, is_creation = later
            event = None if is_creation else self._entries.entry(global_seq)
            previous = event.previous if type(event) is Event else None
            if previous and self.grants.allow(previous.workspace_id, previous.type):
                self.resources.append(previous)
                self._bytes += self._entries.last_size // 2
        elif stored := read_row(RESOURCES + key):
            self.work += decoding_work(len(stored))
            if self.grants.everything or self.grants.allow(*where_stored(stored)):
                self.resources.append(decode_resource(stored))
                self._bytes += len(stored)

    def _first_later_event(self, key: bytes) -> tuple[int, bool] | None:
        for history in self._histories:
            if found := history.first_event_after(key, self.position):
                return found
        return None


class Snapshots:
    """Fills pages, and remembers where each merge of places stopped."""

    def __init__(self, state: Table, directory: Table) -> None:
        self._state, self._directory = state, directory
        self._frontiers: dict[_Walk, Frontier] = {}
        """Saved between pages, so that the next page need not look up thousands of places again."""
        self._items = 0
        self._stalled: dict[tuple[frozenset[bytes], bytes], None] = {}
        """The places and the start of each walk whose last page was spent on looking up places."""

    def fill(self, page: Page, start: bytes, most_keys: int) -> bytes | None:
        """Fill a page, and return the start of the next, or None after the last."""
        if page.grants.everything:
            return self._fill_from_table(page, start, most_keys)
        return self._fill_from_places(page, start, most_keys)

    def _fill_from_table(self, page: Page, start: bytes, most_keys: int) -> bytes | None:
        for key, rows in self._all_keys(page, start):
            if page.keys and page.is_full(most_keys):
                return key
            page.add(key, rows.get)
        return None

    def _all_keys(self, page: Page, start: bytes) -> Iterator[tuple[bytes, dict[bytes, bytes]]]:
        """Yield the keys of the live resources, with their rows, and of those that may have been deleted."""
        changed = page.changed_from(start)
        if changed and changed < start:  # the start is that key, with something after it
            changed = page.changed_from(prefix_end(changed))
        for row_key, row in self._state.scan(RESOURCES + start, prefix_end(RESOURCES)):
            key = row_key[len(RESOURCES) :]
            while changed and changed < key:
                yield changed, {}
                changed = page.changed_from(prefix_end(changed))
            yield key, {row_key: row}
            if changed == key:
                changed = page.changed_from(prefix_end(key))
        while changed:
            yield changed, {}
            changed = page.changed_from(prefix_end(changed))

    def _fill_from_places(self, page: Page, start: bytes, most_keys: int) -> bytes | None:
        places, listed_from = page.grants.places, self._directory.finder()
        walk = places, page.position, start
        frontier = self._frontiers.pop(walk, None)
        # If a stalled walk has lost its frontier, to eviction or to a new position, it could start again for
        # ever. So this time, looking up its places does not count as work.
        is_free = frontier is None and (places, start) in self._stalled
        self._stalled.pop((places, start), None)
        self._items -= len(frontier or ())
        frontier = frontier or [(start, False, place) for place in sorted(places)]
        last = None
        while frontier:
            key, is_found, place = frontier[0]
            if page.is_full(most_keys) and key != last:
                following = max(key, start, b"\0")  # never empty, and no key is before b"\0"
                self._keep((places, page.position, following), frontier, is_stalled=not page.keys)
                return following
            if is_found and key != last and key >= start:  # one that has moved is listed in several places
                page.add(last := key, self._state.get)
            prefix, suffix_bytes = list_of(place)
            found = listed_from(prefix + (prefix_end(key) if is_found else key))
            page.work += _LOOKUP_WORK if page.keys or not is_free else 0
            if found and (listed := found[0]).startswith(prefix):
                heapreplace(frontier, (listed[len(prefix) : len(listed) - suffix_bytes], True, place))
            else:
                heappop(frontier)
        return None

    def _keep(self, walk: _Walk, frontier: Frontier, is_stalled: bool) -> None:
        self._items += len(frontier) - len(self._frontiers.pop(walk, ()))
        while self._frontiers and (self._items > _FRONTIER_ITEMS or len(self._frontiers) > _MOST_WALKS):
            self._items -= len(self._frontiers.pop(next(iter(self._frontiers))))
        self._frontiers[walk] = frontier
        if is_stalled:
            self._stalled[walk[0], walk[2]] = None
            if len(self._stalled) > _MOST_WALKS:
                del self._stalled[next(iter(self._stalled))]
