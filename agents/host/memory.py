"""Take up the configured memory budget, and compare it with what the kernel allows."""

import logging
from contextlib import suppress
from pathlib import Path

from agents.config.settings import Settings
from pipeline.errors import TailwatchError
from tables.memory import MIB, Budget, set_budget

log = logging.getLogger(__name__)


def checked_budget(settings: Settings) -> Budget:
    budget = Budget(settings.memory, settings.shards)
    if budget.total < budget.least:
        raise TailwatchError(
            "invalid_parameter",
            f"memory is {budget.total // MIB:,} MiB, which is too little for shards = {budget.shards}; "
            f'set memory = "{budget.least // MIB}MiB" or more',
        )
    return budget


def adopt_budget(settings: Settings, root: Path = Path("/")) -> None:
    set_budget(checked_budget(settings))
    limit = _cgroup_limit(root)
    if limit is not None and limit < settings.memory:
        log.warning(
            "memory is %d MiB, but this process's cgroup allows only %d MiB, so the kernel may kill it; "
            "lower memory, or raise the limit",
            settings.memory // MIB,
            limit // MIB,
        )


def _cgroup_limit(root: Path) -> int | None:
    """The lowest on the way from its own group to the top, in either version of cgroups."""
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
