"""Brokers, workers, traffic and receivers, set up together, and the history that they leave."""

import json
import re
import time
from contextlib import ExitStack, closing

from tailwatch.pipeline.log.entries import Event
from tailwatch.tables.log.batches import decode_batch
from tailwatch.tables.storage.frames import Joiner
from tests.faults.changing import Changes
from tests.faults.checker import lacking, sinks_follow_changes, still_firing
from tests.faults.cluster import Cluster
from tests.faults.feeder import Feeder
from tests.faults.history import History, Written
from tests.faults.launched import Launched, happens
from tests.faults.overseer import Overseer, StuckError
from tests.faults.pager import Pager
from tests.faults.recorder import Recorder
from tests.faults.reference import reference
from tests.faults.workload import HORIZON, SHARDS, Traffic, write_configuration
from tests.support.processes import PATIENCE_SECONDS
from tests.support.records import event_id

SESSION_SECONDS = 4
FIRST_PARTITIONS = 2


class Rig(Overseer):
    def __init__(self, folder, cluster: Cluster, seed, plant=None):
        super().__init__()
        self.cluster, self.recorder = cluster, Recorder(cluster.addresses)
        self.prefix = folder.name
        self.source, self.log_topic = f"{self.prefix}-outbox", f"{self.prefix}.log"
        self.traffic = Traffic(seed, FIRST_PARTITIONS)
        self.shards = SHARDS
        self.removed, self.overtakings = {}, []
        self._folder, self._plant = folder, plant
        self._batches, self._frames_read, self._joiner = [], 0, Joiner(self.log_topic)

    def __enter__(self):
        with ExitStack() as stack:
            self._pager = stack.enter_context(closing(Pager().start()))
            config = self._configure()
            self.changes = Changes(config, self._pager.url)
            self.recorder.create(self.source, FIRST_PARTITIONS)
            self.workers = []
            for number, links in enumerate(self.cluster.links):
                brokers = ",".join(link.address for link in links)
                worker = Launched(
                    f"worker-{number}", "worker", config, self._plant, TAILWATCH_KAFKA__BROKERS=brokers
                )
                self.workers.append(stack.enter_context(closing(worker)))
                worker.start()
            self.feeder = stack.enter_context(
                closing(Feeder(self.cluster.addresses, self.source, self.traffic))
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def duties(self):
        return ["sequencer", *(f"shard-{number}" for number in range(self.shards))]

    def links_of(self, worker):
        return self.cluster.links[self.workers.index(worker)]

    def owner_of(self, duty):
        return max(self.workers, key=lambda worker: worker.did.get(duty, 0))

    def recover(self, workers=None):
        """Wait until these workers, or all, are ready, and every duty has committed anew."""
        since, workers = time.monotonic(), workers or self.workers

        def idle():
            self._restart_the_dead(workers)
            duties = [duty for duty in self.duties if self.owner_of(duty).did.get(duty, 0) < since]
            return duties or [worker.name for worker in workers if not worker.is_ready()]

        if not happens(lambda: not idle(), 2 * PATIENCE_SECONDS, 0.2):
            raise StuckError(f"nothing comes of {', '.join(idle())}")

    def batches(self):
        """The whole log so far: each batch's first offset, its packed form, and the batch."""
        records = self.recorder.read(self.log_topic)
        for record in records[self._frames_read :]:
            if packed := self._joiner.add(record.value):  # none here needs more than one frame
                self._batches.append((record.offset, packed, decode_batch(packed)))
        self._frames_read = len(records)
        return self._batches

    def head(self):
        return self.batches()[-1][2].head

    def written(self):
        records = self.recorder.read(self.source, self.traffic.partitions)
        return [Written(each.partition, each.offset, event_id(each)) for each in records]

    def letters(self):
        """The places of the rejected records, and the gaps."""
        rejected, gaps = [], []
        for letter in self.recorder.read(f"{self.prefix}.dead-letters"):
            facts = {name.removeprefix("tailwatch."): value.decode() for name, value in letter.headers}
            if gap := re.match(r"gap: Kafka removed offsets (\d+) to (\d+)", facts["cause"]):
                gaps.append((int(facts["partition"]), range(int(gap[1]), int(gap[2]) + 1)))
            else:
                rejected.append((int(facts["partition"]), int(facts["offset"])))
        return rejected, gaps

    def deliveries(self):
        return [json.loads(each.value)["data"] for each in self.recorder.read(f"{self.prefix}.alerts")]

    def await_sequencing(self):
        """Of all that has been made so far."""
        self.feeder.send(list)
        ends = {each.partition: each.offset + 1 for each in self.written()}

        def is_read():
            self._restart_the_dead()
            offsets = self.head().offsets.get(self.source, {})
            return all(offsets.get(partition, 0) >= end for partition, end in ends.items())

        if not happens(is_read, pause=0.3):
            raise StuckError("the source is not read to its end")

    def await_deliveries(self):
        """Of the log as it is now. Returns its end. If some never come, the checker says which."""
        batches = list(self.batches())
        expected = reference([packed for _, packed, _ in batches], self.overtakings)
        happens(lambda: not lacking(expected, self.deliveries()), pause=0.3)
        return batches[-1][2].head.global_seq

    def finish(self, awaits_sinks=True):
        """End the traffic and every alert, wait for the last timers, and stop the workers."""
        self.feeder.is_flowing = False
        self.feeder.send(self.traffic.delete_all)
        self.await_sequencing()
        last = max(
            each.stamp for *_, batch in self.batches() for each in batch.entries if type(each) is Event
        )
        if not happens(lambda: self.head().clock > last + HORIZON, pause=0.3):
            raise StuckError("the log's clock stands still")
        if awaits_sinks:
            self.await_deliveries()
            happens(lambda: not still_firing(self._pager.pages()), pause=0.3)
            terms, pager = self.changes.terms, self._pager
            happens(
                lambda: not sinks_follow_changes(terms, self.deliveries(), pager.pages(), self._stalled()),
                pause=0.3,
            )
        self._restart_the_dead()
        for worker in self.workers:
            self.leave(worker)

    def history(self):
        rejected, gaps = self.letters()
        log = [packed for _, packed, _ in self.batches()]
        parts = self.traffic.facts, self.written(), log, rejected, self.deliveries(), self._pager.pages()
        return History(*parts, self.changes.terms, gaps, self.removed, self.overtakings, self._stalled())

    def _stalled(self):
        return set().union(*(worker.stalled.copy() for worker in self.workers))

    def _restart_the_dead(self, workers=None):
        for worker in workers or self.workers:
            if not worker.is_running:
                self.end(worker)
                worker.start()

    def _configure(self):
        kafka = f"""
            [kafka]
            brokers = {self.cluster.addresses}
            source_topics = ["{self.source}"]
            prefix = "{self.prefix}"
            session_timeout = "{SESSION_SECONDS}s"
            replication_factor = {len(self.cluster.brokers)}
        """
        sink = f'type = "kafka"\ntopic = "{self.prefix}.alerts"'
        return write_configuration(self._folder, "127.0.0.1:0", sink, self._pager.url, kafka)
