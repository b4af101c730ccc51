import asyncio

import pytest

from tailwatch.agents.host.node import Node
from tailwatch.agents.worker.sequencing.log_writer import KafkaLogWriter
from tailwatch.agents.worker.topics import Topics
from tailwatch.config.settings import Settings


class Unanswered:
    """Stands in for a broker that commits, but whose answer is lost."""

    commits = 0

    async def commit(self, messages):
        self.commits += 1
        raise TimeoutError


def test_nothing_more_is_committed_after_a_commit_whose_fate_is_unknown(tmp_path):
    (tmp_path / "c.toml").write_text('[kafka]\nbrokers = "127.0.0.1:1"')
    settings, transactions = Settings.read(tmp_path / "c.toml"), Unanswered()

    async def tick_twice():
        node = Node(settings, {}, "scratch")
        writer = KafkaLogWriter(node, Topics(settings), transactions)
        for failure in (TimeoutError, ConnectionError):
            with pytest.raises(failure):
                async with writer.drafting() as draft:
                    draft.tick(1)
        await node.close()
        return node.replica.head.global_seq

    assert (asyncio.run(tick_twice()), transactions.commits) == (0, 1)
