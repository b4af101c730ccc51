"""Flink SQL: every subscription as an INSERT of one statement set, over one shared view of changes."""

import re
import shutil
from contextlib import closing, contextmanager
from pathlib import Path

from tests.benchmarks.cache import cached_folder
from tests.benchmarks.checking import BenchmarkError
from tests.benchmarks.contenders.base import Running
from tests.benchmarks.environments import environment_with, run_tool
from tests.benchmarks.process import Process
from tests.benchmarks.work.base import listed

REQUIREMENT, CONNECTOR = "apache-flink==2.3.0", "flink-sql-connector-kafka:5.0.0-2.2"
_PROGRAMS = Path(__file__).parents[1] / "programs"
_MANY = 100
_DATA_FIELDS = {
    "pending": ("pending_updates", "INT"),
    "status": ("cluster_status", "STRING"),
    "platform": ("cloud_platform", "STRING"),
    "version": ("kube_version", "STRING"),
    "nodes": ("nodes", "ARRAY<ROW<name STRING>>"),
    "severity": ("severity", "STRING"),
    "disabled": ("disabled", "BOOLEAN"),
}
_COLUMNS = {
    "type": "{}.metadata.resource_type",
    "workspace": "{}.metadata.workspace_id",
    **{column: f"{{}}.resource_data.{field}" for column, (field, _) in _DATA_FIELDS.items()},
    "nodes": "CARDINALITY({}.resource_data.nodes)",
}


def adapt(subscription):
    return subscription._replace(rule=subscription.rule.stand_in or subscription.rule)


@contextmanager
def start(trial, whole=False, script=None):
    """`script` gives a trial's SQL, in place of that of its subscriptions."""
    if not shutil.which("java"):
        raise BenchmarkError("Flink needs a JDK, 17 or later, and there is no `java` on the PATH")
    (home,) = environment_with(REQUIREMENT).parent.glob("lib/*/site-packages/pyflink")
    settings, job = trial.folder / "flink.properties", trial.folder / "job.sql"
    settings.write_text("".join(f"{name}={value}\n" for name, value in _settings(trial).items()))
    job.write_text(script(trial) if script else _script(trial, whole))
    command = [
        "java",
        *re.findall(r"--add-\S+", (home / "conf" / "config.yaml").read_text()),
        "-XX:+UseParallelGC",
        "-Xmx4g" if len(trial.subscriptions) > _MANY else "-Xmx1g",
        "-XX:ReservedCodeCacheSize=512m",
        f"-Djava.io.tmpdir={trial.folder}",
        *("-cp", f"{home}/lib/*:{_connector()}/*"),
        *(_PROGRAMS / "Flink.java", settings, job),
    ]
    with closing(Process(command, trial.folder)) as process:
        process.until(lambda: "The job is submitted" in process.log, trial.planning_seconds)
        yield Running(process)


def join_script(trial):
    names = {"source": trial.source, "alerts": trial.alerts, "group": trial.name}
    return (_PROGRAMS / "flink_join.sql").read_text().format(brokers=trial.cluster.address, **names)


def _connector():
    def download(folder):
        options = f"-Dartifact=org.apache.flink:{CONNECTOR}", f"-DoutputDirectory={folder}"
        run_tool("mvn", "--batch-mode", "--quiet", "dependency:copy", *options)

    return cached_folder(CONNECTOR.replace(":", "-"), download)


def _settings(trial):
    many = len(trial.subscriptions) > _MANY
    return {
        "parallelism.default": 1,
        "pipeline.object-reuse": "true",
        "restart-strategy.type": "none",
        "rest.bind-address": "127.0.0.1",
        "heartbeat.timeout": "10min",
        "pekko.ask.timeout": "10min",
        "state.backend.type": "rocksdb",
        "state.backend.rocksdb.use-bloom-filter": "true",
        "execution.checkpointing.interval": "60s" if many else "10s",
        "execution.checkpointing.incremental": "true",
        "execution.checkpointing.dir": (trial.folder / "checkpoints").as_uri(),
        "execution.buffer-timeout.interval": "5ms" if trial.live else "100ms",
        "taskmanager.memory.managed.size": "2g" if many else "512m",
        "taskmanager.memory.network.min": "256m" if many else "64m",
        "taskmanager.memory.network.max": "256m" if many else "64m",
        "table.local-time-zone": "UTC",
        # Without this, each query would read the topic and keep the resources for itself.
        "table.optimizer.reuse-optimize-block-with-digest-enabled": "true",
    }


def _script(trial, whole):
    inserts = "".join(map(_insert, trial.subscriptions))
    columns = [name for name in _COLUMNS if re.search(rf"\b(old_)?{name}\b", inserts)]
    tables = (_PROGRAMS / "flink.sql").read_text()
    after = "CASE WHEN operation = 'deleted' THEN old_{0} ELSE `{0}` END AS `{0}`, old_{0}"
    tables = tables.format(
        source=trial.source,
        alerts=trial.alerts,
        brokers=trial.cluster.address,
        group=trial.name,
        after_and_before=", ".join(map(after.format, columns)),
        **(_keeping_all if whole else _keeping_only)(columns),
    )
    return tables + inserts


def _keeping_only(columns):
    """Just the columns that some query reads are parsed and stored."""
    fields = [_DATA_FIELDS[name] for name in _DATA_FIELDS if name in columns or name == "pending"]
    data = ", ".join(map(" ".join, fields))
    return {
        "parsed": f"metadata ROW<resource_type STRING, workspace_id STRING>, resource_data ROW<{data}>",
        "reported": _read_from("payload.data", columns),
        "stored": ", ".join(f"LAG(`{name}`) OVER resource AS old_{name}" for name in columns),
        "previous": "*",
    }


def _keeping_all(columns):
    """The whole resource is parsed and stored, as the other contenders do."""
    return {
        "parsed": (_PROGRAMS / "flink_resource.sql").read_text(),
        "reported": f"payload.data AS whole, {_read_from('payload.data', columns)}",
        "stored": "LAG(whole) OVER resource AS former",
        "previous": f"*, {_read_from('t.former', columns, prefix='old_')}",
    }


def _read_from(row, columns, prefix=""):
    return ", ".join(f"{_COLUMNS[name].format(row)} AS `{prefix}{name}`" for name in columns)


def _insert(subscription):
    seen = was_seen = "TRUE"
    if subscription.workspaces:
        seen = f"workspace IN ({listed(sorted(subscription.workspaces), quote=chr(39))})"
        was_seen = f"old_{seen}"
    select = subscription.rule.sql.format(name=subscription.name, seen=seen, was_seen=was_seen)
    return f"INSERT INTO alerts {select};\n"
