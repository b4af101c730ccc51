"""The wall clock, on a machine whose own clock jumps."""

import pytest

from tailwatch.pipeline.basics.times import DAY, HOUR, SECOND, parse_time
from tailwatch.runtime.clock import TOLERANCE, Clock

NOON = parse_time("2026-05-14T12:00:00Z")


class Machine:
    def __init__(self, error=0):
        self.elapsed, self.error = 0, error
        self.clock = Clock(lambda: self.true_time + self.error, lambda: self.elapsed)

    @property
    def true_time(self):
        return NOON + self.elapsed

    def ask_the_broker(self, error=0, taking=0):
        stamp, asked_at = self.true_time + error, self.elapsed
        self.elapsed += taking
        return self.clock.witness(stamp, asked_at)


@pytest.mark.parametrize("jump", [30 * DAY, -30 * DAY, TOLERANCE + 1])
def test_time_goes_on_evenly_through_a_jump(jump):
    machine = Machine()
    machine.error = jump
    machine.elapsed += HOUR
    assert (machine.clock.now(), machine.clock.skew()) == (NOON + HOUR, jump)
    machine.error = 0
    assert (machine.clock.now(), machine.clock.skew()) == (NOON + HOUR, 0)


def test_small_corrections_are_followed():
    machine = Machine()
    for _ in range(20):
        machine.error += SECOND
        assert machine.clock.now() == NOON + machine.error


@pytest.mark.parametrize("error", [DAY, -DAY])
def test_a_clock_that_is_wrong_from_the_start_yields_to_the_broker(error):
    machine = Machine(error)
    assert machine.ask_the_broker()
    assert (machine.clock.now(), machine.clock.skew()) == (NOON, error)


def test_a_jump_is_followed_once_the_broker_agrees():
    """As after a virtual machine was frozen, and counted no time."""
    machine = Machine()
    machine.ask_the_broker()
    machine.error = HOUR
    assert machine.ask_the_broker() and machine.clock.now() == NOON
    assert machine.ask_the_broker(error=HOUR) and machine.clock.now() == NOON + HOUR


def test_a_broker_whose_own_clock_jumps_is_outvoted():
    machine = Machine()
    machine.ask_the_broker()
    assert not machine.ask_the_broker(error=DAY)
    assert machine.clock.now() == NOON


def test_a_slow_answer_tells_nothing():
    machine = Machine()
    assert not machine.ask_the_broker(taking=HOUR)
    assert machine.clock.now() == NOON + HOUR
