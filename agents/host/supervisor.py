"""Keep one subscription from taking a process down again and again.

Before each call to a subscription, a shard notes the call in a local file (see `last_call`). If the process
dies, the next one moves that note into the shard's state, where any later owner finds it. A subscription is
set aside once two processes have died in the same call to it. A call that returns is cleared of its earlier
death, so kills from outside blame nobody.

The shard's state also says whether its last run ended cleanly. The more runs have died, the more the next
does to find the cause:

    careful      after one death. It watches for suspected calls to return, and compiles on the event loop
    thorough     after two in a row. No index works on behalf of a subscription, and each step gets a
                 checkpoint, so that the next run begins at the fatal step
    write-ahead  after two deaths whose notes were lost with their data_dir. Each call is noted in Kafka
                 before it is made

The run becomes a normal one again once the shard has caught up, or has lived for half a minute.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from tailwatch.agents.host.last_call import PROCESS, LastCall, Place, read_death
from tailwatch.agents.host.node import Node
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.ordering import prefix_end
from tailwatch.pipeline.basics.state import State, walk
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.subscriptions.subscription import Channel
from tailwatch.pipeline.subscriptions.supervisor import Step, Supervisor
from tailwatch.tables.storage.database import Table
from tailwatch.tables.storage.formats import StorageError

WriteAhead = Callable[[Place | None], None]
"""Blocks until this process's place is durable beyond this machine."""

SUPERVISOR_KEYS = b"!"
_RUN, _DEATHS = SUPERVISOR_KEYS + b"r", SUPERVISOR_KEYS + b"d"
_DEATHS_TO_BLAME = 2
_SHORTEST_CAREFUL_SECONDS, _LONGEST_CAREFUL_SECONDS = 5, 30
_DOING: dict[Step, str] = {
    "compiling": "compiling it",
    "starting": "starting it",
    "snapshot": "giving it a snapshot",
    "entry": "giving it an event",
    "timers": "firing its timers",
    "storing": "storing its deliveries",
}
_REMEDY = "An edit starts it again, and so can an operator"
log = logging.getLogger(__name__)


class _Run(NamedTuple):
    """A record that is in the shard's state from the start of a run until its clean end."""

    process: str
    unclean_ends: int = 0
    """How many runs in a row have died before this one."""
    unexplained: int = 0
    """How many of those, apart from the first, left no note that has been found."""


def death_key(process: str) -> bytes:
    """The key in a shard's state for where a process died. Its value lists a `Place`'s fields, if any."""
    return _DEATHS + process.encode()


def suspect_in(key: bytes, value: object) -> str | None:
    """The incarnation that one of the supervisor's keys casts suspicion on, if any."""
    return msgspec.convert(value, Place).incarnation if key.startswith(_DEATHS) and value else None


def has_ended_cleanly(state: Table) -> bool:
    """Whether the shard's last run has stopped, and stored all that it had."""
    return state.get(_RUN) is None


