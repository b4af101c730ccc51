"""How many random examples run, and how to get one of them back.

TAILWATCH_EXAMPLES=20 runs twenty times as many. TAILWATCH_SEED=anything runs different ones.
"""

import os
from random import Random

_SCALE = float(os.environ.get("TAILWATCH_EXAMPLES", "1"))
_SEED = os.environ.get("TAILWATCH_SEED", "")


def scaled(count):
    return max(count, round(count * _SCALE))


def examples(topic, count):
    """A generator for each example, so that one is the same however many run."""
    for number in range(scaled(count)):
        yield Random(f"{_SEED}/{topic}/{number}")
