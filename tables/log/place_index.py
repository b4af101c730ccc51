"""Indexes of events, which a reader can search without touching the events that are hidden from it.

An index key is: subject, place, global_seq. A subject is a resource's key, or the hash of an event id. A
separate directory says in which places a subject has events. It is ordered by workspace, so looking up a
reader's places touches nothing of other workspaces. Its keys are:

    OF_NAMES, workspace, hash, type
    OF_RESOURCES, workspace, key, type
    _OF_TYPES, workspace, type, key        the resources again, for a reader who is granted only some types

A resource is listed where it lives, and wherever it has been since the oldest retained event.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from heapq import merge

from tailwatch.pipeline.access.places import PLACE_BYTES, WORKSPACE_BYTES
from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.tables.storage.database import Table

SUFFIX_BYTES = PLACE_BYTES + 8
"""What follows the subject in a key of an index."""
CREATION = b"c"
"""The value in an index for an event whose resource did not exist before. Other values are empty."""
OF_NAMES, OF_RESOURCES, _OF_TYPES = b"n", b"r", b"t"


def directory_key(kind: bytes, subject: bytes, place: bytes) -> bytes:
    return kind + place[:WORKSPACE_BYTES] + subject + place[WORKSPACE_BYTES:]


def listing(key: bytes, place: bytes, value: bytes | None = b"") -> list[tuple[bytes, bytes | None]]:
    """The writes that list a resource in a place or, if `value` is None, remove it from there."""
    return [(directory_key(OF_RESOURCES, key, place), value), (_OF_TYPES + place + key, value)]


def list_of(place: bytes) -> tuple[bytes, int]:
    """The key prefix of a place's or workspace's resources, and the length of the keys' suffix."""
    if len(place) == PLACE_BYTES:
        return _OF_TYPES + place, 0
    return OF_RESOURCES + place, PLACE_BYTES - WORKSPACE_BYTES


class PlaceIndex:
    """One index, with its kind of keys in the directory."""

    def __init__(self, tables_after: Callable[[int], list[Table]], directory: Table, kind: bytes) -> None:
        """`tables_after` gives the tables that may have keys of events after a position."""
        self._tables_after, self._directory, self._kind = tables_after, directory, kind

    def newest_first(self, subject: bytes, places: Collection[bytes], first: int, last: int) -> Iterator[int]:
        """Yield the global_seqs of a subject's events in these places, from `last` back to `first`."""
        listed = None if b"" in places else [subject + place for place in self._places_among(subject, places)]
        scans = (
            table.scan(prefix + int_key(first), prefix + int_key(last + 1), True)
            for table in self._tables_after(first - 1)
            for prefix in (_prefixes_in(table, subject) if listed is None else listed)
        )
        return merge(*((int_from_key(key[-8:]) for key, _ in scan) for scan in scans), reverse=True)

    def has_any_after(self, subject: bytes, place: bytes, global_seq: int) -> bool:
        bounds = subject + place + int_key(global_seq + 1), prefix_end(subject + place)
        return any(any(table.scan(*bounds)) for table in self._tables_after(global_seq))

    def _places_among(self, subject: bytes, places: Iterable[bytes]) -> Iterator[bytes]:
        key_before = self._directory.seeker()
        for place in places:
            prefix = directory_key(self._kind, subject, place)
            if len(place) == PLACE_BYTES:
                if self._directory.get(prefix) is not None:
                    yield place
                continue
            stop = prefix_end(prefix)
            while (key := key_before(stop)) and key.startswith(prefix):
                yield place + key[len(prefix) :]
                stop = key


def _prefixes_in(table: Table, subject: bytes) -> Iterator[bytes]:
    """Yield the subject together with each place in which it has keys."""
    key_before, stop = table.seeker(), prefix_end(subject)
    while (key := key_before(stop)) and key.startswith(subject):
        yield (stop := key[:-8])
