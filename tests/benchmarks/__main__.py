"""python -m tests.benchmarks [throughput|memory|budget|streams]"""

import argparse
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import budget, memory, report, streams, throughput
from tests.benchmarks.checking import BenchmarkError
from tests.benchmarks.contenders import CONTENDERS
from tests.support.broker import BrokerUnavailableError


def at_least_1000(text):
    if int(text) < 1000:
        raise argparse.ArgumentTypeError("must be at least 1000")
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, names = parser.add_argument, [contender.name for contender in CONTENDERS]
    count = {"type": at_least_1000, "metavar": "N"}
    add(
        "scenario",
        nargs="?",
        choices=["throughput", "memory", "budget", "streams"],
        default="throughput",
        help="what to measure",
    )
    add("--events", **count, default=200_000, help="throughput: records to generate")
    add("--faust-events", **count, default=50_000, help="throughput: how many of them plain Faust reads")
    add("--only", nargs="+", choices=names, default=names, help="throughput: whom to run")
    add("--resources", **count, nargs="+", default=[100_000, 1_000_000], help="memory: inventory sizes")
    add("--budgets", nargs="+", default=["256MiB", "512MiB"], metavar="SIZE", help="budget: those to try")
    add("--hosts", **count, default=100_000, help="budget: how many the view holds")
    add("--streams", type=int, default=1000, metavar="N", help="streams: how many to hold open")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    if sys.platform != "linux":
        sys.exit("the benchmark reads /proc, so it needs Linux")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no process or topic is left behind
    report.describe_machine()
    try:
        with TemporaryDirectory(prefix="tailwatch-benchmark-") as folder:
            if arguments.scenario == "memory":
                memory.run(Path(folder), arguments.resources)
            elif arguments.scenario == "budget":
                budget.run(Path(folder), arguments.budgets, arguments.hosts)
            elif arguments.scenario == "streams":
                streams.run(Path(folder), arguments.streams, arguments.events // 2, seconds=20)
            else:
                chosen = [contender for contender in CONTENDERS if contender.name in arguments.only]
                throughput.run(Path(folder), chosen, arguments.events, arguments.faust_events)
    except (BenchmarkError, BrokerUnavailableError) as error:
        sys.exit(f"the benchmark failed: {error}")


if __name__ == "__main__":
    main()
