"""The workloads, by name."""

import re
from functools import cache

from tests.benchmarks.work import single
from tests.benchmarks.work.base import Subscription
from tests.benchmarks.work.hard import hard
from tests.benchmarks.work.mixed import mixed

SINGLES = ["filter", "count", "top"]
MIXED = ["mixed-100", "mixed-1000", "mixed-10000"]
HARD = "hard-1000"
SPREAD = ["filter", "mixed-1000", "mixed-10000"]
"""The works that are also run on several workers."""
STANDARD = [*SINGLES, *MIXED, HARD]
_ALONE = {"filter": single.FILTER, "count": single.COUNT, "top": single.TOP, "decode": single.DECODE}


def is_work(name):
    return name in SINGLES or re.fullmatch(r"(mixed|hard)-[1-9]\d{0,4}", name)


@cache
def subscriptions(name):
    if name in _ALONE:
        return [Subscription(name, _ALONE[name])]
    family, _, number = name.partition("-")
    return {"mixed": mixed, "hard": hard}[family](int(number))
