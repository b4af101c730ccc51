"""A worker on a broker that denies whatever no ACL allows."""

import os
import re
import shlex
import subprocess
from contextlib import closing

import pytest

from tests.support.broker import LocalKafka
from tests.support.kafka.local import java_command
from tests.support.processes import Service, tailwatch
from tests.support.records import change
from tests.support.site import KafkaSite
from tests.support.topics import Topics

pytestmark = pytest.mark.kafka

AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    # The broker itself and the administrator, on the listeners without a login.
    "super.users": "User:ANONYMOUS",
}
TOOLS = {"kafka-topics.sh": "TopicCommand", "kafka-acls.sh": "AclCommand"}


def run_with_kafkas_tools(script, folder):
    for name, tool in TOOLS.items():
        command = shlex.join([*java_command(), f"org.apache.kafka.tools.{tool}"])
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)
    (folder / "topics.sh").write_bytes(script)
    variables = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", folder / "topics.sh"], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]


def test_the_printed_topics_and_acls_are_enough(tmp_path):
    with LocalKafka(secure=True, settings=AUTHORIZER) as kafka:
        kafka.start()
        with closing(Topics(kafka.address)) as topics, closing(KafkaSite(tmp_path, topics)) as site:
            alerts = f"{site.prefix}.alerts"
            site.configure(f"""
                tls = {{ ca_file = "{kafka.ca_file}" }}
                sasl = {{ username = "{kafka.user}", password = {{ env = "SECRET" }} }}
                [sinks.alerts]
                type = "kafka"
                topic = "{alerts}"
                principals = ["alice"]
            """)
            login = {"SECRET": kafka.password, "TAILWATCH_KAFKA_BROKERS": kafka.secure_address}
            creating = tailwatch("worker", "--config", site.config, **login)
            assert creating.returncode == 2
            assert b"it is not permitted; `tailwatch topics" in creating.stderr

            printed = tailwatch("topics", "--config", site.config, TAILWATCH_KAFKA_REPLICATION_FACTOR="1")
            run_with_kafkas_tools(printed.stdout, tmp_path)
            site.start(1, TAILWATCH_KAFKA_CREATE_TOPICS="false", **login)
            assert site.api("alice").put("hosts", "from resources", sinks=["alerts"]).status == 201
            broken = change("broken")
            broken.value = b"{"
            site.send(broken, change("web-1"))

            (alert,) = site.until(lambda: topics.read(alerts))
            assert b"web-1" in alert.value
            assert len(topics.read(f"{site.prefix}.dead-letters")) == 1
            site.until(site.audit)
            site.until(lambda: topics.group_offsets(f"{site.prefix}.sources"))
            (worker,) = site.services
            assert worker.stop() == 0
            assert "Authoriz" not in worker.log and "DescribeConfigs" not in worker.log
            assert "cannot check the number of shards" not in worker.log

            (growing,) = site.start(1, TAILWATCH_SHARDS="3", **login).services
            growing.until_logged("an administrator must add partitions")
            for topic, partitions in re.findall(r"--alter --topic (\S+) --partitions (\d)", growing.log):
                topics.add_partitions(topic, int(partitions))
            growing.until_logged(f"must permit Write on the transactional id {site.prefix}.shard-2")
            assert growing.stop() == 0

            revoke = f"--remove --force --group {site.prefix}.workers --bootstrap-server {kafka.address}"
            run_with_kafkas_tools(f"kafka-acls.sh {revoke}".encode(), tmp_path)
            with_no_group = Service(["worker", "--config", site.config], tmp_path / "refused.log", **login)
            site.services.append(with_no_group)
            with_no_group.until_logged(f"the group {site.prefix}.workers is not permitted")
