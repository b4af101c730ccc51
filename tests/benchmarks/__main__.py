"""python -m tests.benchmarks [PART…]; docs/operations/performance.md gives the method."""

import argparse
import json
import logging
import signal
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import (
    budget,
    joining,
    latency,
    memory,
    replay,
    report,
    scaling,
    streams,
    targets,
    throughput,
    work,
    workers,
)
from tests.benchmarks.bench import Bench
from tests.benchmarks.checking import BenchmarkError
from tests.benchmarks.cluster import Cluster
from tests.benchmarks.contenders import CONTENDERS
from tests.benchmarks.isolation import run as isolation
from tests.benchmarks.lookups import run as lookups
from tests.benchmarks.profiler import Profiler
from tests.support.broker import BrokerUnavailableError, running_broker
from tests.support.kafka.local import AS_IN_PRODUCTION

_TARGET_PARTS = ["throughput", "latency", "workers", "joining", "replay", "scaling"]
_OTHER_PARTS = ["memory", "budget", "streams", "isolation", "lookups"]


def at_least_1000(text):
    if int(text) < 1000:
        raise argparse.ArgumentTypeError("must be at least 1000")
    return int(text)


def work_name(text):
    if not work.is_work(text):
        raise argparse.ArgumentTypeError(f"must be one of {', '.join(work.SINGLES)}, mixed-N or hard-N")
    return text


def part_name(text):
    if text not in _TARGET_PARTS + _OTHER_PARTS:
        raise argparse.ArgumentTypeError(f"must be one of {', '.join(_TARGET_PARTS + _OTHER_PARTS)}")
    return text


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        epilog="Example: python -m tests.benchmarks throughput --only tailwatch --work mixed-1000 --keep",
    )
    add, names = parser.add_argument, list(CONTENDERS)
    count = {"type": at_least_1000, "metavar": "N"}
    others = ", ".join(_OTHER_PARTS)
    add("parts", nargs="*", type=part_name, default=_TARGET_PARTS, help=f"what to measure; also {others}")
    add("--only", nargs="+", choices=names, default=names, help="whom to run")
    add("--work", nargs="+", type=work_name, default=work.STANDARD, help="throughput: what they run")
    add("--spread", nargs="+", type=work_name, default=work.SPREAD, help="workers: what they run")
    add("--stored", **count, default=1_000_000, help="joining: the resources that a new worker must load")
    add("--events", **count, default=400_000, help="records to generate")
    add("--inventory", **count, default=100_000, help="the resources that they concern")
    add("--rounds", type=int, choices=range(1, 10, 2), default=3, help="runs of a cell, for its median")
    add("--keep", action="store_true", help="leave the input on the broker, for later runs")
    add("--seconds", type=float, default=60, metavar="S", help="latency: how long records are sent")
    add("--loads", nargs="+", type=float, default=[0.5, 0.25], help="latency: shares of Tailwatch's peak")
    add("--planning", type=float, default=300, metavar="S", help="the CPU seconds that Flink may plan for")
    add("--json", type=Path, default="var/benchmark.json", metavar="FILE", help="where to save the figures")
    add("--profile", type=Path, metavar="FILE", help="py-spy's record of the last cell: .svg, .json or text")
    add("--py-spy", default="--nonblocking --rate 200", metavar="OPTIONS", help="for `py-spy record`")
    add("--resources", **count, nargs="+", default=[100_000, 1_000_000], help="memory: inventory sizes")
    add("--budgets", nargs="+", default=["256MiB", "512MiB"], metavar="SIZE", help="budget: those to try")
    add("--hosts", **count, default=100_000, help="budget, lookups: how many hosts there are")
    add("--streams", type=int, default=1000, metavar="N", help="streams: how many to hold open")
    add("--row", nargs="+", choices=isolation.ROWS, default=isolation.ROWS, help="isolation: those to run")
    add("--host", nargs="+", choices=isolation.HOSTS, default=isolation.HOSTS, help="isolation: where")
    add("--watch", type=float, default=8, metavar="S", help="isolation: how long each row is watched")
    add("--rate", type=float, default=20, metavar="N", help="isolation: the other tenant's events a second")
    add("--scale", type=float, default=1, metavar="X", help="isolation: a factor for all its sizes")
    add("--measure", nargs="+", choices=lookups.MEASURES, default=lookups.MEASURES, help="lookups: which")
    return parser.parse_args()


def measure_targets(folder, arguments, machine):
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    profiler = arguments.profile and Profiler(arguments.profile, arguments.py_spy)
    with (
        running_broker(AS_IN_PRODUCTION) as broker,
        closing(Cluster(broker.address, arguments.keep)) as cluster,
    ):
        sizes = arguments.events, arguments.inventory, arguments.rounds
        bench = Bench(cluster, folder, *sizes, arguments.planning, profiler)
        parts = {"throughput": lambda: throughput.run(bench, arguments.only, arguments.work)}
        parts["latency"] = lambda: latency.run(bench, arguments.only, arguments.seconds, arguments.loads)
        if "tailwatch" in arguments.only:
            parts["workers"] = lambda: workers.run(bench, arguments.spread)
            parts["joining"] = lambda: joining.run(cluster, folder, arguments.stored, arguments.rounds)
            parts |= {"replay": lambda: replay.run(bench), "scaling": lambda: scaling.run(bench)}
        results = {"machine": machine}
        if set(arguments.parts) & set(_TARGET_PARTS) != {"joining"}:  # which has an input of its own
            results["input"] = bench.dataset().describe()
            print(results["input"])
        for name in (name for name in parts if name in arguments.parts):
            print(f"\n## {name.capitalize()}")
            with bench.surviving():
                results[name] = parts[name]()
            judged = targets.judge(results)
            results["targets"] = [each._asdict() | {"verdict": each.verdict} for each in judged]
            results["failures"] = bench.failures
            arguments.json.write_text(json.dumps(results, indent=2, ensure_ascii=False), encoding="utf-8")
    print("\n## Targets")
    targets.show(targets.judge(results))
    if bench.failures:
        raise BenchmarkError("\n\n".join(bench.failures))
    print("Every answer is right.")


def main():
    arguments = parse_arguments()
    if sys.platform != "linux":
        sys.exit("the benchmark reads /proc, so it needs Linux")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no process or topic is left behind
    logging.getLogger("aiokafka.cluster").setLevel(logging.CRITICAL)  # it reports each topic that we delete
    machine = report.describe_machine()
    print(machine)
    scenarios = {
        "memory": lambda folder: memory.run(folder, arguments.resources),
        "budget": lambda folder: budget.run(folder, arguments.budgets, arguments.hosts),
        "streams": lambda folder: streams.run(folder, arguments.streams, arguments.events // 4, seconds=20),
        "isolation": lambda folder: isolation.run(
            folder, arguments.host, arguments.row, arguments.watch, arguments.scale, arguments.rate
        ),
        "lookups": lambda folder: lookups.run(
            folder,
            arguments.measure,
            arguments.hosts,
            arguments.only,
            arguments.planning,
            arguments.profile and Profiler(arguments.profile, arguments.py_spy),
        ),
    }
    chosen = [scenarios[part] for part in arguments.parts if part in scenarios]
    if set(arguments.parts) & set(_TARGET_PARTS):
        chosen.insert(0, lambda folder: measure_targets(folder, arguments, machine))
    try:
        for scenario in chosen:
            with TemporaryDirectory(prefix="tailwatch-benchmark-") as folder:
                scenario(Path(folder))
    except (BenchmarkError, BrokerUnavailableError) as error:
        sys.exit(f"the benchmark failed: {error}")


if __name__ == "__main__":
    main()
