"""`serve` under the harness's faults."""

from tailwatch.runtime.clock import wall_clock
from tests.faults.checker import check
from tests.faults.serving import FAULTS, run_serve


def test_what_was_acknowledged_is_never_lost(tmp_path):
    counts, history, mishaps = run_serve(tmp_path, seed=1, rounds=1)
    assert [*mishaps, *check(history, wall_clock())] == []
    assert counts == dict.fromkeys(FAULTS, 1)
