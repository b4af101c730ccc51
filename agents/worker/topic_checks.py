"""Check the settings of an existing topic, which an administrator or an earlier release may have made."""

from collections.abc import Collection, Iterator, Mapping

from tailwatch.agents.kafka.admin import TopicSpec
from tailwatch.config.kafka import Replication
from tailwatch.pipeline.basics.times import DAY

TOMBSTONE_LIFE = DAY
"""The least `delete.retention.ms` that a changelog's readers rely on. It is Kafka's default."""


def fault(spec: TopicSpec, actual: Mapping[str, str]) -> str | None:
    """Why a worker cannot use the topic at all."""
    policy = spec.settings.get("cleanup.policy")
    if policy and actual.get("cleanup.policy", policy) != policy:
        return f"would lose data: change its cleanup.policy to {policy}"
    if policy == "compact" and int(actual.get("delete.retention.ms", TOMBSTONE_LIFE)) < TOMBSTONE_LIFE:
        return (
            f"forgets deletions before a worker that is away can read them: raise its delete.retention.ms to "
            f"at least {TOMBSTONE_LIFE}, and empty the data_dir of each worker, which may have missed some"
        )
    return None


def risks(wanted: Replication, replicas: int, actual: Mapping[str, str]) -> Iterator[str]:
    """How a topic could lose what Kafka has acknowledged, or stop taking more."""
    if replicas < wanted.replicas:
        yield f"has a replication factor of only {replicas}; raise it to {wanted.replicas}"
    if not actual:
        yield "cannot be checked for safe settings; permit DescribeConfigs on it"
        return
    in_sync = int(actual.get("min.insync.replicas", wanted.in_sync))
    if in_sync < wanted.in_sync:
        yield f"could lose acknowledged records; raise its min.insync.replicas to {wanted.in_sync}"
    elif in_sync > wanted.in_sync and in_sync >= replicas:
        yield f"takes no writes while a broker restarts; lower its min.insync.replicas to {wanted.in_sync}"
    if actual.get("unclean.leader.election.enable") == "true":
        yield "could lose acknowledged records; set its unclean.leader.election.enable to false"


def short_retention(spec: TopicSpec, actual: Mapping[str, str]) -> Iterator[str]:
    wanted = int(spec.settings.get("retention.ms", 0))
    if 0 <= int(actual.get("retention.ms", wanted)) < wanted:
        yield f"keeps less than the configured retention; set its retention.ms to {wanted}"


def too_long(spec: TopicSpec, actual: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """The wanted values of those durations that the topic has set longer, or to -1, which means for ever."""
    return {
        name: spec.settings[name]
        for name in names
        if name in actual and not 0 <= int(actual[name]) <= int(spec.settings[name])
    }


def too_small(spec: TopicSpec, actual: Mapping[str, str]) -> dict[str, str]:
    """The wanted limit on each partition's bytes, if the topic's is lower. Fewer shards each need more."""
    wanted = spec.settings.get("retention.bytes", "-1")
    return {"retention.bytes": wanted} if 0 <= int(actual.get("retention.bytes", -1)) < int(wanted) else {}
