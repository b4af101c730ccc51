"""A durable subscription as its shard keeps it: its definition, and how far it has got."""

from collections.abc import Callable, Iterator
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.ordering import prefix_end
from tailwatch.pipeline.basics.state import State, space_in, walk
from tailwatch.pipeline.language.programs.compiler import compile_query, shared_program
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.log.entries import Definition, JsonObject
from tailwatch.pipeline.operators.base import ViewOperator
from tailwatch.pipeline.subscriptions.subscription import (
    Channel,
    DeliveryBuffer,
    Subscription,
    operator_prefix,
    state_prefix,
)

DEFINITIONS = b"d"
# The progress sorts right after the operator's keys. A scan of those then ends at a live key, and does not
# run on through the deleted keys of the next subscription.
_PROGRESS_SUFFIX = b"/"

Unseal = Callable[[Definition], JsonObject]
Stage = Literal["compiling", "waiting", "loading", "behind", "front", "stopped"]
ON_ITS_WAY = ("compiling", "loading", "behind")
"""The stages in which it has a place in the log of its own, before the front's."""


class Change(Struct, array_like=True):
    """A later definition, which takes effect when the subscription gets to its place in the log."""

    position: int
    clock: int
    definition: Definition


class Legacy(Struct, array_like=True):
    """The state of the view that a subscription replaces, until it has inherited from it."""

    definition: Definition
    generation: int
    position: int
    clock: int
    """The subscription inherits when it gets to `position` and `clock`."""
    page: bytes | None = None
    """Where inheriting goes on, or None if it has not begun."""


class Progress(Struct, array_like=True):
    """What a checkpoint stores of a subscription, beside its definition and its operator's state."""

    watermark: int
    """The last entry whose deliveries count as replay."""
    stage: Stage = "waiting"
    seq: int = 0
    entries: int = 0
    due: int | None = None
    began: int = 0
    """The position from which it has seen the log."""
    position: int = 0
    """Its own position in the log, while it is not at the front."""
    stamp: int = 0
    """While it loads a snapshot, the time since which those resources count as having passed its `where`."""
    page: bytes | None = b""
    """Where the snapshot goes on. None once it is whole, while an aggregate delivers its groups."""
    former: Grants | None = None
    """The grants under which the view that is loading was last delivered."""
    quiet_until: int | None = None
    """The position up to which it reads history without delivering anything."""
    clock: int = 0
    """The clock at which that history ends, and the snapshot is taken."""
    weight: int = 0
    """The size of its state, in bytes."""
    generation: int = 0
    changes: list[Change] = []
    stop_reason: str | None = None
    legacy: Legacy | None = None


def progress_key(definition: Definition) -> bytes:
    return state_prefix(definition) + _PROGRESS_SUFFIX


def program_of(definition: Definition, secrets: JsonObject, limits: Limits) -> Program:
    query, sees_everything = definition.query, definition.grants.everything
    # The query is stored as canonical text, which may be longer than the original that was within the limit.
    limits = replace(limits, query_bytes=len(query.encode()))
    if not secrets:
        return shared_program(query, definition.parameters, sees_everything, limits)
    parameters = definition.parameters | secrets
    return compile_query(query, parameters, secrets=secrets, sees_everything=sees_everything, limits=limits)


