"""Print a backtest's deliveries, rejected records, warnings and progress."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

import msgspec

from tailwatch.cli.errors import counted, describe_warning, is_inert, printable
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.sequencing.sequencer import Counts

if TYPE_CHECKING:
    from rich.progress import Progress

_PROGRESS_AFTER_SECONDS = 0.5


class Printer(Protocol):
    """Writes deliveries to stdout in one format."""

    def write(self, deliveries: Iterable[Delivery]) -> None: ...

    def flush(self) -> None: ...


class JsonLinesPrinter:
    """Writes one JSON object on each line."""

    def __init__(self, on_terminal: bool) -> None:
        self._encode_lines = msgspec.json.Encoder().encode_lines
        self._on_terminal = on_terminal

    def write(self, deliveries: Iterable[msgspec.Struct]) -> None:
        lines = self._encode_lines(deliveries)
        if self._on_terminal and not lines.isascii():
            # JSON does not escape C1 controls or bidirectional marks, but a terminal acts on them.
            lines = "".join(
                each if each.isascii() or is_inert(each) else json.dumps(each)[1:-1]
                for each in lines.decode()
            ).encode()
        sys.stdout.buffer.write(lines)

    def flush(self) -> None:
        sys.stdout.buffer.flush()


class Output:
    """A run's stdout and stderr. It hides the progress bar while anything else is printed."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._printer: Printer
        if as_json:
            self._printer = JsonLinesPrinter(sys.stdout.isatty())
        else:
            from tailwatch.cli.printing.table import Screen, TablePrinter

            self._printer = TablePrinter(Screen(width=None if sys.stdout.isatty() else 1000))
        self._began = time.monotonic()
        self._bar: Progress | None = None
        self._shares_a_screen = sys.stdout.isatty()

    def deliver(self, deliveries: list[Delivery]) -> None:
        if not deliveries:
            return
        if self._shares_a_screen:
            self._hide_bar()
        self._printer.write(deliveries)
        if self._shares_a_screen and self._as_json:
            self._printer.flush()

    def flush(self) -> None:
        self._hide_bar()
        self._printer.flush()

    def complain(self, line: str) -> None:
        self._hide_bar()
        print(printable(line), file=sys.stderr)

    def note_outlier(self, record: PlainRecord, time: int) -> None:
        cause = "it is over an hour ahead of the records that follow"
        self.complain(f"{record.place}: the time {format_time(time)} does not move the clock: {cause}")

    def progress(self, done: int, total: int) -> None:
        """The bar appears only on a terminal, and only once the run has proved to be long."""
        if not sys.stderr.isatty() or time.monotonic() - self._began < _PROGRESS_AFTER_SECONDS:
            return
        if self._bar is None:
            self._bar = _new_bar(total)
        self._bar.update(self._bar.task_ids[0], completed=done, total=total)
        self._bar.start()

    def warn(self, warning: QueryWarning) -> None:
        self._hide_bar()
        print(describe_warning(warning), file=sys.stderr)

    def summarize(self, counts: Counts, warnings: Sequence[QueryWarning] = ()) -> None:
        for warning in warnings:
            self.warn(warning)
        figures = msgspec.structs.asdict(counts)
        extra = {"warnings": [each.to_json() for each in warnings]} if warnings else {}
        in_words = ", ".join(
            counted(count, name[:-1]) if name.endswith("s") else f"{count:,} {name}"
            for name, count in figures.items()
        )
        print(json.dumps(figures | extra) if self._as_json else in_words, file=sys.stderr)

    def close(self) -> None:
        """Remove the progress bar, so that the terminal's cursor comes back however the run ends."""
        self._hide_bar()

    def _hide_bar(self) -> None:
        if self._bar:
            self._bar.stop()


def _new_bar(total: int) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False)
    bar.add_task("reading", total=total)
    return bar
