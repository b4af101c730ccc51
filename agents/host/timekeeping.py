"""Log when this machine's clock is being ignored, and when the log's clock waits for a source."""

import asyncio
import logging
from collections.abc import Mapping

from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.clock.activity import SourceActivity
from tailwatch.runtime.clock import CLOCK
from tailwatch.runtime.reminder import Reminder

_POLL_SECONDS = 0.5
log = logging.getLogger(__name__)


def report_waits(before: Mapping[str, SourceActivity], after: Mapping[str, SourceActivity]) -> None:
    for source, pulse in after.items():
        old = before.get(source, SourceActivity())
        if pulse.is_waiting and not old.is_waiting:
            at = format_time(pulse.clock_limit)
            log.warning("the busy source %s has stopped; the clock waits at %s", source, at)
        elif old.is_waiting and not pulse.is_waiting:
            if pulse.heard:
                log.info("the clock no longer waits for the source %s", source)
            else:
                log.warning("the source %s has not caught up within source_wait; the clock goes on", source)


async def report_skew(advice: str) -> None:
    reminder: Reminder | None = None
    while True:
        if skew := CLOCK.skew():
            reminder = reminder or Reminder(log)
            way = "ahead" if skew > 0 else "behind"
            reminder.warn(
                f"this machine's clock is {abs(skew) / 1000:,.0f} s {way}, and is ignored; {advice}"
            )
        elif reminder:
            reminder = None
            log.info("this machine's clock is right again")
        await asyncio.sleep(_POLL_SECONDS)
