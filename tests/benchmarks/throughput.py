"""Every contender on the same records, one after another."""

from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import report
from tests.benchmarks.cluster import Cluster
from tests.benchmarks.contenders import FAUSTS
from tests.benchmarks.contenders.base import Trial
from tests.benchmarks.dataset import make_dataset
from tests.benchmarks.measure import WARM_UP_SHARE, measure
from tests.benchmarks.records import PARTITIONS, WORKSPACES, start_time
from tests.support.broker import running_broker

_RATIOS = ["vs plain", "vs tuned"]
_HEADINGS = ["contender", "work", "alerts", "events/s", *_RATIOS, "events/CPU s", *_RATIOS, "peak MiB"]


def run(folder, contenders, events, faust_events):
    start, results = start_time(events), []
    with running_broker() as broker, closing(Cluster(broker.address)) as cluster:

        @cache
        def dataset_of(count):
            report.progress(f"generating {count:,} records")
            dataset = make_dataset(cluster, folder, count, start)
            _describe(dataset)
            return dataset

        for contender in contenders:
            dataset = dataset_of(min(events, faust_events) if contender in FAUSTS else events)
            for workload in contender.workloads:
                report.progress(f"running {contender.name}: {workload.name}")
                with TemporaryDirectory(dir=folder) as own:
                    measured = measure(contender, Trial(workload, dataset, cluster, Path(own)))
                results.append((contender, workload, measured))
    _print_results(results)
    if any(peer in contenders for peer in FAUSTS) and faust_events < events:
        print(f"Faust reads only the first {faust_events:,} records.")


def _describe(dataset):
    facts = dataset.facts
    print(
        f"Input: {len(facts):,} records of {dataset.value_bytes / len(facts):,.0f} bytes on average, "
        f"{len(facts) - len({fact.event_id for fact in facts}):,} of them redeliveries; "
        f"{len({fact.resource_id for fact in facts}):,} resources, {WORKSPACES:,} workspaces, "
        f"{PARTITIONS} partitions"
    )


def _print_results(results):
    rates = {contender.name: _rates(each) for contender, _, each in results}
    peers = [rates.get(peer.name, (None, None)) for peer in FAUSTS]
    rows = []
    for contender, workload, measured in results:
        cells = [contender.name, workload.name, f"{measured.alerts:,}"]
        for rate, *peer_rates in zip(_rates(measured), *peers, strict=True):
            cells.append(f"{rate:,.0f}" if rate else "-")
            cells += [f"{rate / peer:.1f}×" if rate and peer else "-" for peer in peer_rates]
        rows.append([*cells, report.mebibytes(measured.peak_bytes)])
    report.table(_HEADINGS, rows, text_columns=2)
    print(
        f"Every answer is right. Timed from the alert {WARM_UP_SHARE:.0%} into the records to the last alert."
    )
    for name in dict.fromkeys(contender.name for contender, _, _ in results if contender.timed_from_launch):
        print(f"{name} is timed from its launch, because it reads the whole file before its first alert.")


def _rates(measured):
    return [measured.events / spent if spent else None for spent in (measured.seconds, measured.cpu_seconds)]
