"""Random queries that are built to cost much, each run on a real shard under a cap on memory and time.

    python -m tests.fuzz.costly --seconds 60 [--seed N]

It prints each query whose compilation or longest step took too long, or whose run needed too much memory.
"""

import argparse
import random
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import DAY
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS
from tailwatch.pipeline.shards.shard import Shard
from tests.properties.in_memory import define
from tests.properties.naive.log import Change
from tests.properties.on_disk import DiskHost
from tests.properties.queries import Query
from tests.properties.streams import START

LONGEST_STEP_SECONDS, MOST_MIB, RUN_SECONDS = 0.25, 500, 1.5
_FIELDS = [
    "resource.data.text",
    "resource.data.list",
    "resource.data.tree",
    "resource.data",
    "resource",
    "resource.id",
]
_TEXTS = ["resource.data.text", "resource.id", "$text", "resource.data.version"]
_REGEXES = [
    "[a-f].{900}!",
    "[a-f][a-z]{14}!",
    "(a|b)*a(a|b){12}!",
    "a.*b.*c.*d!",
    "a" * 400 + "!",
    "\\\\pL{9}!",
]
_PARAMETERS = {"text": "ab" * 50_000, "list": [f"v{n}" for n in range(20_000)]}


def records(rng):
    """Mostly ordinary resources, and a few of about 60 KB."""
    large = {
        "text": "".join(rng.choices("abcdef", k=20_000)),
        "list": list(range(4000)),
        "tree": {f"k{n}": {"on": True} for n in range(1000)},
        "version": "1." * 2000 + "1",
    }
    for number in range(1500):
        data = (
            large | {"n": number}
            if number % 50 == 7
            else {"text": f"t{number}", "n": number, "pad": "x" * 900}
        )
        reported = {"id": f"h{number % 1000}", "type": "host", "workspace_id": "prod", "data": data}
        yield Change(f"e{number}", "updated", START + number * 100, START + number * 100, reported)


def _many(rng, make, joined_by):
    return joined_by.join(make(rng) for _ in range(rng.choice([1, 1, 3, 12, 30, 300, 990])))


def _text(rng):
    text = rng.choice(_TEXTS)
    for _ in range(rng.choice([0, 0, 1, 40])):
        text = f"{rng.choice(['lower', 'upper'])}({text})"
    if rng.random() < 0.3:
        regex = rng.choice([f"({rng.choice(_REGEXES)[:-1]})", "(.*)" * rng.choice([1, 9, 90])])
        form = rng.choice(["string([{}])", "concat({}, resource.data)", "extract({}, REGEX)"])
        for _ in range(rng.choice([1, 1, 3, 10])):
            text = form.format(text).replace("REGEX", f'"{regex}"')
    return text


def _loops(rng):
    term = rng.choice(["n = -1", "n = resource.data.n + 0.5", "contains($list, n)", f"{_text(rng)} is null"])
    for _ in range(rng.choice([1, 1, 2, 3, 20])):
        term = f"any(n in {rng.choice(['resource.data.list', '$list', '[1, 2, 3]'])} where {term})"
    return term


def _term(rng):
    return rng.choice(
        [
            f'{_text(rng)} matches "{rng.choice(_REGEXES)}"',
            f"{rng.choice(_FIELDS[:4])} != {rng.choice(_FIELDS[:4])}",
            f"contains(resource.data.list, {rng.randrange(9000)})",
            f"contains($list, {_text(rng)})",
            f"contains({_text(rng)}, {_text(rng)})",
            f"version({_text(rng)}) < version({_text(rng)})",
            f"{_text(rng)} in $list",
            f"[{rng.choice(_FIELDS)}] = [{rng.choice(_FIELDS)}]",
            _loops(rng),
            f'round(resource.data.n / 7, {rng.choice([2, 400])}) = hour(resource.updated_at, "Asia/Tokyo")',
            f"resource.data.n != {rng.randrange(9000)}",
        ]
    )


def _value(rng):
    return rng.choice([rng.choice(_FIELDS), _text(rng), "$list", f"coalesce({rng.choice(_FIELDS)})"])


def _named(rng, make):
    return ", ".join(f"{each} as c{rng.getrandbits(40)}" for each in _many(rng, make, "\n").split("\n"))


