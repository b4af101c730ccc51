"""Commit the sequencer's batches to Kafka."""

import logging

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.sequencing.writer import LogWriter
from tailwatch.agents.worker.dead_letters import dead_letter
from tailwatch.agents.worker.topics import Topics
from tailwatch.agents.worker.transactions import Transactions
from tailwatch.pipeline.sequencing.sequencer import Draft
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.event_ids import as_blocks, blocks_between, label_of
from tailwatch.tables.storage.changelog import Changelog
from tailwatch.tables.storage.database import Writes
from tailwatch.tables.storage.frames import frames

_REJECTS_LOGGED = 5
_MIGRATE_BYTES = 4 * 1024 * 1024
log = logging.getLogger(__name__)


class KafkaLogWriter(LogWriter):
    """Commits a batch, its changelogs and its dead letters to Kafka, and only then to the replica."""

    def __init__(self, node: Node, topics: Topics, transactions: Transactions) -> None:
        super().__init__(node)
        self._topics, self._transactions = topics, transactions
        self._in_doubt = False
        self._changelog = Changelog(topics.resources, node.replica.state_table)
        self._insights = Changelog(topics.insights, node.replica.insights.table)

    async def commit(self, draft: Draft) -> None:
        """After a failure Kafka may hold a batch that the replica lacks, and another would fork the log."""
        if self._in_doubt:
            raise ConnectionError("the last batch may or may not be in the log")
        self._in_doubt = True
        if self.node.replica.head.format == 1:
            await self._publish_ids()
        await self._commit(draft)
        self._in_doubt = False

    async def _publish_ids(self) -> None:
        """Format 1 kept event ids only in the log. The changelog gets them before it gets a newer head."""
        replica, blocks, size = self.node.replica, list[tuple[bytes, bytes]](), 0
        for key, block in blocks_between(replica.state_table, 0, replica.head.global_seq):
            if block == label_of(block):
                continue  # this replica has read it from the changelog
            blocks.append((key, block))
            size += len(block)
            if size >= _MIGRATE_BYTES:
                await self._publish(blocks)
                blocks, size = [], 0
        if blocks:
            await self._publish(blocks)

    async def _publish(self, blocks: Writes) -> None:
        changes, _ = self._changelog.encode(blocks)
        await self._transactions.commit(
            {(self._topics.resources, 0): [(key, value, ()) for key, value in changes]}
        )

    async def _commit(self, draft: Draft) -> None:
        topics, append = self._topics, Append.drafted(draft)
        swept = self.node.replica.blocks_swept_by(append.batch.head)
        changes, notes = self._changelog.encode([*swept, *as_blocks(append.ids), *append.state])
        revisions, insight_notes = self._insights.encode(append.insights)
        ends = await self._transactions.commit(
            {
                (topics.log, 0): [(None, frame, ()) for frame in frames(append.packed)],
                (topics.resources, 0): [(key, value, ()) for key, value in changes],
                (topics.insights, 0): [(key, value, ()) for key, value in revisions],
                (topics.dead_letters, 0): [dead_letter(reject) for reject in draft.rejects],
            }
        )
        marks = {"offset": ends[topics.log]} | ({"insights": ends[topics.insights]} if revisions else {})
        noted = append._replace(state=[*append.state, *notes], insights=[*append.insights, *insight_notes])
        self.node.append(noted, **marks)
        for record, cause in draft.rejects[:_REJECTS_LOGGED]:
            log.warning("dead letter from %s:%s:%s: %s", record.topic, record.partition, record.offset, cause)
        if (more := len(draft.rejects) - _REJECTS_LOGGED) > 0:
            log.warning("and %d more dead letters, all in %s", more, topics.dead_letters)
