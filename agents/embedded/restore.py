"""Put a backup into an empty data_dir, whole or not at all."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tailwatch.agents.embedded.archive import FOLDER, Contents, read_archive, sync_folder
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.restores import Restore
from tailwatch.pipeline.shards.member import Member
from tailwatch.pipeline.subscriptions.subscription import DeliveryBuffer
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.storage.formats import StorageError
from tailwatch.tables.storage.restores import STAGING

_HARMLESS = {STAGING, "lost+found"}


def restore_backup(archive: Path, data_dir: Path) -> Contents:
    """It keeps the backup's number of shards. The next start changes that, if need be."""
    try:
        if not archive.exists() or archive.is_dir():
            raise _refusal(f"there is no file {archive}")
        with _staging(data_dir) as staging:
            contents = read_archive(archive, staging)
            _note_restore(staging, contents)
            for folder in list(staging.iterdir()):
                sync_folder(folder)
                folder.rename(data_dir / folder.name)
    except OSError as error:
        raise StorageError(f"cannot restore {archive} into {data_dir}: {error}") from None
    return contents


@contextmanager
def _staging(data_dir: Path) -> Iterator[Path]:
    """Yield a folder inside data_dir, which may be a mount point. No host starts while it exists."""
    staging = data_dir / STAGING
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = os.open(data_dir, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _refusal(f"another restore into {data_dir} is running") from None
        if staging.exists():
            _undo(data_dir)
        if any(each.name not in _HARMLESS for each in data_dir.iterdir()):
            raise _refusal(
                f"{data_dir} is not empty, and a restore overwrites nothing; "
                "stop any Tailwatch that uses it and move it aside, or set another data_dir"
            )
        staging.mkdir(mode=0o700)
        sync_folder(data_dir)
        try:
            yield staging
        except BaseException:
            _undo(data_dir)
            raise
        sync_folder(data_dir)
        staging.rmdir()
        sync_folder(data_dir)
    finally:
        os.close(lock)


def _undo(data_dir: Path) -> None:
    for moved in [each for each in data_dir.iterdir() if FOLDER.fullmatch(each.name)]:
        shutil.rmtree(moved)
    shutil.rmtree(data_dir / STAGING)


def _note_restore(store: Path, contents: Contents) -> None:
    """Record the restore in the replica. Opening each database also checks its format."""
    delivered = {}
    for number in range(contents.shards):
        with closing(ShardStore(store / f"shard-{number}", "machine")) as shard:
            for member in Member.load_all(shard.state, DeliveryBuffer()):
                delivered[member.definition.incarnation] = member.progress.seq
    with closing(Replica(store / "replica", "machine")) as replica:
        if replica.head.global_seq != contents.global_seq:
            raise _refusal(
                f"the backup's log ends at entry {replica.head.global_seq:,}, not {contents.global_seq:,}"
            )
        replica.note_restore(Restore(os.urandom(16), contents.made_at, contents.global_seq, delivered))


def _refusal(message: str) -> TailwatchError:
    return TailwatchError("invalid_parameter", message)