class Member:
    """One durable subscription of a shard. `running` is None until it is compiled, and after it stops."""

    def __init__(
        self, definition: Definition, progress: Progress, state: State, buffer: DeliveryBuffer
    ) -> None:
        self.progress = progress
        self.channel = Channel(definition, buffer, progress.watermark)
        self.channel.seq, self.channel.origins = progress.seq, []
        self.channel.stop_reason = progress.stop_reason
        self.running: Subscription | None = None
        self.leftovers: list[bytes] = []
        """The prefixes of states that it no longer needs, and that were too large to delete at once."""
        self._state = state
        self._programs: dict[bool, Program] = {}
        """Its compiled query, by whether the principal sees everything. No other grant affects compiling."""
        self._predecessor: Subscription | None = None

    @classmethod
    def load_all(cls, state: State, buffer: DeliveryBuffer) -> Iterator["Member"]:
        for _, stored in walk(state, DEFINITIONS, prefix_end(DEFINITIONS)):
            definition = msgspec.json.decode(stored, type=Definition)
            progress = state.get(progress_key(definition))
            yield cls(definition, msgspec.convert(progress, Progress), state, buffer)

    @property
    def definition(self) -> Definition:
        return self.channel.definition

    @property
    def subscription(self) -> Subscription:
        assert self.running is not None
        return self.running

    @property
    def stage(self) -> Stage:
        return "stopped" if self.running and self.running.stopped else self.progress.stage

    @property
    def start_time(self) -> int | None:
        start = self.definition.start
        return None if start == "earliest" else self.definition.created_at if start == "now" else start

    @property
    def next_stop(self) -> int | None:
        """The position at which its quiet reading ends, or else it inherits, or else it is redefined."""
        progress = self.progress
        if progress.quiet_until is not None:
            return progress.quiet_until
        if progress.legacy:
            return progress.legacy.position
        return progress.changes[0].position if progress.changes else None

    @property
    def is_inheriting(self) -> bool:
        return self.progress.legacy is not None and self.progress.legacy.page is not None

    @property
    def has_progressed(self) -> bool:
        """Whether its progress differs from what was last saved. Its operator's keys are saved apart."""
        progress, running = self.progress, self.subscription
        saved = progress.seq, progress.entries, progress.weight, progress.due
        return saved != (self.channel.seq, running.space.entries, running.space.weight, running.operator.due)

    def compile(self, limits: Limits, unseal: Unseal | None) -> bool:
        """Make it ready to run. If new limits or grants now refuse the query, stop it and return False."""
        progress = self.progress
        self._note_progress()
        try:
            secrets = unseal(self.definition) if unseal and self.definition.sealed else {}
            program = self._programs.get(self.definition.grants.everything)
            if program is None:
                self.keep_program(self.definition, program := program_of(self.definition, secrets, limits))
        except TailwatchError as error:
            self.stop(error.code, f"the subscription has stopped: {error.message}")
            return False
        running = self.running = Subscription(self.channel, program, self._state, self._prefix)
        running.began, running.space.entries = progress.began, progress.entries
        running.space.weight = progress.weight
        if progress.due is not None:
            running.operator.due = progress.due
        running.operator.quiet = progress.quiet_until is not None
        if isinstance(running.operator, ViewOperator):
            running.operator.rebuilding = progress.stage == "loading"
        return True

    def keep_program(self, definition: Definition, program: Program) -> None:
        self._programs = {definition.grants.everything: program}

    def stop(self, code: str, message: str) -> None:
        """Stop a subscription that is in no engine. Its state is deleted later, as many may stop at once."""
        self.forget_state(is_deferred=True)
        self.progress.stage, self._programs = "stopped", {}
        self.channel.notify(code, message)

    def current_progress(self) -> Progress:
        self._note_progress()
        return self.progress

    def save_definition(self) -> None:
        self._state.put(DEFINITIONS + self.definition.key.encode(), msgspec.json.encode(self.definition))

    def save_progress(self) -> None:
        self._note_progress()
        stored = msgspec.to_builtins(self.progress, builtin_types=(bytes,))
        self._state.put(progress_key(self.definition), stored)

    def bequeath(self, position: int, clock: int) -> Legacy | None:
        """Give up a running view's state, for whatever replaces the view at this place in the log."""
        progress = self.current_progress()
        is_whole = progress.stage in ("front", "behind") and progress.quiet_until is None
        if not (is_whole and self.subscription.is_view):
            return None
        legacy = Legacy(self.definition, progress.generation, position, clock)
        progress.generation += 1
        self.running, progress.entries = None, 0
        return legacy

    def predecessor(self, limits: Limits, unseal: Unseal | None) -> Subscription | None:
        """Return the view that it replaces, only to be read, or None if that no longer compiles."""
        legacy = self.progress.legacy
        if legacy and self._predecessor is None:
            old = legacy.definition
            try:
                program = program_of(old, unseal(old) if unseal and old.sealed else {}, limits)
            except TailwatchError:
                return None
            prefix = operator_prefix(old, legacy.generation)
            self._predecessor = Subscription(Channel(old, DeliveryBuffer()), program, self._state, prefix)
        return self._predecessor

    def drop_legacy(self) -> None:
        if legacy := self.progress.legacy:
            self.leftovers.append(operator_prefix(legacy.definition, legacy.generation))
        self.progress.legacy = self._predecessor = None

    def drop_state(self, is_deferred: bool = False) -> None:
        """Discard the operator's state. The subscription must be compiled again before it runs."""
        self._note_progress()
        self.drop_legacy()
        progress = self.progress
        space = self.running.space if self.running else space_in(self._state, self._prefix, 0)
        space.entries = progress.entries
        if space.is_small and not is_deferred:
            space.clear()
        else:
            self.leftovers.append(self._prefix)
            progress.generation += 1
        self.running, progress.entries, progress.weight, progress.due = None, 0, 0, None

    def forget_state(self, is_deferred: bool = False) -> None:
        """Discard the state and the progress, and keep only the changes that it has yet to reach."""
        self.drop_state(is_deferred)
        old = self.progress
        self.progress = Progress(old.watermark, generation=old.generation, changes=old.changes)

    def erase(self) -> None:
        self.forget_state()
        self._state.delete(progress_key(self.definition))
        self._state.delete(DEFINITIONS + self.definition.key.encode())

    @property
    def _prefix(self) -> bytes:
        return operator_prefix(self.definition, self.progress.generation)

    def _note_progress(self) -> None:
        progress = self.progress
        progress.seq, progress.stage = self.channel.seq, self.stage
        progress.stop_reason = self.channel.stop_reason
        if self.running:
            progress.entries, progress.weight = self.running.space.entries, self.running.space.weight
            progress.due = self.running.operator.due
