"""Print the status as tables on a terminal."""

import sys
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.table import Column, Table
from rich.text import Text

from tailwatch.cli.errors import printable
from tailwatch.cli.printing.table import Screen
from tailwatch.models.base import Json

_MIB = 1024 * 1024
_Row = Sequence[object]


def print_status(status: Json) -> None:
    screen = Screen(width=None if sys.stdout.isatty() else 1000)
    screen.print(Text("Well.", "bold green") if status["well"] else Text("Unwell.", "bold red"))
    for word, style in (("problem", "red"), ("warning", "yellow")):
        for sentence in status[f"{word}s"]:
            screen.print(Text.assemble((f"{word}: ", style), printable(sentence)))
    for names, rows in (
        (("worker", "ready", "clock delay", "replica lag", "dead letters", "MiB"), _workers(status)),
        (("duty", "worker", "lag", "delay", "subscriptions", "stopped"), _duties(status)),
        (("source topic", "partitions", "read by"), _readers(status)),
        (("sink", "state", "backlog", "oldest", "sent", "parked"), _sinks(status)),
    ):
        if (table := _table(names, rows)).rows:
            screen.print(Text())
            screen.print(table)


def _workers(status: Json) -> Iterator[_Row]:
    for worker in status["workers"]:
        yield (
            worker["url"],
            "no" if worker["unready"] else "yes",
            _seconds(worker["clockDelaySeconds"]),
            worker["kafka"] and worker["kafka"]["replicaLag"],
            worker["records"]["rejected"] + worker["sourceGaps"],
            worker["memoryBytes"] // _MIB,
        )
    for url in status["silentWorkers"]:
        yield url, "silent"


def _duties(status: Json) -> Iterator[_Row]:
    workers = {worker["url"]: worker for worker in status["workers"]}
    for duty, url in status["owners"].items():
        if url is None:
            yield duty, "none"
            continue
        worker = workers[url]
        if shard := next((each for each in worker["shards"] if duty == f"shard-{each['number']}"), None):
            stages = shard["subscriptions"]
            delay = _seconds(shard["delaySeconds"])
            yield duty, url, shard["lag"], delay, sum(stages.values()), stages["stopped"]
        else:
            lag = worker["kafka"] and sum(worker["kafka"]["sourceLag"].values())
            yield duty, url, lag, _seconds(worker["clockDelaySeconds"])


def _readers(status: Json) -> Sequence[_Row]:
    return sorted(
        (topic, ", ".join(map(str, partitions)), worker["url"])
        for worker in status["workers"]
        for topic, partitions in (worker["kafka"] or {}).get("reading", {}).items()
    )


def _sinks(status: Json) -> Iterator[_Row]:
    for sink in status["sinks"]:
        state = "paused" if sink["paused"] else "failing" if sink["cause"] else "ok"
        oldest = _seconds(sink["delaySeconds"]) if sink["backlog"] else None
        yield sink["name"], state, sink["backlog"], oldest, sink["sent"], sink["parked"]
    heartbeats = [each for worker in status["workers"] for each in worker["heartbeats"]]
    for name in dict.fromkeys(each["name"] for each in heartbeats):
        parts = [each for each in heartbeats if each["name"] == name]
        state = "failing" if any(each["cause"] for each in parts) else "beating"
        yield (
            name,
            state if status["flowing"] else "withheld",
            None,
            None,
            sum(each["sent"] for each in parts),
        )


def _table(names: Sequence[str], rows: Iterable[_Row]) -> Table:
    columns = (Column(name, overflow="fold") for name in names)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    return table


def _cell(value: object) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else printable(str(value))


def _seconds(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:,.1f} s"
