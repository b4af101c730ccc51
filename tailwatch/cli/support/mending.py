"""Run a host, and restart it after a disk fault.

The restart replaces the program with `exec`. RocksDB takes no more writes after such a fault, and only `exec`
is sure to release all of its handles.
"""

import asyncio
import logging
import os
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, NoReturn

from tailwatch.agents.host.disk import ROOM_BYTES, drop_set_aside, has_room, set_aside
from tailwatch.api.out_of_service import out_of_service
from tailwatch.cli.support.service import StopRequest, run_until_stopped
from tailwatch.config.settings import Settings
from tailwatch.runtime.backoff import StartAgainError
from tailwatch.runtime.reminder import Reminder
from tailwatch.tables.storage.faults import DiskError, DiskFullError, fault_in
from tailwatch.tables.storage.formats import StorageError

_LOOK_SECONDS = 1
log = logging.getLogger(__name__)


def run_mending(service: Callable[[], Coroutine[Any, Any, None]], settings: Settings, refills: bool) -> None:
    """Run the service. `refills` means that a damaged data_dir can be rebuilt from Kafka."""
    stop, data_dir = StopRequest(), settings.data_dir
    try:
        return run_until_stopped(service, stop)
    except StartAgainError as error:
        if stop.is_made:
            return
        log.warning("%s; starting again", error)
        _start_again()
    except Exception as error:
        # Any error after a disk fault may be a result of it, so the disk fault is handled first.
        fault = fault_in(data_dir) or (error if isinstance(error, DiskError) else None)
        if fault is None or stop.is_made:
            raise
    if isinstance(fault, DiskFullError):
        log.error("%s", fault)
        run_until_stopped(lambda: _wait_for_room(settings), stop)
        if stop.is_made:
            return
        log.info("there is room again; starting again")
    elif refills:
        log.error("%s; it is set aside as %s, and filled again from Kafka", fault, set_aside(fault.path))
    else:
        raise StorageError(f"{fault}; {_advice(fault.path)}")
    _start_again()


def _start_again() -> NoReturn:
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _advice(database: Path) -> str:
    if database.name == "spill":
        return "it holds nothing that lasts: check the disk, and start again"
    return (
        "check the disk, move data_dir away, and run `tailwatch restore` with the last "
        "backup. Without a backup, start with an empty data_dir and send the events again"
    )


async def _wait_for_room(settings: Settings) -> None:
    data_dir, reminder = settings.data_dir, Reminder(log)
    drop_set_aside(data_dir)
    async with out_of_service(settings, "the disk is full"):
        while True:
            reminder.warn(f"waiting for {ROOM_BYTES // 2**20} MiB of room in {data_dir}; nothing is lost")
            await asyncio.sleep(_LOOK_SECONDS)
            if has_room(data_dir):
                return
