"""The long run: python -m tests.faults. It exits with 1 if the checker finds anything."""

import argparse
import logging
import pickle
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

from tailwatch.runtime.clock import wall_clock
from tests.faults.checker import Violation, check
from tests.faults.cluster import Cluster
from tests.faults.overseer import StuckError
from tests.faults.plants import PLANTS
from tests.faults.rig import Rig
from tests.faults.schedule import KINDS, Storm, play
from tests.faults.serving import run_serve

_SHOWN = 5


def say(text):
    print(time.strftime("%H:%M:%S"), text, flush=True)


def run_workers(options, folder):
    kinds = [kind for name, kind in KINDS.items() if options.only in name]
    deadline = time.monotonic() + 60 * options.minutes
    with closing(Cluster(options.brokers, options.workers)) as cluster:
        cluster.start()
        with Rig(folder, cluster, options.seed) as rig:
            say(f"a full disk is made with {rig.workers[0].disk.kind}")
            storm = Storm(rig, kinds, options.seed, say)
            try:
                rig.recover()
                storm.run(options.faults, deadline)
                rig.finish()
            except StuckError as error:
                rig.mishaps.append(Violation("stuck", str(error)))
            return {kind.name: storm.counts[kind.name] for kind in kinds}, rig.history(), rig.mishaps


def run_planted(options, folder):
    """Returns whether the checker found every bug."""
    found, random = [], Random(options.seed)
    with closing(Cluster(1, workers=1)) as cluster:
        cluster.start()
        for number, (name, plant) in enumerate(PLANTS.items()):
            (place := folder / f"plant-{number}").mkdir()
            with Rig(place, cluster, options.seed, name) as rig:
                rig.recover()
                time.sleep(8)
                if plant.needs_a_crash:
                    play(rig, [KINDS["kill -9 at a random moment"]], random)
                rig.finish(awaits_sinks=False)
                rules = {each.rule for each in check(rig.history(), wall_clock())}
            found.append(plant.breaks in rules)
            say(f"{'found' if found[-1] else 'MISSED'}: {name} ({', '.join(sorted(rules))})")
    return all(found)


def report(counts, history, violations):
    for name, count in {**counts, "faults in all": sum(counts.values())}.items():
        print(f"{count:7,}  {name}")
    distinct = len({each["deliveryId"] for each in history.deliveries})
    print(
        f"{len(history.source):,} records, {len(history.rejected):,} dead letters, "
        f"{sum(len(offsets) for _, offsets in history.gaps):,} records reported lost to retention; "
        f"{len(history.log):,} batches; {distinct:,} deliveries and {len(history.deliveries) - distinct:,} "
        f"repeats; {len(history.pages):,} webhooks"
    )
    for rule, count in Counter(each.rule for each in violations).items():
        print(f"VIOLATED {count:,} times: {rule}")
        for each in [each for each in violations if each.rule == rule][:_SHOWN]:
            print(f"  {each.detail}")
    print(f"{len(violations):,} violations")


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.faults",
        description="Inject faults into running workers, and check the history.",
        epilog="Example: python -m tests.faults --seed 7 --faults 50",
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200, help="go on until so many have taken effect")
    parser.add_argument("--minutes", type=float, default=120, help="but begin none after so long")
    parser.add_argument("--brokers", type=int, default=3)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--only", default="", metavar="TEXT", help="only the kinds with this in their name")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--serve", type=int, metavar="ROUNDS", help="instead, give serve each fault so often"
    )
    instead.add_argument("--planted", action="store_true", help="instead, plant bugs for the checker to find")
    options = parser.parse_args()
    if not any(options.only in name for name in KINDS):
        parser.error(f"no kind of fault has {options.only!r} in its name")
    logging.disable()  # aiokafka's retries, and the reference's notices
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the disks are unmounted
    folder = Path(tempfile.mkdtemp(prefix="faults-"))
    say(f"seed {options.seed}; the logs and the history go to {folder}")
    if options.planted:
        sys.exit(0 if run_planted(options, folder) else 1)
    run = run_serve(folder, options.seed, options.serve) if options.serve else run_workers(options, folder)
    counts, history, mishaps = run
    (folder / "history.pickle").write_bytes(pickle.dumps(history))
    violations = [*mishaps, *check(history, wall_clock())]
    report(counts, history, violations)
    sys.exit(1 if violations else 0)


if __name__ == "__main__":
    main()
