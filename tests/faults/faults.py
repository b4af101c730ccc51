"""The faults. Each does its harm, mends it, and returns whether it was seen to take effect."""

import shutil
import signal
import time

from tailwatch.pipeline.basics.times import DAY, HOUR, MINUTE
from tailwatch.pipeline.log.entries import Subscribe
from tests.faults.checker import Violation
from tests.faults.disk import DAMAGE, damage
from tests.faults.history import Overtaking
from tests.faults.launched import happens
from tests.faults.overseer import StuckError
from tests.faults.rig import FIRST_PARTITIONS, SESSION_SECONDS
from tests.support.broker import BrokerUnavailableError

CHECKPOINT_STEPS = (
    "before its transaction",
    "after its first write",
    "before the commit",
    "during the commit",
    "after the commit",
    "after the local write",
)
READER_STEPS = ("before it sends", "after it has sent")
_EFFECT_SECONDS = 30
_MOST_SHARDS = 5
"""The workers have 256 MiB, and would refuse to start with more shards."""
_JUMPS = (2 * MINUTE, HOUR, 30 * DAY, 3650 * DAY)

# Of one worker.


def kill(rig, random, worker):
    time.sleep(random.uniform(0, 2))
    was_running = rig.end(worker)
    worker.start()
    return was_running


def kill_at(step, rig, random, worker):
    worker.order(die_at=step)
    return _dies_at(step, rig, worker, 8)


def kill_while_filling(rig, random, worker):
    step = "replica: while it is filled"
    rig.end(worker)
    shutil.rmtree(worker.data_dir)
    worker.start(die_at=step)
    return _dies_at(step, rig, worker, _EFFECT_SECONDS)


def _dies_at(step, rig, worker, seconds):
    if not happens(lambda: not worker.is_running, seconds) and worker.order(die_at=None):
        return False
    rig.end(worker)
    died_there = worker.died_at == step
    worker.start()
    return died_there


def leave_and_join(rig, random, worker):
    rig.leave(worker)
    time.sleep(random.uniform(0, 3))
    worker.start()
    return True


def pause(rig, random, worker):
    """It counts only if another worker took over a duty meanwhile."""
    duties, since = [duty for duty in rig.duties if rig.owner_of(duty) is worker], time.monotonic()
    worker.send_signal(signal.SIGSTOP)
    time.sleep(SESSION_SECONDS)
    others = [each for each in rig.workers if each is not worker]
    replaced = duties and happens(
        lambda: any(other.did.get(duty, 0) > since for other in others for duty in duties), 15
    )
    worker.send_signal(signal.SIGCONT)
    return bool(replaced)


def stall_reader(rig, random, worker):
    """It wakes up within its session, and sends on. It counts only if the sequencer gave it up meanwhile."""
    sequencer = rig.owner_of("sequencer")
    since = len(sequencer.lines)
    worker.send_signal(signal.SIGSTOP)
    given_up = sequencer.logs(f"the reader at {worker.url} ", since, SESSION_SECONDS * 0.6)
    worker.send_signal(signal.SIGCONT)
    return given_up


def cut_network(silently, rig, random, worker):
    links = rig.links_of(worker)
    before = sum(link.hindered for link in links)
    for link in links:
        link.cut(silently)
    time.sleep(random.uniform(1, 2.5 * SESSION_SECONDS))
    for link in links:
        link.mend()
    return sum(link.hindered for link in links) > before


def delete_data(rig, random, worker):
    shutil.rmtree(worker.data_dir, ignore_errors=True)  # from under the running process
    time.sleep(random.uniform(0, 1))
    rig.end(worker)
    shutil.rmtree(worker.data_dir, ignore_errors=True)
    since = len(worker.lines)
    worker.start()
    return worker.logs("filled the replica from Kafka", since)


def corrupt_data(rig, random, worker):
    rig.end(worker)
    database = worker.data_dir / random.choice(("replica", f"shard-{random.randrange(rig.shards)}"))
    is_damaged = any(damage(database, how) for how in random.sample(list(DAMAGE), len(DAMAGE)))
    since = len(worker.lines)
    worker.start()
    return is_damaged and worker.logs("is set aside", since, _EFFECT_SECONDS)


def fill_disk(rig, random, worker):
    since = len(worker.lines)
    with worker.disk.full(worker.process):
        noticed = worker.logs("the disk is full", since, _EFFECT_SECONDS)
        time.sleep(random.uniform(0, 2))
    return noticed


def jump_clock(direction, rig, random, worker):
    since = len(worker.lines)
    worker.order(clock_ahead=direction * random.choice(_JUMPS))
    noticed = worker.logs("this machine's clock is", since, 10)
    time.sleep(random.uniform(1, 3))
    worker.order(clock_ahead=0)
    worker.logs("clock is right again", since, 10)
    return noticed


def start_with_wrong_clock(rig, random, worker):
    """It keeps that clock until it is next restarted."""
    rig.end(worker)
    since = len(worker.lines)
    worker.start(clock_ahead=random.choice((1, -1)) * random.choice(_JUMPS))
    return worker.logs("this machine's clock is", since, _EFFECT_SECONDS)


