"""Write the embedded host's store to an archive."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from tailwatch.agents.embedded.archive import FILE, Contents, sync_folder, write_archive
from tailwatch.agents.embedded.checkpoints import borrowed_checkpoint, checkpoint_folder, take_checkpoint
from tailwatch.agents.embedded.resharding import check_not_moving
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.storage.database import Database
from tailwatch.tables.storage.formats import StorageError
from tailwatch.tables.storage.restores import check_not_restoring


def back_up(data_dir: Path, target: Path) -> Contents:
    """Write a backup that only its owner may read. It gets its name once it is whole and on disk."""
    try:
        check_not_restoring(data_dir)
        if not (data_dir / "replica" / "CURRENT").exists():
            raise TailwatchError("invalid_parameter", f"there is no store in {data_dir}; check data_dir")
        if target.exists():
            raise TailwatchError("invalid_parameter", f"{target} exists already; name a new file")
        if not target.parent.is_dir():
            raise TailwatchError("invalid_parameter", f"there is no directory {target.parent}")
        with ExitStack() as stack:
            partial = stack.enter_context(
                NamedTemporaryFile(dir=target.parent, suffix=".partial", delete=False)
            )
            stack.callback(Path(partial.name).unlink, missing_ok=True)
            with _checkpoint(data_dir) as (folder, contents):
                _copy_audit(data_dir, folder)
                write_archive(partial.file, contents, folder)
            partial.flush()
            os.fsync(partial.fileno())
            Path(partial.name).rename(target)
        sync_folder(target.parent)
    except OSError as error:
        raise StorageError(f"cannot back up {data_dir} to {target}: {error}") from None
    return contents


def _copy_audit(data_dir: Path, folder: Path) -> None:
    """Copy the audit files, but not an editor's temporary files, which a restore would refuse."""
    for path in data_dir.glob("audit/*"):
        if path.is_file() and FILE.fullmatch(name := f"audit/{path.name}"):
            (folder / "audit").mkdir(exist_ok=True)
            shutil.copyfile(path, folder / name)


@contextmanager
def _checkpoint(data_dir: Path) -> Iterator[tuple[Path, Contents]]:
    with ExitStack() as stack:
        borrowed = stack.enter_context(borrowed_checkpoint(data_dir))
        yield borrowed or _of_a_stopped_store(data_dir, stack)


def _of_a_stopped_store(data_dir: Path, stack: ExitStack) -> tuple[Path, Contents]:
    """The databases stay locked to the end, since a starting `serve` would delete the checkpoint."""
    replica = stack.enter_context(closing(Replica(data_dir / "replica", "machine", migrate=False)))
    count = replica.mark("shards")
    if count is None:
        message = f"{data_dir} is not a store of serve; a worker's needs no backup, since Kafka holds it all"
        raise TailwatchError("invalid_parameter", message)
    check_not_moving(replica)
    paths = (data_dir / f"shard-{number}" for number in range(count))
    shards = [stack.enter_context(closing(Database(path, (), "machine"))) for path in paths]
    folder = stack.enter_context(checkpoint_folder(data_dir))
    return folder, take_checkpoint(replica, shards, folder)
