"""`GET /v1/subscriptions/{name}/deliveries`: a durable subscription's stream, from its delivery log."""

import asyncio
import time

from aiohttp import web

from tailwatch.agents.host.shards.delivery_reader import DeliveryReader, Readable
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.sinks.text.wording import view_key
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import encode
from tailwatch.api.handling.forwarding import forward, was_forwarded
from tailwatch.api.handling.route import Routes
from tailwatch.api.routes.subscriptions import find
from tailwatch.api.streams.stream import Sendable, Source, Stream, given_cursor, grants_changed
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.cursors import DeliveryMark, delivery_cursors
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.output.deliveries import Delivery, decode_delivery
from tailwatch.pipeline.shards.shard import shard_of
from tailwatch.tables.shards.runs import with_cursor
from tailwatch.tables.shards.shard_store import Run

_OWNER_SECONDS = 5
_FAR_BEHIND = 1000
_SETTLING_SECONDS = 0.02
_DELIVERY_BYTES = 250
"""The memory that a delivery takes once it has been read, besides its JSON."""
routes = Routes()


@routes.add("subscriptions.deliveries", "GET", "/v1/subscriptions/{name}/deliveries", gives=Delivery)
async def deliveries(call: Call) -> web.StreamResponse:
    """Stream a durable subscription's deliveries: the stored ones, then each new one."""
    definition, node = await find(call), call.node
    start = call.request.query.get("start", "earliest")
    if start not in ("earliest", "now"):
        raise TailwatchError("invalid_parameter", 'start is "earliest" or "now"')
    is_timed, is_labelled = _switch(call, "includeTime"), _switch(call, "includeKeyLabel")
    with call.shared.streams.hold(call.principal, node.settings.quotas.streams):
        owner = await _owner(call, shard_of(definition.key, node.settings.shards))
        if isinstance(owner, str):
            return await forward(call, owner)
        source = _StoredSource(call, owner, definition, is_timed, is_labelled)
        async with call.turn():
            source.seek(given_cursor(call, call.request.query.get("cursor")), start)
        await call.audit(source.watermark)
        return await Stream(call, source).run()


def _switch(call: Call, name: str) -> bool:
    if (given := call.request.query.get(name, "false")) not in ("true", "false"):
        raise TailwatchError("invalid_parameter", f"{name} is true or false")
    return given == "true"


async def _owner(call: Call, shard: int) -> ShardRunner | str:
    """The shard if it runs here, or else the URL of its worker.

    It waits a while for a shard that is moving.
    """
    deadline = time.monotonic() + _OWNER_SECONDS
    while time.monotonic() < deadline:
        if runner := call.host.shards.get(shard):
            return runner
        if not was_forwarded(call) and (url := call.host.owner_of(shard)):
            return url
        await asyncio.sleep(0.05)
    raise _moving()


def _moving() -> TailwatchError:
    return TailwatchError("unavailable", "the subscription is moving between workers")


