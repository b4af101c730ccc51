"""Say when this machine's clock is not being followed."""

import asyncio
import logging

from agents.clock import CLOCK
from agents.host.reminder import Reminder

_LOOK_SECONDS = 0.5
log = logging.getLogger(__name__)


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
        await asyncio.sleep(_LOOK_SECONDS)