# Of Kafka, while the workers have faults of their own.


def restart_broker(cleanly, rig, random):
    if not happens(rig.recorder.is_in_sync, pause=1):  # else it might take the last copy but one
        return False
    broker = random.choice(rig.cluster.brokers)
    broker.stop() if cleanly else broker.kill()
    time.sleep(random.uniform(0, 4))
    try:
        broker.start()
    except BrokerUnavailableError:  # on a crowded machine
        broker.start()
    return True


def replay_source(rig, random):
    """As Debezium does when it has lost its place."""
    return bool(rig.feeder.send(lambda: rig.traffic.recent(random.randrange(20, 300))))


def add_partition(rig, random):
    new = rig.traffic.partitions
    rig.recorder.add_partitions(rig.source, new + 1)
    rig.feeder.send(lambda: [rig.traffic.create(new)])
    rig.traffic.partitions += 1
    return True


# Of the rules, while the workers have faults of their own.


def edit_rules(rig, random):
    return _reaches_the_log(rig, lambda: rig.changes.edit(random))


def change_grants(rig, random):
    return _reaches_the_log(rig, lambda: rig.changes.change_grants(random))


def _reaches_the_log(rig, change):
    known = len(rig.batches())
    change()

    def is_there():
        return any(type(each) is Subscribe for *_, batch in rig.batches()[known:] for each in batch.entries)

    return happens(is_there, _EFFECT_SECONDS, 0.5)


# Of all the workers at once.


def lose_source_records(rig, random):
    partition, before = random.randrange(FIRST_PARTITIONS), len(rig.letters()[1])
    for worker in rig.workers:
        worker.send_signal(signal.SIGSTOP)
    for _ in range(3):  # a fetch that was under way may still take the first
        rig.feeder.send(lambda: [rig.traffic.create(partition), rig.traffic.next()])
    end = max(each.offset for each in rig.written() if each.partition == partition) + 1
    rig.removed[partition] = end
    rig.recorder.remove(rig.source, partition, end)
    for worker in rig.workers:
        worker.send_signal(signal.SIGCONT)
    return happens(lambda: len(rig.letters()[1]) > before, _EFFECT_SECONDS, 0.5)


def change_shards(is_interrupted, rig, random):
    """Restart the workers with another number. If `is_interrupted`, one is killed as it moves the data."""
    count = random.choice([each for each in range(1, _MOST_SHARDS + 1) if each != rig.shards])
    rig.changes.set_shards(count)
    since = {worker: len(worker.lines) for worker in rig.workers}

    def have_logged(text):
        return [
            worker for worker in rig.workers if any(text in line for line in worker.lines[since[worker] :])
        ]

    for worker in random.sample(rig.workers, len(rig.workers)):
        rig.end(worker) if is_interrupted and random.random() < 0.5 else rig.leave(worker)
        worker.start()
    movers = happens(lambda: have_logged(f"changing from {rig.shards} to {count} shards"), pause=0.01)
    for mover in movers if is_interrupted else ():
        time.sleep(random.uniform(0, 1))
        rig.end(mover)
        mover.start()
    if not happens(lambda: have_logged(f"the data has {count} shards")):
        raise StuckError(f"the workers do not change from {rig.shards} to {count} shards")
    rig.shards = count
    return bool(movers)


def overtake_shards(rig, random):
    """The shards stand still while the log goes on and loses its beginning, and no replica keeps a copy."""
    rig.traffic.allow_repeats(False)  # event ids are remembered only for as long as the log is kept
    rig.await_sequencing()
    reached = rig.await_deliveries()
    outdated = random.choice([each for each in rig.workers if each is not rig.owner_of("sequencer")])
    rig.end(outdated)
    others = [each for each in rig.workers if each is not outdated]
    if not all(worker.order(hold_shards=True) for worker in others):
        rig.mishaps.append(Violation("crash", "a worker does not answer the harness"))
    # Three batches on, since one that was being committed may not have been readable yet.
    held = _await_batches(rig, 3)[-1][2].head.global_seq
    *_, (_, _, last_removed), (offset, _, _) = _await_batches(rig, 3)
    for worker in others:
        rig.end(worker)
        shutil.rmtree(worker.data_dir)
    rig.recorder.remove(rig.log_topic, 0, offset)
    rig.overtakings.append(Overtaking(reached, held, last_removed.head.global_seq))
    rig.feeder.send(lambda: rig.traffic.allow_repeats(True) or [])
    since = len(outdated.lines)
    for worker in rig.workers:
        worker.start()
    return outdated.logs("has passed this worker's replica", since)


def _await_batches(rig, count):
    """Returns those with entries, once there are this many more."""

    def with_entries():
        return [each for each in rig.batches() if each[2].entries]

    wanted = len(with_entries()) + count
    happens(lambda: len(with_entries()) >= wanted, pause=0.3)
    return with_entries()