def _aggregate(rng):
    function = rng.choice(["max", "min", "count_distinct", "p95", "sum", "collect", "last"])
    if function == "collect":
        return f"collect(concat(resource.data.n, {_text(rng)}), 100)"
    return f"{function}({'resource.data.n' if function in ('p95', 'sum') else _text(rng)})"


def costly_query(rng):
    where = f" | where {_many(rng, _term, ' or ')} or true" * (rng.random() < 0.4)
    project = f" | project {_named(rng, _value)}" * (rng.random() < 0.7)
    sort = f" | sort by {_many(rng, _text, ', ')} | limit 1000"
    summary = (
        f" | group by {_named(rng, _text)}" * (rng.random() < 0.6) + f" | summarize {_named(rng, _aggregate)}"
    )
    steps = "".join(
        f" then {rng.choice(['true', 'false', 'resource.data.n > a.resource.data.n + 900', _term(rng)])}"
        for _ in range(rng.choice([1, 2, 15]))
    )
    text = rng.choice(
        [
            f"from events{where}{project}",
            f"from events{where}{sort}{project}",
            f"from events{where} | window {rng.choice(['24h every 1m', '1440ms every 1ms', '1h'])}{summary}",
            f"from events{where} | window 1s{summary}, count() as n | where lag(n, 1s) > lag(n, 31d)",
            f'from events{where} | window 1d in "Europe/Berlin"{summary}',
            f"from events{where} | match partition by {_text(rng)} not {_term(rng)} until true within 1h",
            f"from events{where} | window 1ms | summarize count() as n | where n < 1",
            f"from events{where} | match partition by {_text(rng)} a: true{steps} within 1h{project}",
            f"from resources{where}{rng.choice(['', ' | for 1m', sort])}{project}",
            f"from resources{where}{summary}",
        ]
    )
    return Query(text, {name: value for name, value in _PARAMETERS.items() if f"${name}" in text})


def run(host, stream, query, seconds=RUN_SECONDS):
    """What became of it, and the CPU time of its longest step with that step's checkpoint."""
    began = time.process_time()
    try:
        compile_query(query.text, query.parameters)
    except TailwatchError as error:
        return error.code, time.process_time() - began
    longest = time.process_time() - began
    host.begin()
    host.configure([define(query)])
    for at in range(0, len(stream), 100):
        host.append(stream[at : at + 100])
    shard = Shard(0, 1, host.replica, host.store.state, DEFAULT_LIMITS, None, time.thread_time)
    ends = time.thread_time() + seconds
    while shard.has_work and (began := time.thread_time()) < ends:
        if shard.unread:
            shard.step_front(began + 0.004, is_metered=True)
        for principal in () if shard.is_full else list(shard.principals_behind):
            shard.step_behind(principal, time.thread_time() + 0.004)
        host.store.commit(host.store.prepare(shard.checkpoint(), 0))
        longest = max(longest, time.thread_time() - began)
    if reason := shard.members["s"].channel.stop_reason:
        return ("at a limit" if "limits." in reason else f"fault: {reason}"), longest
    return "behind" if shard.has_work else "done", longest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (4 * 1024**3,) * 2)
    stream, ends = [*records(random.Random(0)), START + 2 * DAY], time.monotonic() + options.seconds
    outcomes, findings, peak = {}, 0, 0
    with TemporaryDirectory() as folder:
        host, seed = DiskHost(Path(folder)), options.seed
        while time.monotonic() < ends:
            query = costly_query(random.Random(seed))
            outcome, longest = run(host, stream, query)
            outcomes[outcome] = outcomes.get(outcome, 0) + 1
            before, peak = peak, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            is_fault = outcome.startswith("fault")
            if is_fault or longest > LONGEST_STEP_SECONDS or peak > max(before, MOST_MIB):
                findings += 1
                print(f"seed {seed}: {outcome}, {longest:.2f} s, {peak} MiB: {query.text[:200]}")
            seed += 1
        host.close()
    print(f"seeds {options.seed} to {seed - 1}: {outcomes}; peak {peak} MiB; {findings} findings")
    return findings > 0


if __name__ == "__main__":
    sys.exit(main())
