"""How many shards this worker runs with, and when that number changes.

A worker always runs with the number that the data has, whatever its `shards` says. The setting is a request,
which is granted once all members of the group have made it for a whole session timeout. Each member shows
its setting in its client id. The owner of shard 0 then moves the data (`move.py`), and every worker starts
again, since its duties and its memory budget depend on the number.

The truth is the `Layout` in the shards' state, and no shard runs against it. To learn it sooner, and without
reading any shard, workers also keep the latest one in their data_dir, and pass it on as the metadata of a
committed offset. Any worker that finds that note missing or behind writes it again.

A worker is *outdated* if the data once had the number in its setting, and has since been given another. It
then agrees to go back if others ask for that, but it does not ask. So a worker that was left out of a change
cannot undo it.
"""

import asyncio
import logging
import re
import time
from contextlib import suppress

import msgspec
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata
from msgspec import Struct
from msgspec.structs import replace

from tailwatch.agents.host.memory import checked_budget
from tailwatch.agents.host.resharding.folders import remove_other_shards
from tailwatch.agents.kafka.admin import Admin
from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS, consumer
from tailwatch.agents.worker.shards.resharding.move import remove_copies
from tailwatch.agents.worker.shards.resharding.room import make_room, missing_ids, partitions_in_use
from tailwatch.agents.worker.topics import Topics
from tailwatch.config.kafka import Kafka
from tailwatch.config.settings import Settings
from tailwatch.runtime.backoff import StartAgainError
from tailwatch.runtime.reminder import Reminder
from tailwatch.runtime.signals import Signal
from tailwatch.tables.shards.layout import Layout
from tailwatch.tables.storage.faults import storage_error

_FILE = "layout.json"
_REQUEST = re.compile(r"\.shards-(\d+)(-outdated)?$")
_CALM_SECONDS, _CHANGING_SECONDS = 10, 0.25
log = logging.getLogger(__name__)


class _Kept(Struct):
    """The file in data_dir."""

    layout: Layout
    granted: int = 0
    """The worker's setting, if the data has had that number since the setting was made."""


async def find_layout(kafka: Kafka, topics: Topics, admin: Admin, otherwise: int) -> Layout:
    """Return the note, or else guess from the partitions in use, as is needed for stored format 1."""
    if noted := await _read_note(topics, admin):
        return noted
    used, available = await partitions_in_use(kafka, topics, admin)
    return Layout(0, used or min(otherwise, available))


async def _read_note(topics: Topics, admin: Admin) -> Layout | None:
    noted = await admin.offset_metadata(topics.sources_group, TopicPartition(topics.owners, 0))
    return msgspec.json.decode(noted, type=Layout) if noted else None


