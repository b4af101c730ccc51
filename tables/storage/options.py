"""RocksDB's options, which follow from the memory budget and from how each table is used."""

from functools import cache
from typing import Literal, NamedTuple

import rocksdict

from tailwatch.tables.storage.memory import MIB, Budget, budget

Durability = Literal["scratch", "process", "machine"]
"""Which crash a write must survive. A worker needs only `process`, because Kafka has its data."""


class Usage(NamedTuple):
    """How a table is used. This changes what it costs, and never what it holds."""

    has_lookups: bool = True
    """Whether it is often asked for keys that it lacks. Only then do Bloom filters pay."""
    compresses: bool = True
    only_grows: bool = False
    """Whether no key is overwritten or deleted by itself. Universal compaction then rewrites much less."""


@cache
def _shared_memory(within: Budget) -> tuple[rocksdict.Cache, rocksdict.WriteBufferManager]:
    """The block cache and memtable budget, which all databases of the process share."""
    return rocksdict.Cache(within.block_cache), rocksdict.WriteBufferManager(within.memtables, False)


def table_options(durability: Durability, usage: Usage) -> rocksdict.Options:
    block_cache, memtables = _shared_memory(budget())
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_block_cache(block_cache)
    # Keep indexes and filters in the block cache, or they would grow with the data outside any limit. They
    # are partitioned, so that a cache miss reads little.
    blocks.set_cache_index_and_filter_blocks(True)
    blocks.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
    blocks.set_partition_filters(True)
    blocks.set_pin_top_level_index_and_filter(True)
    blocks.set_pin_l0_filter_and_index_blocks_in_cache(True)
    if usage.has_lookups:
        blocks.set_bloom_filter(10, False)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.create_missing_column_families(True)
    options.set_block_based_table_factory(blocks)
    compression = rocksdict.DBCompressionType
    options.set_compression_type(compression.lz4() if usage.compresses else compression.none())
    if usage.only_grows:
        options.set_compaction_style(rocksdict.DBCompactionStyle.universal())
    options.set_allow_concurrent_memtable_write(False)  # there is one writer
    # The budget keeps memtables small, and merging them four at a time rewrites each table too often.
    options.set_level_zero_file_num_compaction_trigger(8)
    # A seek passes over deleted keys one by one, so a file with a long run of them is compacted soon.
    options.add_compact_on_deletion_collector_factory(16_384, 16_000, 0)
    options.set_write_buffer_size(budget().memtable)
    options.set_write_buffer_manager(memtables)
    options.set_max_total_wal_size(min(128 * MIB, 4 * budget().memtable))
    options.set_max_manifest_file_size(MIB)
    options.set_max_log_file_size(MIB)
    if usage.has_lookups:
        options.set_memtable_prefix_bloom_ratio(0.02)
        options.set_memtable_whole_key_filtering(True)
    options.set_keep_log_file_num(2)
    options.set_max_open_files(256)
    if durability == "machine":
        # By default RocksDB stops reading its log at a damaged record, and drops the rest without a word.
        options.set_wal_recovery_mode(rocksdict.DBRecoveryMode.tolerate_corrupted_tail_records())
    return options
