"""Decide where to go on reading each source topic, and tell what was lost since it was last read.

A stored offset is trusted only if the topic has the same id as before, and the partition still has the last
record that was read from it. Otherwise the partition is read from its beginning, and the sequencer drops
the repeats by their event ids.
"""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from msgspec.structs import replace

from tailwatch.agents.kafka.epochs import Epoch
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.log.entries import Head, TopicMarks
from tailwatch.pipeline.sequencing.sequencer import Draft, Reject
from tailwatch.runtime.clock import wall_clock

_LOOK_BACK = 10
"""How many offsets are examined where no last record is noted. Some may be markers or dead letters."""
log = logging.getLogger(__name__)


class Resumption:
    """Works out the offsets at which a new sequencer resumes, and the gaps before them."""

    def __init__(self, client: AIOKafkaConsumer, head: Head, new_draft: Callable[[], Draft]) -> None:
        """`new_draft` gives a draft that is never committed."""
        self._client, self._head, self._new_draft = client, head, new_draft
        self.offsets: dict[str, dict[int, int]] = {}
        """The next offset to read, by topic and partition."""
        self.marks: dict[str, TopicMarks] = {}
        self.gaps: list[Reject] = []
        """A dead letter for each range of records that was, or may have been, lost unread."""
        self._kept: dict[TopicPartition, range] = {}

    async def work_out(self, epochs: Mapping[TopicPartition, Epoch], expendable: Collection[str]) -> None:
        """A gap in an `expendable` topic is no loss, and is not reported."""
        client, partitions = self._client, sorted(epochs)
        beginnings, ends = await client.beginning_offsets(partitions), await client.end_offsets(partitions)
        self._kept = {each: range(beginnings[each], ends[each]) for each in partitions}
        for topic, topic_id in {each.topic: epochs[each].topic_id for each in partitions}.items():
            gaps = await self._resume(topic, topic_id, [each for each in partitions if each.topic == topic])
            if gaps and topic not in expendable:
                for partition, offset, cause in gaps:
                    log.error("%s partition %d: gap: %s", topic, partition, cause)
                    place = PlainRecord(None, topic=topic, partition=partition, offset=offset)
                    self.gaps.append(Reject(place, f"gap: {cause}"))
                partition, _, cause = gaps[0]
                more = f", and {len(gaps) - 1} more" if len(gaps) > 1 else ""
                summary = f"{cause} (partition {partition}{more})"
                self.marks[topic] = replace(self.marks[topic], gap=summary, gap_at=wall_clock())

    async def _resume(
        self, topic: str, topic_id: str, partitions: Sequence[TopicPartition]
    ) -> list[tuple[int, int, str]]:
        """Returns the partition, the first offset and the cause of each gap."""
        marks, stored = self._head.topics.get(topic, TopicMarks()), self._head.offsets.get(topic)
        if stored is None:
            stored = {each.partition: self._kept[each].start for each in partitions}
        offsets, last_read, gaps = dict(stored), dict(marks.last_read), []
        if marks.id and topic_id and marks.id != topic_id:
            offsets, last_read = dict.fromkeys(stored, 0), {}
            for number, offset in stored.items():
                cause = (
                    f"the topic was recreated, and is read from its beginning; "
                    f"whatever the old one held from offset {offset} on is lost"
                )
                gaps.append((number, offset, cause))
        else:
            for each in partitions:
                if (offset := stored.get(each.partition, 0)) and await self._is_replaced(each, offset, marks):
                    offsets[each.partition] = self._kept[each].start
                    last_read.pop(each.partition, None)
                    cause = (
                        f"the partition was truncated or recreated, and is read from its beginning; "
                        f"whatever it held from offset {offset} on is lost"
                    )
                    gaps.append((each.partition, offset, cause))
        self.marks[topic] = replace(
            marks, id=topic_id or marks.id, last_read=last_read, generation=marks.generation + bool(gaps)
        )
        for each in partitions:
            # A partition that was added since the topic was last read has been unread from offset 0.
            offset, start = offsets.setdefault(each.partition, 0), self._kept[each].start
            if offset < start:
                cause = f"Kafka removed offsets {offset} to {start - 1} before they were read"
                gaps.append((each.partition, offset, cause))
                offsets[each.partition] = start
        self.offsets[topic] = offsets
        return gaps

    async def _is_replaced(self, partition: TopicPartition, offset: int, marks: TopicMarks) -> bool:
        """Whether the records before the offset are no longer the ones that were read."""
        end = self._kept[partition].stop
        if offset > end:
            return True
        if last_read := marks.last_read.get(partition.partition):
            place, timestamp = last_read
            found = await self._read(partition, range(place, place + 1))
            return place >= end or any(record.timestamp != timestamp for record in found)
        if marks.id:
            return False
        # Format 1 stored only the offset. A record that is later than the log's clock, and whose id the log
        # does not know, was never read. The new generation keeps a place from counting as a known id.
        recent = await self._read(partition, range(offset - _LOOK_BACK, offset))
        trial = self._new_draft()
        trial.topics[partition.topic] = TopicMarks(generation=marks.generation + 1)
        trial.add([record for record in recent if record.timestamp > self._head.clock])
        return trial.counts.events > 0

    async def _read(self, partition: TopicPartition, wanted: range) -> list[ConsumerRecord]:
        """Read the wanted records that retention and compaction have left."""
        client, kept = self._client, self._kept[partition]
        start, stop = max(wanted.start, kept.start), min(wanted.stop, kept.stop)
        records: list[ConsumerRecord] = []
        if start < stop:
            client.seek(partition, start)
            while await client.position(partition) < stop:
                fetched = await client.getmany(partition, timeout_ms=20, max_records=len(wanted))
                records += fetched.get(partition, ())
        return [record for record in records if record.offset < stop]