class Layouts:
    """What this worker knows of the layout, and of the other workers' settings."""

    def __init__(self, settings: Settings, kafka: Kafka) -> None:
        checked_budget(settings)
        self.wanted, self._path, self._kafka = settings.shards, settings.data_dir / _FILE, kafka
        kept = _Kept(Layout(0, settings.shards))
        with suppress(OSError, msgspec.DecodeError):
            kept = msgspec.json.decode(self._path.read_bytes(), type=_Kept)
        self.known = kept.layout
        self._granted = kept.granted if kept.granted == self.wanted else 0
        self._saved: _Kept | None = kept
        self.settings = settings.model_copy(update={"shards": self.known.shards})
        """The settings to run with."""
        self.topics = Topics(self.settings)
        self.is_outdated = bool(self._granted) and self.wanted != self.known.shards
        self.client_id = f"{kafka.prefix}.shards-{self.wanted}{'-outdated' if self.is_outdated else ''}"
        self.warnings: list[str] = []
        """Why the setting has not taken effect."""
        self._ready_since: float | None = None
        self._learnt = Signal()

    @property
    def agreed(self) -> int:
        """The number that all workers have asked for, if Kafka has room for it, or else 0."""
        since, needed = self._ready_since, self._kafka.session_timeout / 1000
        return self.wanted if since is not None and time.monotonic() - since >= needed else 0

    @property
    def may_run(self) -> bool:
        """Whether this worker's shards fit the data, as far as it knows."""
        return self.known.shards == self.settings.shards and not self.known.moving_to

    def learn(self, layout: Layout | None) -> None:
        if layout and layout.version > self.known.version:
            self.known = layout
            self._learnt.fire()

    def correction(self, stored: Layout) -> Layout | None:
        """Shard 0's layout with a version that prevails, if the workers would ignore it as it is.

        Nothing true is later than what shard 0's owner reads after fencing. So a layout that seems later
        came from a data_dir that was used with other topics.
        """
        is_ignored = stored != self.known and stored.version <= self.known.version
        return replace(stored, version=self.known.version + 1) if is_ignored else None

    async def find(self) -> None:
        """At the start, check that this worker has the data's number of shards, and Kafka room for them."""
        topics, settings = self.topics, self.settings
        async with Admin(self._kafka) as admin:
            found = await find_layout(self._kafka, topics, admin, self.wanted)
            if found.version >= self.known.version:
                self.known = found
            self._follow()
            if lack := await make_room(self._kafka, topics, admin, settings.shards):
                raise ConnectionError(f"the data has {settings.shards} shards, but {lack}")
            topics.state_partitions = max(
                settings.shards, (await partitions_in_use(self._kafka, topics, admin))[0]
            )
        remove_copies(settings.data_dir)
        remove_other_shards(settings.data_dir, settings.shards)

    async def run(self) -> None:
        """Follow the layout and the group. It raises `StartAgainError` when the number has changed."""
        reminder = Reminder(log)
        while True:
            try:
                async with Admin(self._kafka) as admin:
                    while True:
                        await self._look(admin)
            except TRANSIENT_ERRORS as error:
                reminder.warn(f"cannot check the number of shards, and will try again: {error!r}")
            self._ready_since = None
            self._follow()
            await asyncio.sleep(1)

    async def _look(self, admin: Admin) -> None:
        self.learn(noted := await _read_note(self.topics, admin))
        known = self.known
        if known.version > (noted.version if noted else 0):
            partition = TopicPartition(self.topics.owners, 0)
            async with consumer(self._kafka, partition, group=self.topics.sources_group) as client:
                await client.commit({partition: OffsetAndMetadata(0, msgspec.json.encode(known).decode())})
        self._follow()
        is_changing = self.wanted != known.shards
        if is_changing and not known.moving_to:
            await self._consult(admin)
        if self.known == known:
            await self._learnt.wait(_CHANGING_SECONDS if is_changing or known.moving_to else _CALM_SECONDS)

    def _follow(self) -> None:
        """Keep what is known in data_dir, and start again if this worker has another number of shards."""
        known = self.known
        if known.version and known.shards == self.wanted and not known.moving_to:
            self._granted = self.wanted
        if (kept := _Kept(known, self._granted)) != self._saved:
            try:
                (written := self._path.with_suffix(".new")).write_bytes(msgspec.json.encode(kept))
                written.replace(self._path)
            except OSError as error:
                raise storage_error(self._path, "write to", error, may_be_damaged=False) from None
            self._saved = kept
        if known.shards != self.settings.shards:
            raise StartAgainError(f"the data has {known.shards} shards")

    async def _consult(self, admin: Admin) -> None:
        if not (members := await admin.members(self.topics.workers_group)):
            return  # this worker is still joining
        obstacle = self._disagreement(members)
        if not obstacle and self._ready_since is None:
            kafka, shards = self._kafka, self.wanted
            obstacle = await make_room(kafka, self.topics, admin, shards) or await missing_ids(
                kafka, range(self.known.shards, shards)
            )
        self._ready_since = None if obstacle else self._ready_since or time.monotonic()
        state = f"{self.topics.state} holds {self.known.shards} shards"
        warnings = [f"{state}, but a worker is set to shards = {self.wanted}: {obstacle}"] if obstacle else []
        if warnings and warnings != self.warnings:
            log.warning("%s", warnings[0])
        self.warnings = warnings
        if obstacle:
            await asyncio.sleep(1)

    def _disagreement(self, members: list[tuple[str, str]]) -> str | None:
        requests = [(_REQUEST.search(client_id), address) for client_id, address in members]
        others = {
            f"the worker at {address} has {f'shards = {found[1]}' if found else 'an earlier release'}"
            for found, address in requests
            if not found or int(found[1]) != self.wanted
        }
        if others:
            return f"that changes once all workers have the same setting, and {' and '.join(sorted(others))}"
        if any(found and not found[2] for found, _ in requests):
            return None
        if self.is_outdated:
            return (
                f"other workers have changed the number since; set shards = {self.known.shards}, or to "
                f"change it back, delete {_FILE} from data_dir and restart"
            )
        return "that changes once it has joined its group"
