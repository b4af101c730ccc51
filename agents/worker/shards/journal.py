"""Commit a shard's checkpoint to Kafka."""

from collections.abc import Callable, Mapping

from tailwatch.agents.worker.topics import Topics
from tailwatch.agents.worker.transactions import Transactions
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.shard_store import Checkpoint
from tailwatch.tables.storage.changelog import Changelog
from tailwatch.tables.storage.frames import frames


async def journal(
    transactions: Transactions,
    topics: Topics,
    number: int,
    changelog: Changelog,
    step: Callable[[], None],
    checkpoint: Checkpoint,
) -> tuple[Checkpoint, Mapping[str, int]]:
    """Step 3 of `ShardRunner._checkpoint`: commit the state and the deliveries in one transaction."""
    step()
    changes, notes = changelog.encode(checkpoint.state)
    runs = [(None, frame, ()) for _, packed in checkpoint.logged for frame in frames(packed)]
    ends = await transactions.commit(
        {
            (topics.state, number): [(key, value, ()) for key, value in changes],
            (topics.deliveries, number): runs,
        }
    )
    marks = {"state": ends[topics.state], "current_at": wall_clock()}
    if runs:
        marks["deliveries"] = ends[topics.deliveries]
    return checkpoint._replace(state=[*checkpoint.state, *notes]), marks
