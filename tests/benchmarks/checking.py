"""A wrong answer fails the benchmark."""

import json
from collections import Counter


class BenchmarkError(Exception):
    pass


class TooSlowError(BenchmarkError):
    """A contender was not ready within its time limit."""


def check_rows(what, expected, found):
    """In any order, since a peer interleaves partitions as it likes. A repeat is wrong: nothing crashes."""
    wanted, got = (Counter(json.dumps(row, sort_keys=True) for row in rows) for rows in (expected, found))
    faults = [
        f"{rows.total():,} {fault}, such as {next(iter(rows))}"
        for fault, rows in (("missing", wanted - got), ("unexpected", got - wanted))
        if rows
    ]
    if faults:
        raise BenchmarkError(f"wrong rows from {what}: {'; '.join(faults)}")
