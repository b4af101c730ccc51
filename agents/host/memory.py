"""Apply the configured memory budget, and compare it with what the kernel allows."""

import ctypes
import logging
from contextlib import suppress
from pathlib import Path

from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tables.storage.memory import MIB, Budget, budget, set_budget

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
log = logging.getLogger(__name__)


def checked_budget(settings: Settings) -> Budget:
    wanted = Budget(settings.memory, settings.shards)
    if wanted.total < wanted.least:
        raise TailwatchError(
            "invalid_parameter",
            f"memory is {wanted.total // MIB:,} MiB, which is too little for shards = {wanted.shards}; "
            f'set memory = "{wanted.least // MIB}MiB" or more',
        )
    return wanted


def adopt_budget(settings: Settings, root: Path = Path("/")) -> None:
    set_budget(checked_budget(settings))
    _keep_freed_memory()
    limit = _cgroup_limit(root)
    if limit is not None and limit < settings.memory:
        log.warning(
            "memory is %d MiB, but this process's cgroup allows only %d MiB, so the kernel may kill it; "
            "lower memory, or raise the limit",
            settings.memory // MIB,
            limit // MIB,
        )


def _keep_freed_memory() -> None:
    """Have glibc keep freed buffers, or each fetch would pay a page fault for each page."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, min(32 * MIB, 2 * budget().fetch))
        mallopt(_M_TRIM_THRESHOLD, budget().allocator)


def _cgroup_limit(root: Path) -> int | None:
    """The lowest memory limit of this process's cgroup and its parents, in cgroups v1 or v2."""
    limits = []
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(path.lstrip("/"))
            for each in (group, *group.parents):
                with suppress(OSError, ValueError):  # a container sees only some, and "max" is no limit
                    limits.append(int((root / "sys/fs/cgroup" / controllers / each / name).read_text()))
    return min(limits, default=None)
