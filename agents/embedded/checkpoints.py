"""RocksDB checkpoints of the whole store, and the Unix socket on which a running `serve` lends them.

A backup holds the keys, and every principal's secrets and insights. So it is not offered over HTTP, but only
to whoever can read data_dir anyway. A checkpoint lasts as long as the connection that asked for it.
"""

import asyncio
import logging
import os
import shutil
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

import msgspec
from msgspec import Struct

from tailwatch.agents.embedded.archive import Contents
from tailwatch.agents.host.base import Host
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.storage.database import Database
from tailwatch.tables.storage.formats import StorageError

_SOCKET, _PREFIX = "backup.sock", "checkpoint-"
_LONGEST_ADDRESS = 100
_ANSWER_SECONDS = 300
log = logging.getLogger(__name__)


class Lent(Struct):
    """The answer on the socket: a checkpoint's folder and contents, or why there is none."""

    folder: str = ""
    contents: Contents | None = None
    fault: str = "it stopped before it answered"


@contextmanager
def checkpoint_folder(data_dir: Path) -> Iterator[Path]:
    """Make a temporary folder in data_dir, where RocksDB can link its files instead of copying."""
    folder = Path(mkdtemp(prefix=_PREFIX, dir=data_dir))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def take_checkpoint(replica: Replica, shards: Sequence[Database], folder: Path) -> Contents:
    """It never yields to the event loop, so all the databases are taken at one moment."""
    for database in (replica.database, *shards):
        database.checkpoint(folder / database.path.name)
    head, newest = replica.head, max(database.format for database in (replica.database, *shards))
    return Contents(wall_clock(), replica.mark("shards") or 0, head.global_seq, head.events, newest)


@asynccontextmanager
async def lending_checkpoints(host: Host) -> AsyncIterator[None]:
    data_dir, lending = host.node.settings.data_dir, set[asyncio.Task[None]]()
    for left_by_a_crash in data_dir.glob(f"{_PREFIX}*"):
        shutil.rmtree(left_by_a_crash, ignore_errors=True)

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(_lend(host, reader, writer))
        lending.add(task)
        task.add_done_callback(lending.discard)

    with ExitStack() as stack:
        try:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            (data_dir / _SOCKET).unlink(missing_ok=True)
            listener.bind(stack.enter_context(_address(data_dir)))
            stack.callback((data_dir / _SOCKET).unlink, missing_ok=True)
            (data_dir / _SOCKET).chmod(0o600)
            stack.callback((await asyncio.start_unix_server(accept, sock=listener)).close)
        except OSError as error:
            log.warning("no backup can be made while this runs: cannot listen in %s: %s", data_dir, error)
        try:
            yield
        finally:
            for task in lending:
                task.cancel()
            await asyncio.gather(*lending, return_exceptions=True)


@contextmanager
def borrowed_checkpoint(data_dir: Path) -> Iterator[tuple[Path, Contents] | None]:
    """Borrow a checkpoint from the running `serve`, or yield None if none is listening."""
    with socket.socket(socket.AF_UNIX) as connection, _address(data_dir) as address:
        connection.settimeout(_ANSWER_SECONDS)
        if connection.connect_ex(address):
            yield None
            return
        with connection.makefile("rb") as answers:
            lent = msgspec.json.decode(answers.readline() or b"{}", type=Lent)
        if lent.contents is None:
            raise StorageError(f"the running serve made no checkpoint: {lent.fault}")
        yield data_dir / lent.folder, lent.contents
        # `serve` hangs up before it removes the files, so an open connection proves that all were there.
        connection.setblocking(False)
        with suppress(BlockingIOError):
            connection.recv(1)
            raise StorageError("serve stopped while the backup was being made; make it again")


async def _lend(host: Host, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    node = host.node

    def shards() -> list[Database]:
        return [runner.store.database for runner in host.shards.values()]

    with ExitStack() as stack:
        try:
            folder = stack.enter_context(checkpoint_folder(node.settings.data_dir))
            # Flush in a thread first, so that the checkpoint blocks the event loop only briefly.
            for database in (node.replica.database, *shards()):
                await asyncio.to_thread(database.flush)
            if len(shards()) < node.settings.shards:
                raise StorageError("it is starting or stopping; try again")
            lent = Lent(folder.name, take_checkpoint(node.replica, shards(), folder))
            log.info("made a checkpoint for a backup, at entry %d", node.replica.head.global_seq)
        except (OSError, StorageError) as error:
            lent = Lent(fault=str(error))
        stack.callback(writer.close)
        stack.callback(_hang_up, writer)
        with suppress(ConnectionError):
            writer.write(msgspec.json.encode(lent) + b"\n")
            await reader.read(1)


def _hang_up(writer: asyncio.StreamWriter) -> None:
    """Shut the connection down now. `close` would wait for the event loop's next turn."""
    if not writer.is_closing():
        descriptor = os.dup(writer.get_extra_info("socket").fileno())
        with suppress(OSError), socket.socket(fileno=descriptor) as connection:
            connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def _address(data_dir: Path) -> Iterator[str]:
    """Yield the socket's address. A long path does not fit in one, so it goes through /proc."""
    path, descriptor = data_dir / _SOCKET, os.open(data_dir, os.O_RDONLY)
    try:
        yield str(path) if len(bytes(path)) < _LONGEST_ADDRESS else f"/proc/self/fd/{descriptor}/{_SOCKET}"
    finally:
        os.close(descriptor)
