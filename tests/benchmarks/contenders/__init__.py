"""Who runs, on which work, and on what share of the records."""

from functools import partial

from tests.benchmarks.contenders import flink, plain, quix, tailwatch
from tests.benchmarks.contenders.base import Contender
from tests.benchmarks.work import SINGLES

_ALL = [
    Contender("floor", plain.start_floor, {"decode": 1}),
    Contender("tailwatch", tailwatch.start, dict.fromkeys([*SINGLES, "mixed", "hard"], 1)),
    Contender("unindexed", partial(tailwatch.start, indexed=False), {"hard": 0.05}),
    Contender(
        "flink",
        flink.start,
        {**dict.fromkeys(SINGLES, 1), "mixed-100": 0.5, "mixed": 0.2, "mixed-10000": 0},
        flink.adapt,
    ),
    Contender("flink-whole", partial(flink.start, whole=True), dict.fromkeys(SINGLES, 1)),
    Contender(
        "quix", quix.start, {"filter": 0.5, "count": 0.25, "top": 0.25}, on_one_partition=("count", "top")
    ),
    Contender("plain-faust", partial(plain.start_faust, manner="plain"), {"filter": 0.05}),
    Contender("tuned-faust", partial(plain.start_faust, manner="tuned"), {"filter": 0.05}),
]
CONTENDERS = {contender.name: contender for contender in _ALL}
