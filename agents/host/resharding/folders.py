"""Remove what a data_dir holds for shards that no longer exist."""

import re
import shutil
from pathlib import Path

_OF_A_SHARD = re.compile(r"(?:shard|last-call)-(\d+)")


def remove_other_shards(data_dir: Path, shards: int) -> None:
    for path in data_dir.iterdir():
        if (found := _OF_A_SHARD.fullmatch(path.name)) and int(found[1]) >= shards:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
