"""Retention at work: in the timed half of a run, entries and event ids expire as fast as events arrive.

The records are from 2025, and a backlog is read in seconds, so no limit by age could do that. A worker is
given limits by size instead, which it reaches shortly before the timed half begins.
"""

from typing import NamedTuple

from tests.benchmarks.checking import BenchmarkError

_KEPT_SHARE = 0.38
_FEWEST_KEPT = 2000
"""Far more than lie between a record and its redelivery, which must still be dropped."""
_ENTRY_BYTES = 150
"""What an event of the input takes in the log. If that changes much, `check_expiry` fails."""
_LEAST_SHARE, _MOST_SHARE = 0.95, 1.3
_SLACK = 15_000
"""Whole batches expire, a few times a second, so a count can be off by this much."""


def settings_for(records):
    """The lines of `[retention]` for a run over so many records."""
    kept = max(_FEWEST_KEPT, round(_KEPT_SHARE * records))
    return f"log_bytes = {kept * _ENTRY_BYTES}\nduplicate_ids = {kept}"


class Progress(NamedTuple):
    """Up to which entry of the log a worker has got."""

    appended: int
    trimmed: int
    swept: int
    """For the event ids."""

    @classmethod
    def of(cls, report):
        return cls(report["logSeq"], report["logFloor"], report["idsFloor"])


def check_expiry(what, before, after):
    """Returns how many entries, and how many ids, expired for each entry that arrived."""
    arrived, *expired = (end - start for start, end in zip(before, after, strict=True))
    for name, count in zip(("log entries", "event ids"), expired, strict=True):
        if not _LEAST_SHARE * arrived - _SLACK <= count <= _MOST_SHARE * arrived + _SLACK:
            raise BenchmarkError(f"in the timed half of {what}, {count:,} {name} expired as {arrived:,} came")
    return tuple(count / max(arrived, 1) for count in expired)


def describe(shares):
    return " and ".join(f"{share:.0%}" for share in shares) or "-"
