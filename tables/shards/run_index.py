"""Each principal's stored runs, oldest first."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end

Principal = str | None
Scan = Callable[[bytes, bytes], Iterator[tuple[bytes, bytes]]]


class Entry(NamedTuple):
    """A run, as the index knows it. Entries sort by age."""

    written_at: int
    incarnation: str
    last_seq: int
    size: int
    chain: int
    is_in_state: bool

    @property
    def run_key(self) -> bytes:
        return self.incarnation.encode() + int_key(self.last_seq)


@lru_cache(4096)
def principal_key(principal: Principal) -> bytes:
    """A key of fixed length, so that no principal's key is a prefix of another's."""
    return bytes(16) if principal is None else blake2b(principal.encode(), digest_size=16).digest()


class RunIndex:
    """An index by principal and age. It only returns writes, which the caller applies before reading."""

    def __init__(self, prefix: bytes, scan: Scan, is_in_state: bool) -> None:
        self._prefix, self._scan, self._is_in_state = prefix, scan, is_in_state
        self._starts: dict[Principal, bytes] = {}
        """A lower bound on each principal's keys, which keeps a scan from passing over tombstones."""

    def add(
        self, principal: Principal, written_at: int, run_key: bytes, size: int, chain: int
    ) -> tuple[bytes, bytes]:
        place = int_key(written_at) + run_key
        if place < self._starts.get(principal, b""):
            self._starts[principal] = place
        return self._prefix + principal_key(principal) + place, int_key(size) + int_key(chain)

    def remove(self, principal: Principal, entry: Entry) -> tuple[bytes, None]:
        """Only the principal's oldest may be removed."""
        place = self._starts[principal] = int_key(entry.written_at) + entry.run_key
        return self._prefix + principal_key(principal) + place, None

    def forget(self, principal: Principal) -> None:
        """Drop the bound of a principal that has no runs left."""
        self._starts.pop(principal, None)

    def entries(self, principal: Principal) -> Iterator[Entry]:
        prefix = self._prefix + principal_key(principal)
        for key, value in self._scan(prefix + self._starts.get(principal, b""), prefix_end(prefix)):
            place = key[len(prefix) :]
            yield Entry(
                int_from_key(place[:8]),
                place[8:-8].decode(),
                int_from_key(place[-8:]),
                int_from_key(value[:8]),
                int_from_key(value[8:]),
                self._is_in_state,
            )

    def oldest_time(self, principal: Principal) -> int | None:
        """A lower bound on when the principal's oldest run was written. It seldom needs a read."""
        if start := self._starts.get(principal):
            return int_from_key(start[:8])
        return self.find_oldest(principal)

    def find_oldest(self, principal: Principal) -> int | None:
        first = next(self.entries(principal), None)
        if first is None:
            return None
        self._starts[principal] = int_key(first.written_at) + first.run_key
        return first.written_at
