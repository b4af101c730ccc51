"""The text of the files that `tailwatch init` writes."""

import json
from collections.abc import Mapping, Sequence

SETTINGS = """\
#:schema schemas/configuration.schema.json
# Paths are relative to this file. Edits to sinks, subscriptions and the policy apply while it runs.
data_dir = "var"
policy = "policy.toml"

[http]
listen = "127.0.0.1:8470"
{inputs}
# It seals cursors and secret parameters. Every worker needs the same.
[[keyring.keys]]
id = "first"
secret = {{ file = "secrets/keyring.key" }}

# The other types are alertmanager, apprise (Slack, mail, PagerDuty), webhook, kafka and insight.
[sinks.alerts]
type = "file"
path = "alerts.jsonl"
principals = ["alice", "ops"]  # who may also choose it in the console or the API

# Five seconds is for trying it out. For a pager, make it minutes, here and in tailwatch.test.toml.
"""
"""How every configuration begins. Its first rule follows."""

_RULE = """\
# Kessel keeps a resource, with a UUID for its id, for each reporter of a cluster, and each of them alerts.
# For one alert a cluster, group by resource.data.external_cluster_id.
[subscriptions.failed-clusters]
principal = "alice"
sinks = ["alerts"]
alert = {{ severity = "critical", summary = "{{cluster}} has failed" }}
query = '''
from resources
| where resource.data.cluster_status = "FAILED"
| for 5s
| project resource.id as cluster
'''
"""

_KAFKA = """
[kafka]
brokers = {brokers}
# It stays empty unless inventory-api has `storage.outbox-mode: wal`.
source_topics = [{topic}]
prefix = "tailwatch"  # of its own topics; give each installation its own
# heartbeat_topic = "outbox.event.kessel.heartbeats"  # so that a stalled connector raises no false alerts
# tls = true
# sasl = {{ username = "tailwatch", password = {{ env = "KAFKA_PASSWORD" }} }}
"""

_POLICY = """\
#:schema schemas/policy.schema.json
# Who may see what. Only each token's digest is here; the token is in secrets/NAME.token.
# A live Kessel's workspace ids are UUIDs: write those in place of prod and prod-eu.

[workspaces]  # child = parent
prod-eu = "prod"

# An operator sees everything, and may send events and ask for the status.
[principals.ops]
all = true
tokens = ["{ops}"]

# Alice sees prod, and the workspaces below it.
[principals.alice]
grants = [{{ workspace = "prod" }}]
tokens = ["{alice}"]
"""

TEST = """\
#:schema schemas/test.schema.json
# Run it with: tailwatch test tailwatch.test.toml
config = "tailwatch.toml"

[[test]]
name = "a cluster that stays failed fires, and resolves"
events = [
  { at = "0s", id = "eu-1", type = "k8s_cluster", workspace = "prod", data.cluster_status = "FAILED" },
  { at = "1h", id = "eu-1", data.cluster_status = "READY" },
]
expect.failed-clusters = [
  { at = "5s", kind = "enter", row.cluster = "eu-1" },
  { at = "1h", kind = "leave", row.cluster = "eu-1" },
]

[[test]]
name = "a short failure, or one that alice may not see, tells nobody"
events = [
  { at = "0s", id = "eu-1", type = "k8s_cluster", workspace = "prod", data.cluster_status = "FAILED" },
  { at = "0s", id = "us-1", type = "k8s_cluster", workspace = "staging", data.cluster_status = "FAILED" },
  { at = "4s", id = "eu-1", data.cluster_status = "READY" },
]
expect.failed-clusters = "nothing"
"""

GITIGNORE = "/var/\n/alerts.jsonl\n"
PRINCIPALS = ("ops", "alice")


def configuration(brokers: Sequence[str], topic: str | None = None) -> str:
    kafka = (
        _KAFKA.format(
            brokers=json.dumps(brokers, ensure_ascii=False),
            topic=json.dumps(topic or "outbox.event.kessel.resources"),
        )
        if brokers
        else ""
    )
    return (SETTINGS + _RULE).format(inputs=kafka)


def policy(digests: Mapping[str, str]) -> str:
    return _POLICY.format_map(digests)
