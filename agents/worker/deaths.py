"""Tell a shard's next owner, whichever worker that is, in which call a process died.

The note goes into the shard's partition of the state changelog. It is sent outside any transaction, since
another worker may own the shard by now.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tailwatch.agents.host.last_call import PROCESS, Place, forget_death, read_death
from tailwatch.agents.host.supervisor import WriteAhead, death_key
from tailwatch.agents.kafka.clients import Message
from tailwatch.agents.kafka.sender import Sender
from tailwatch.agents.worker.topics import Topics
from tailwatch.config.kafka import Kafka
from tailwatch.config.settings import Settings
from tailwatch.tables.state.state_codec import encode_state
from tailwatch.tables.storage.changelog import whole_record

_WRITE_AHEAD_SECONDS = 5


async def report_deaths(settings: Settings, topics: Topics, sender: Sender) -> None:
    """Send the notes that the last process left in data_dir to the shards' changelogs."""
    for number in range(settings.shards):
        if death := read_death(settings.data_dir, number):
            message = _message(death.process, encode_state(list(death.place or ())))
            await sender.send({(topics.state, number): [message]})
            forget_death(settings.data_dir, number)


@contextmanager
def writing_ahead(kafka: Kafka, topics: Topics, number: int) -> Iterator[WriteAhead]:
    """Yield a function that notes a call in Kafka. A step cannot await, so it blocks on another thread."""
    sender, loop = Sender(kafka), None

    def write(place: Place | None) -> None:
        nonlocal loop
        if loop is None:
            loop = asyncio.new_event_loop()
            threading.Thread(target=_run, args=(loop, sender), daemon=True).start()
        message = _message(PROCESS, encode_state(list(place)) if place else None)
        sending = asyncio.wait_for(sender.send({(topics.state, number): [message]}), _WRITE_AHEAD_SECONDS)
        asyncio.run_coroutine_threadsafe(sending, loop).result()

    try:
        yield write
    finally:
        if loop:
            loop.call_soon_threadsafe(loop.stop)


def _run(loop: asyncio.AbstractEventLoop, sender: Sender) -> None:
    loop.run_forever()
    loop.run_until_complete(sender.close())
    loop.close()


def _message(process: str, value: bytes | None) -> Message:
    return *whole_record(death_key(process), value), ()
