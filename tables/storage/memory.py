"""The process's memory budget, and each cache's share of it."""

from typing import NamedTuple

MIB = 1024 * 1024
DECODED_WEIGHT = 5
"""How many times its stored size a value takes as Python objects, roughly."""
_ROW_OVERHEAD = 400

_FIXED = 192 * MIB
"""The memory for the interpreter, its libraries, the batches in flight and `_LEAST_FOR_REQUESTS`."""
_LEAST_FOR_REQUESTS = 32 * MIB
_LEAST_SHARED = 48 * MIB
_LEAST_FOR_A_SHARD = 3 * MIB
_SHARED_TABLES, _TABLES_OF_A_SHARD = 7, 3


def weight_of_rows(count: int, json_bytes: int) -> int:
    """Estimate the memory that rows or deliveries take as Python objects."""
    return _ROW_OVERHEAD * count + DECODED_WEIGHT * json_bytes


class Budget(NamedTuple):
    """Divides the process's memory, in bytes. Each use gets a percentage of what `_FIXED` leaves."""

    total: int
    shards: int

    @property
    def least(self) -> int:
        return _FIXED + _LEAST_SHARED + self.shards * _LEAST_FOR_A_SHARD

    @property
    def block_cache(self) -> int:
        return self._share(12)

    @property
    def resource_cache(self) -> int:
        return self._share(13)

    @property
    def memtables(self) -> int:
        return self._share(20)

    @property
    def memtable(self) -> int:
        """The size of one memtable. All must fit at once, because RocksDB never flushes an idle database."""
        return min(64 * MIB, self.memtables // (_SHARED_TABLES + _TABLES_OF_A_SHARD * self.shards))

    @property
    def batch_cache(self) -> int:
        """The size of each of the replica's two batch caches, in bytes of JSON."""
        return self._share(10) // 2 // DECODED_WEIGHT

    @property
    def shard_state(self) -> int:
        return self._share(16) // self.shards

    @property
    def requests(self) -> int:
        """For all streams, one-off queries and other requests: connections, queries, state and answers."""
        return _LEAST_FOR_REQUESTS + self._share(12)

    @property
    def fetch(self) -> int:
        """The size of one fetch from Kafka. Several consumers each hold one, and its decoded records."""
        return min(16 * MIB, self._share(10) // 5)

    @property
    def allocator(self) -> int:
        """How much freed memory the allocator may keep before returning it to the kernel."""
        return self._share(7)

    def _share(self, percent: int) -> int:
        return (self.total - _FIXED) * percent // 100


_budget = Budget(512 * MIB, 1)
"""The default, for commands that have no configuration."""


def budget() -> Budget:
    return _budget


def set_budget(new: Budget) -> None:
    """Set the budget for the databases and caches that are opened from now on."""
    global _budget
    _budget = new