class _StoredSource(Source):
    """Reads a durable subscription's stored deliveries from a shard on this worker."""

    def __init__(
        self, call: Call, runner: ShardRunner, definition: Definition, is_timed: bool, is_labelled: bool
    ) -> None:
        self.wakes, self._is_timed, self._is_labelled = runner.delivered, is_timed, is_labelled
        self._runner, self._replica = runner, call.node.replica
        self._key, self._incarnation, self._grants = definition.key, definition.incarnation, call.grants
        self._cursors = delivery_cursors(
            lambda: call.node.keyring, definition.key, call.principal, call.grants.digest()
        )
        self._principal = definition.principal
        self._watermark = self._replica.head.global_seq
        self._replay_ends: int | None = None
        self._sent = DeliveryMark(self._incarnation, 0)
        self._oldest: DeliveryMark | None = None
        """Where a reader began who asked for the oldest of the stored deliveries, whichever that is."""
        self._reader: DeliveryReader | None = None
        self._unsent_bytes = 0
        self._waits_until = 0.0

    def seek(self, cursor: str | None, start: str) -> None:
        if cursor is None and start == "earliest":
            self._seek_earliest()
        elif cursor is None:
            self._sent = self._joining_at(self._runner.stored_seq(self._incarnation))
        else:
            self._sent, same_grants = self._cursors.open(cursor, DeliveryMark)
            if self._sent.incarnation != self._incarnation:
                raise self._replaced()
            if not same_grants:
                raise grants_changed(self._cursors.seal(self._sent.under_other_grants()))
        self._next_run()

    @property
    def has_work(self) -> bool:
        self._check_still_there()
        is_behind = self._read_to < self._runner.stored_seq(self._incarnation)
        return is_behind and time.monotonic() >= self._waits_until

    @property
    def is_far_behind(self) -> bool:
        return self._runner.stored_seq(self._incarnation) - self._read_to > _FAR_BEHIND

    @property
    def caught_up(self) -> bool:
        """True once the shard has reached the watermark, and all its deliveries up to there are read."""
        runner = self._runner
        if (
            self._replay_ends is None
            and self._replica.head.global_seq - runner.shard.unread >= self._watermark
        ):
            member = runner.up_to_date(self._key, self._incarnation)
            self._replay_ends = member.channel.seq if member else None
        return self._replay_ends is not None and self._read_to >= self._replay_ends

    @property
    def watermark(self) -> int:
        return self._watermark

    def step(self) -> Sendable | None:
        run, reader = self._next_run(), self._open_reader()
        if run is None:
            return None
        if reader.must_wait(run):
            self._waits_until = time.monotonic() + _SETTLING_SECONDS
            return None
        in_replay = self._replay_ends is not None and reader.sent < self._replay_ends
        readable = reader.read(run, (self._replay_ends or 0) if in_replay else run.last_seq)
        self._unsent_bytes = sum(len(each.delivery) + _DELIVERY_BYTES for each in readable)
        timing = b',"time":"%b"' % format_time(run.written_at).encode() if self._is_timed else b""
        return self._encode(readable, timing)

    def held(self) -> int:
        return self._unsent_bytes

    def shed(self) -> None:
        """It has no state to move to disk."""

    def drop(self) -> None:
        self._reader, self._unsent_bytes = None, 0

    def cursor(self) -> str:
        return self._cursors.seal(self._sent)

    def fresh_cursor(self, grants: Grants) -> str:
        return self._cursors.under(grants.digest()).seal(self._sent.under_other_grants())

    def _encode(self, readable: list[Readable], timing: bytes) -> Sendable:
        for each in readable:
            self._sent = each.mark
            cursor = self.cursor()
            added = timing
            if self._is_labelled:
                added += b',"keyLabel":' + encode(view_key(decode_delivery(each.delivery)))
            yield with_cursor(each.delivery[:-1] + added + b"}" if added else each.delivery, cursor), cursor
        self._unsent_bytes = 0

    @property
    def _read_to(self) -> int:
        return self._reader.sent if self._reader else self._sent.seq

    def _open_reader(self) -> DeliveryReader:
        self._reader = self._reader or DeliveryReader(self._runner, self._grants, self._sent)
        return self._reader

    def _next_run(self) -> Run | None:
        reader = self._open_reader()
        if reader.sent >= self._runner.stored_seq(self._incarnation):
            return None
        run = reader.next_run()
        if run is not None and run.first_seq <= reader.sent + 1:
            return run
        if self._sent == self._oldest:  # It has been sent nothing, so it can begin later without a gap.
            self._seek_earliest()
            return self._next_run()
        message = reader.why_expired()
        raise TailwatchError("cursor_expired", message, cursor=self._cursors.seal(self._earliest()))

    def _seek_earliest(self) -> None:
        self._sent, self._reader = self._earliest(), None
        self._oldest = self._sent if self._sent.seq < self._runner.stored_seq(self._incarnation) else None

    def _earliest(self) -> DeliveryMark:
        run = self._runner.store.run_after(self._incarnation, 0)
        return self._joining_at(run.first_seq - 1 if run else self._runner.stored_seq(self._incarnation))

    def _joining_at(self, seq: int) -> DeliveryMark:
        return DeliveryMark(self._incarnation, seq, in_doubt=seq > 0)

    def _check_still_there(self) -> None:
        if self._runner.stopped:
            raise _moving()
        definition = self._replica.definitions.get(self._key)
        if definition is None or definition.principal != self._principal:
            raise TailwatchError("not_found", "the subscription has been removed")
        if definition.incarnation != self._incarnation:
            self._incarnation = definition.incarnation
            raise self._replaced()

    def _replaced(self) -> TailwatchError:
        message = "the subscription has been changed or made again; go on from the cursor in this error"
        return TailwatchError("cursor_mismatch", message, cursor=self._cursors.seal(self._earliest()))
