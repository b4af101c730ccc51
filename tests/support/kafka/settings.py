"""Broker settings that hold wherever the test broker runs."""

_YEAR_MS = str(365 * 24 * 60 * 60 * 1000)

SINGLE_NODE_SETTINGS = {
    # A test must notice a topic that the product forgot to create.
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    # Tests write old timestamps, also to topics with a retention of their own, so the sweep must never run.
    "log.retention.ms": "-1",
    "log.retention.check.interval.ms": _YEAR_MS,
    "log.initial.task.delay.ms": _YEAR_MS,
    # The default takes 128 MiB of heap at startup.
    "log.cleaner.dedupe.buffer.size": str(16 * 1024 * 1024),
}
