"""`python -m tests.benchmarks lookups`: each measure's table, and then the targets."""

from contextlib import closing

from tests.benchmarks import targets
from tests.benchmarks.bench import Bench
from tests.benchmarks.checking import BenchmarkError
from tests.benchmarks.cluster import Cluster
from tests.benchmarks.lookups import in_process
from tests.benchmarks.lookups.on_workers import Runs
from tests.support.broker import running_broker
from tests.support.kafka.local import AS_IN_PRODUCTION

MEASURES = ["join", "subscriptions", "change", "tick"]
_RESOURCES_PER_HOST = 10


def run(folder, measures, hosts, contenders, planning_seconds, profiler=None):
    print("\n## Lookups and age")
    judged, failures = [], []
    if "join" in measures or "subscriptions" in measures:
        with running_broker(AS_IN_PRODUCTION) as broker, closing(Cluster(broker.address)) as cluster:
            bench = Bench(
                cluster,
                folder,
                events=0,
                resources=0,
                rounds=1,
                planning_seconds=planning_seconds,
                profiler=profiler,
            )
            runs, failures = Runs(bench, hosts), bench.failures
            if "join" in measures:
                judged += runs.join(contenders)
            if "subscriptions" in measures:
                judged += runs.subscriptions()
            runs.show()
    if "change" in measures:
        judged += in_process.changes(hosts)
    if "tick" in measures:
        judged += in_process.ticks(_RESOURCES_PER_HOST * hosts)
    targets.show(judged)
    if failures:
        raise BenchmarkError("\n\n".join(failures))
    print("Every answer is right.")
