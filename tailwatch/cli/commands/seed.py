"""`tailwatch seed`: add an export's resources to a server, or reconcile the server with it."""

import json
import sqlite3
import sys
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import NamedTuple

import typer
from rich.console import Console
from rich.progress import Progress

from tailwatch.cli.errors import FAILED, REFUSED, REJECTED_RECORDS, counted, fail, printable
from tailwatch.cli.support.options import refusal, time_flag
from tailwatch.client import Client
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.decoding.exports import decode_export
from tailwatch.pipeline.decoding.records import PlainRecord, UnreadableError
from tailwatch.runtime.clock import wall_clock
from tailwatch.tools.seeding.export import REORDERED, Export, file_export, send_all
from tailwatch.tools.seeding.reconciliation import Reconciliation

_ACTIONS = {"add": "added", "correct": "corrected", "delete": "deleted"}
_EXAMPLES = 10


class SeedOptions(NamedTuple):
    """The flags that say what to read, and what to do with it."""

    files: list[str]
    dsn: str | None
    reconcile: bool
    as_of: str | None
    max_deletes: int | None
    yes: bool
    dry_run: bool

    def check(self) -> None:
        if bool(self.files) == (self.dsn is not None):
            raise refusal("name either the files of an export, or one quoted DSN after --from-kessel")
        if any("://" in each or "password=" in each for each in self.files):  # no message may quote it
            raise refusal("an export is a file; to read a database, put its DSN after --from-kessel")
        if not self.reconcile and (self.as_of or self.max_deletes is not None or self.yes or self.dry_run):
            raise refusal("--as-of, --max-deletes, --yes and --dry-run go with --reconcile")
        if self.as_of and self.dsn is not None:
            raise refusal("--as-of is for files; the database itself gives the time of its snapshot")
        if (self.taken_at or 0) > wall_clock():
            raise refusal("--as-of is in the future; give the time at which the export was begun")

    @property
    def taken_at(self) -> int | None:
        return time_flag("--as-of", self.as_of) if self.as_of else None


def run_seed(client: Client, options: SeedOptions) -> int:
    try:
        return _reconcile(client, options) if options.reconcile else _seed(client, options)
    except TailwatchError as error:
        fail(error, FAILED if error.retryable else REFUSED, as_json=False)
    except sqlite3.OperationalError as error:
        cause = (
            f"cannot keep the export in a temporary file ({error}); set TMPDIR to a folder with room for it"
        )
        fail(TailwatchError("resource_limit", cause), FAILED, as_json=False)


def _seed(client: Client, options: SeedOptions) -> int:
    counts = Counter(dict.fromkeys(("seeded", "known", "deleted", "rejected"), 0))

    recent = OrderedDict[str, None]()

    def is_to_send(record: PlainRecord) -> bool:
        """Reject a value here, where its place is known. Of two with one id, only the first is seeded."""
        try:
            resource = decode_export(record)
        except UnreadableError as error:
            counts["rejected"] += 1
            _tell_rejected(record.place, str(error))
            return False
        if resource is None or resource.id in recent:
            counts["known" if resource else "deleted"] += 1
            return False
        recent[resource.id] = None
        if len(recent) > REORDERED:
            recent.popitem(last=False)
        return True

    with _opened(options, "seeding") as export:
        for done in send_all(filter(is_to_send, export.records), client.seed):
            counts.update(seeded=done.seeded, known=done.known, rejected=len(done.rejections))
    print(json.dumps(counts))
    return REJECTED_RECORDS if counts["rejected"] else 0


def _reconcile(client: Client, options: SeedOptions) -> int:
    with closing(Reconciliation(client)) as run:
        with _opened(options, "reading") as export:
            run.read(export, _tell_rejected)
        with _bar("comparing") as on_progress:
            run.plan(on_progress)
        _show_plan(run, None if options.dry_run else _EXAMPLES)
        counts, held = run.counts.copy(), 0
        if objection := run.objection(options.max_deletes):
            held = counts.pop("delete")
            _tell(f"The {counted(held, 'delete')} will not be made: {objection}.")
        is_applied = _is_wanted(options, sum(counts[action] for action in _ACTIONS))
        if is_applied:
            with _bar("applying") as on_progress:
                counts = run.apply(not held, on_progress)
        result = {"applied": is_applied, **{done: counts[action] for action, done in _ACTIONS.items()}}
        result |= {"held": held, "same": counts["same"], "newer": counts["newer"], "rejected": run.rejected}
    print(json.dumps(result))
    return REJECTED_RECORDS if held or run.rejected else 0


def _show_plan(run: Reconciliation, most: int | None) -> None:
    _tell(f"The export is taken to reflect every change before {format_time(run.as_of)}.")
    for action in _ACTIONS:
        count = run.counts[action]
        _tell(f"To {action}: {count:,}")
        for each in islice(run.changes(action), most):
            _tell(f"  {each.id}  {each.type or 'no type'}  {each.workspace_id or 'no workspace'}")
        if most and count > most:
            _tell(f"  and {count - most:,} more, which --dry-run lists")
    _tell(f"The same already: {run.counts['same']:,}. Newer than the export: {run.counts['newer']:,}.")


def _is_wanted(options: SeedOptions, changes: int) -> bool:
    if options.dry_run or options.yes or not changes:
        return options.yes and not options.dry_run
    if sys.stdin and sys.stdin.isatty() and "-" not in options.files:
        try:
            return typer.confirm(f"Make {counted(changes, 'change')}?", err=True)
        except typer.Abort:
            return False
    _tell("Nothing was changed. Add --yes to make these changes.")
    return False


@contextmanager
def _opened(options: SeedOptions, activity: str) -> Iterator[Export]:
    with _bar(activity) as on_read:
        if options.dsn is None:
            yield file_export(options.files, on_read, options.taken_at)
            return
        try:
            from tailwatch.tools.seeding.kessel_database import kessel_export
        except ImportError:
            advice = 'in a clone, run: uv tool install ".[postgres]"'
            raise refusal(f"--from-kessel needs the extra tailwatch[postgres]; {advice}") from None
        with kessel_export(options.dsn, on_read) as export:
            yield export


@contextmanager
def _bar(activity: str) -> Iterator[Callable[[float], None]]:
    """Show a progress bar if stderr is a terminal, and give the function that sets its fraction."""
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(activity, total=None)
        yield lambda fraction: bar.update(task, total=1, completed=fraction)


def _tell_rejected(place: str, cause: str) -> None:
    _tell(f"{place}: rejected: {cause}")


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr)
