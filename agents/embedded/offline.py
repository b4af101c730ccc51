"""The store of a `serve` that is not running."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress

from tailwatch.agents.audit.file import FileAudit
from tailwatch.agents.embedded.host import LocalWriter
from tailwatch.agents.embedded.resharding import check_not_moving
from tailwatch.agents.host.node import Node
from tailwatch.agents.host.offline import OfflineStore, without_access
from tailwatch.agents.host.sequencing.writer import LogWriter
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.storage.formats import StorageError


class StoppedServe(OfflineStore):
    """The embedded host's data_dir, opened for an operator's command."""

    def __init__(self, settings: Settings) -> None:
        self.node = Node(without_access(settings), {}, "machine")
        self.audit = FileAudit(settings.data_dir / "audit", settings.retention.audit)

    async def read_shard(self, number: int, keys: set[bytes]) -> Mapping[bytes, bytes | None]:
        with closing(self.node.open_shard_store(number)) as store:
            return {key: store.state_table.get(key) for key in keys}

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[LogWriter]:
        yield LocalWriter(self.node)


def is_store_of_serve(settings: Settings) -> bool:
    """Check for the mark `shards`, which only `serve` writes. Its sinks may use [kafka] too."""
    if (settings.data_dir / "replica" / "CURRENT").exists():
        path = settings.data_dir / "replica"
        with suppress(StorageError), closing(Replica(path, "process", migrate=False)) as replica:
            return replica.mark("shards") is not None
    return False


@asynccontextmanager
async def stopped_serve(settings: Settings) -> AsyncIterator[OfflineStore]:
    if not (settings.data_dir / "replica" / "CURRENT").exists():
        raise TailwatchError("invalid_parameter", f"there is no store in {settings.data_dir}; check data_dir")
    try:
        store = StoppedServe(settings)
    except StorageError as error:
        if "/LOCK" not in str(error):
            raise
        message = f"Tailwatch is running on {settings.data_dir}; ask it with --url, or stop it first"
        raise TailwatchError("invalid_parameter", message) from None
    try:
        node = store.node
        if (shards := node.replica.mark("shards")) is None:
            message = f"{settings.data_dir} is a worker's, but there is no [kafka]"
            raise TailwatchError("invalid_parameter", message)
        check_not_moving(node.replica)
        node.settings = node.settings.model_copy(update={"shards": shards})  # only a start changes it
        yield store
    finally:
        await store.node.close()
