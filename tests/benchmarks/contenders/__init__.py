"""Who runs, and on which workloads. A new peer is a module with a `start` function, and a line here."""

from functools import partial

from tests.benchmarks.contenders import plain_faust, tailwatch
from tests.benchmarks.contenders.base import Contender
from tests.benchmarks.workloads import FILTER_ALONE, WITH_WINDOWS

FAUSTS = [
    Contender(
        f"{manner}-faust", partial(plain_faust.start, manner=manner), [FILTER_ALONE], drops_redeliveries=False
    )
    for manner in ("plain", "tuned")
]

CONTENDERS = [
    Contender("worker", tailwatch.start_worker, [FILTER_ALONE, WITH_WINDOWS]),
    Contender("embedded", tailwatch.start_embedded, [FILTER_ALONE, WITH_WINDOWS], ends_by_itself=True),
    Contender(
        "query-stdin", partial(tailwatch.start_query, on_stdin=True), [FILTER_ALONE], ends_by_itself=True
    ),
    Contender(
        "query-file", tailwatch.start_query, [FILTER_ALONE], ends_by_itself=True, timed_from_launch=True
    ),
    *FAUSTS,
]
