"""Check that Kafka has the partitions and ACLs for a number of shards, and say what is missing."""

from aiokafka import TopicPartition
from aiokafka.errors import TransactionalIdAuthorizationFailed

from tailwatch.agents.host.vitals import shard_duty
from tailwatch.agents.kafka.admin import Admin, MissingTopicsError
from tailwatch.agents.kafka.clients import consumer
from tailwatch.agents.worker.topics import Topics
from tailwatch.agents.worker.transactions import fence
from tailwatch.config.kafka import Kafka


async def partitions_in_use(kafka: Kafka, topics: Topics, admin: Admin) -> tuple[int, int]:
    """How many partitions of the state changelog reach to the last one ever written, and how many it has."""
    if not (count := (await admin.partition_counts()).get(topics.state)):
        raise MissingTopicsError([topics.state])
    async with consumer(kafka, committed=False) as client:
        ends = await client.end_offsets([TopicPartition(topics.state, number) for number in range(count)])
    return max((each.partition + 1 for each, end in ends.items() if end), default=0), count


async def make_room(kafka: Kafka, topics: Topics, admin: Admin, shards: int) -> str | None:
    """Add partitions where that is allowed. Returns what is left for an administrator to do, if anything."""
    counts, commands = await admin.partition_counts(), []
    for topic, needed in ((topics.state, shards), (topics.deliveries, shards), (topics.owners, shards + 1)):
        if counts.get(topic, 0) < needed and not (
            kafka.create_topics and await admin.add_partitions(topic, needed)
        ):
            commands.append(
                f"kafka-topics.sh --bootstrap-server {kafka.brokers[0]} --alter --topic {topic} "
                f"--partitions {needed}"
            )
    return f"an administrator must add partitions, with `{' && '.join(commands)}`" if commands else None


async def missing_ids(kafka: Kafka, shards: range) -> str | None:
    """Try the transactional ids of shards that do not run yet."""
    for number in shards:
        try:
            async with fence(kafka, shard_duty(number), {}):
                pass
        except TransactionalIdAuthorizationFailed:
            return (
                f"an administrator must permit Write on the transactional id "
                f"{kafka.prefix}.{shard_duty(number)}; `tailwatch topics --config FILE` prints all the ACLs"
            )
    return None
