"""Keep the segments of quiet topics rolling, so that compaction removes the text of forgotten insights.

Kafka never compacts a partition's active segment, and starts a new one only when a record arrives after the
segment has grown old. So each worker regularly sends those partitions a record that means nothing.
"""

import asyncio
import logging

from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS, Message
from tailwatch.agents.kafka.sender import Sender
from tailwatch.agents.worker.topics import Topics
from tailwatch.runtime.reminder import Reminder

_NOTHING: Message = (b"p", None, ())
"""To a changelog's reader, it deletes a part of a split item that never existed."""
_SENDS_PER_LAG = 24
_LEAST_SECONDS, _RETRY_SECONDS = 0.25, 10
log = logging.getLogger(__name__)


async def keep_rolling(sender: Sender, topics: Topics) -> None:
    partitions = [(topics.insights, 0), *((topics.state, each) for each in range(topics.state_partitions))]
    messages = {partition: [_NOTHING] for partition in partitions}
    reminder = Reminder(log)
    while True:
        pause = max(topics.compaction_lag / 1000 / _SENDS_PER_LAG, _LEAST_SECONDS)
        try:
            await sender.send(messages)
        except TRANSIENT_ERRORS as error:
            reminder.warn(f"cannot write to the compacted topics, and will try again: {error!r}")
            pause = min(pause, _RETRY_SECONDS)
        await asyncio.sleep(pause)
