"""A worker's topics and ACLs, in the forms that Kafka's administrators use."""

import json
import re
import shlex
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import yaml

from tailwatch.agents.worker.needs import TENANT_WARNING, Needs
from tailwatch.pipeline.basics.errors import TailwatchError

_RESOURCE_FLAGS = {"topic": "--topic", "group": "--group", "transactionalId": "--transactional-id"}
_KUBERNETES_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]+(-+[a-z0-9]+)*(\.[a-z0-9]+(-+[a-z0-9]+)*)*").fullmatch


def as_shell(needs: Needs, user: str) -> str:
    def command(program: str, lines: Iterable[Iterable[str]]) -> str:
        first = f'{program} {shlex.quote("--bootstrap-server=" + ",".join(needs.brokers))} "$@"'
        return " \\\n  ".join([first, *map(shlex.join, lines)])

    commands = [
        command(
            "kafka-topics.sh",
            [
                ["--create", "--if-not-exists", f"--topic={topic.name}"],
                [f"--partitions={topic.partitions}", f"--replication-factor={needs.replication.replicas}"],
                *([f"--config={name}={value}"] for name, value in topic.settings.items()),
            ],
        )
        for topic in needs.topics
    ]
    for operations in dict.fromkeys(acl.operations for acl in needs.acls):
        alike = (acl for acl in needs.acls if acl.operations == operations)
        lines = [
            ["--add", f"--allow-principal=User:{user}"],
            [f"--operation={operation}" for operation in operations],
            *([f"{_RESOURCE_FLAGS[acl.type]}={acl.name}"] for acl in alike),
        ]
        commands.append(command("kafka-acls.sh", lines))
    header = (
        f"#!/bin/sh\n# {TENANT_WARNING}\n"
        "# Arguments go to each command: sh topics.sh --command-config admin.properties\nset -eu"
    )
    return "\n\n".join([header, *commands]) + "\n"


def as_strimzi(needs: Needs, user: str, cluster: str) -> str:
    def resource(kind: str, name: str, spec: dict[str, Any]) -> dict[str, Any]:
        metadata = {"name": name, "labels": {"strimzi.io/cluster": cluster}}
        return {"apiVersion": "kafka.strimzi.io/v1", "kind": kind, "metadata": metadata, "spec": spec}

    user_name = user.removeprefix("CN=")
    if not _KUBERNETES_NAME(user_name):
        raise TailwatchError(
            "invalid_parameter",
            "Strimzi names a user in lower-case letters, digits, dots and dashes; "
            "give --user NAME or CN=NAME",
        )
    topics = [
        resource(
            "KafkaTopic",
            _resource_name(topic.name),
            {
                "topicName": topic.name,
                "partitions": topic.partitions,
                "replicas": needs.replication.replicas,
                "config": topic.settings,
            },
        )
        for topic in needs.topics
    ]
    acls = [
        {
            "resource": {"type": acl.type, "name": acl.name, "patternType": "literal"},
            "operations": list(acl.operations),
        }
        for acl in needs.acls
    ]
    spec = {
        "authentication": {"type": "scram-sha-512" if user == user_name else "tls"},
        "authorization": {"type": "simple", "acls": acls},
    }
    resources = [*topics, resource("KafkaUser", user_name, spec)]
    return f"# {TENANT_WARNING}\n{yaml.safe_dump_all(resources, sort_keys=False)}"


def as_json(needs: Needs, user: str) -> str:
    topics = [
        {
            "name": topic.name,
            "internal": topic.name not in needs.alert_topics,
            "partitions": topic.partitions,
            "replicationFactor": needs.replication.replicas,
            "config": topic.settings,
        }
        for topic in needs.topics
    ]
    acls = [acl._asdict() for acl in needs.acls]
    document = {"warning": TENANT_WARNING, "topics": topics, "principal": f"User:{user}", "acls": acls}
    return json.dumps(document, indent=2) + "\n"


def _resource_name(topic: str) -> str:
    """Turn a topic's name into a valid Kubernetes name. A digest keeps `A_b` and `a-b` apart."""
    if _KUBERNETES_NAME(topic):
        return topic
    words = re.findall(r"[a-z0-9]+", topic.lower())
    return "-".join([*words, sha256(topic.encode()).hexdigest()[:8]])
