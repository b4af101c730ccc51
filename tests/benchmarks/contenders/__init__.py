"""Who runs, on which work, and on what share of the records."""

from functools import partial

from tests.benchmarks.contenders import plain, tailwatch
from tests.benchmarks.contenders.base import Contender
from tests.benchmarks.work import SINGLES

HARD_SHARE = 0.05
_ALL = [
    Contender("floor", plain.start_floor, {"decode": 1}),
    Contender("tailwatch", tailwatch.start, dict.fromkeys([*SINGLES, "mixed", "hard"], 1)),
    Contender("unindexed", partial(tailwatch.start, indexed=False), {"hard": HARD_SHARE}),
    Contender("plain-faust", partial(plain.start_faust, manner="plain"), {"filter": 0.075}),
    Contender("tuned-faust", partial(plain.start_faust, manner="tuned"), {"filter": 0.075}),
]
CONTENDERS = {contender.name: contender for contender in _ALL}