class ShardSupervisor(Supervisor):
    """Notes a shard's calls, and objects to subscriptions that were stopped or that kill the process.

    Making one changes the shard's state. That change must be durable before any subscription is compiled.
    """

    def __init__(self, node: Node, number: int, state: State, write_ahead: WriteAhead | None = None) -> None:
        self._replica, self._number, self._state = node.replica, number, state
        self._began = time.monotonic()
        if death := read_death(node.settings.data_dir, number):
            state.put(death_key(death.process), list(death.place or ()))
        state.delete(death_key(PROCESS))  # a write-ahead that Kafka failed to confirm
        self._deaths = {
            key: msgspec.convert(place, Place) if place else None
            for key, place in walk(state, _DEATHS, prefix_end(_DEATHS))
        }
        counts = Counter(place for place in self._deaths.values() if place)
        self._suspected = set(counts)
        self._blamed = {each.incarnation: each for each, count in counts.items() if count >= _DEATHS_TO_BLAME}
        run = self._next_run()
        state.put(_RUN, list(run))
        self.is_careful = bool(run.unclean_ends or counts)
        self.is_thorough = run.unclean_ends >= 2
        self._write_ahead = write_ahead if run.unexplained >= 2 else None
        self._place: Place | None = None
        """In a careful run, the call that is under way."""
        self._last_call: LastCall | None = None
        with suppress(OSError):  # whoever watches the disk reports a full one
            self._last_call = LastCall(node.settings.data_dir, number)
        if self.is_careful:
            log.info("shard %d did not stop cleanly, so for now it watches for the cause", number)

    @property
    def version(self) -> int:
        return self._replica.last_stop

    def objection(self, definition: Definition) -> TailwatchError | None:
        if stop := self._replica.stop_of(definition):
            return TailwatchError("permission_denied", stop.message)
        if place := self._blamed.get(definition.incarnation):
            cause = f"Tailwatch died twice at the same place while {_DOING[place.step]}"
            at = f", at entry {place.position:,}" if place.step not in ("compiling", "storing") else ""
            log.error("setting aside %s: %s%s", _named(definition), cause, at)
            return TailwatchError(
                "internal_error", f"the subscription has been set aside: {cause}. {_REMEDY}"
            )
        return None

    def enter(self, definition: Definition, step: Step, position: int) -> None:
        if self.is_careful:
            self._move_to(Place(definition.incarnation, step, position))
        elif self._last_call:
            self._last_call.note(definition.incarnation, step, position)

    def leave(self) -> None:
        if self._place:
            self._move_to(None)
        elif self._last_call:
            self._last_call.clear()

    def contain(self, definition: Definition, error: Exception) -> TailwatchError:
        if isinstance(error, MemoryError):  # another may have used it up, so this counts as one death
            self.is_careful, self._place, self._last_call = False, None, None
            raise error
        if isinstance(error, StorageError | OSError):
            self.leave()
            raise error
        log.error("stopping %s, which failed", _named(definition), exc_info=error)
        cause = f"Tailwatch failed with {type(error).__name__} while running it"
        return TailwatchError("internal_error", f"the subscription has stopped: {cause}. {_REMEDY}")

    def try_encoding(self, deliveries: Iterable[tuple[Channel, Delivery]]) -> None:
        """Encode each delivery alone. A checkpoint encodes all at once, so a death there blames nobody."""
        for channel, delivery in deliveries:
            self.enter(channel.definition, "storing", delivery.seq)
            msgspec.json.encode(delivery)
        self.leave()

    def before_checkpoint(self, has_work: bool, is_last: bool) -> None:
        """Put into the shard's state what has been learnt since the last checkpoint."""
        needed = _LONGEST_CAREFUL_SECONDS if has_work else _SHORTEST_CAREFUL_SECONDS
        if self.is_careful and (is_last or time.monotonic() - self._began >= needed):
            self._end_careful_run(keeps_suspects=is_last)
        for key in [key for key, place in self._deaths.items() if place not in self._suspected]:
            del self._deaths[key]
            self._state.delete(key)
        if is_last:
            self._state.delete(_RUN)
            if self._last_call:
                self._last_call.remove()
                self._last_call = None

    def _next_run(self) -> _Run:
        stored = self._state.get(_RUN)
        if stored is None:
            return _Run(PROCESS)
        last = _Run(*stored)
        if last.process == PROCESS:  # only the duty has started again, as it does after a fault of Kafka
            return last
        left_no_word = last.unclean_ends > 0 and death_key(last.process) not in self._deaths
        return _Run(PROCESS, last.unclean_ends + 1, last.unexplained + left_no_word)

    def _move_to(self, place: Place | None) -> None:
        if self._place:
            self._suspected.discard(self._place)
        self._place = None
        if self._last_call:
            self._last_call.clear()  # a death while waiting for Kafka is not the subscription's doing
        if self._write_ahead:
            self._write_ahead(place)
        self._place = place
        if place and self._last_call:
            self._last_call.note(*place)

    def _end_careful_run(self, keeps_suspects: bool) -> None:
        self.is_careful = self.is_thorough = False
        self._write_ahead = None
        self._state.put(_RUN, list(_Run(PROCESS)))
        if not keeps_suspects:
            self._suspected.clear()
        log.info("shard %d runs normally again", self._number)


def _named(definition: Definition) -> str:
    return f"the subscription {definition.name!r}" + (
        f" of {definition.principal!r}" if definition.principal else ""
    )
