"""Reconcile a server with an export, in two stages, so that a person can look in between.

`plan` changes nothing:

1. It notes the end of the server's log. No resource with a later event will be touched.
2. It reads the whole export into a temporary SQLite file, which keeps the memory bounded.
3. It lists the server's Kessel resources, to find those that the export lacks.
4. It asks the server what it would do about each resource, and keeps the changes.

`apply` then sends only those changes, and the sequencer judges each of them again.
"""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from tailwatch.client import Client
from tailwatch.models.records import Change, Reconciled
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import MINUTE, format_time
from tailwatch.pipeline.decoding.exports import decode_export
from tailwatch.pipeline.decoding.records import PlainRecord, UnreadableError, excerpt
from tailwatch.runtime.clock import wall_clock
from tailwatch.tools.seeding.export import UNCOMMITTED, Export, send_all

OnProgress = Callable[[float], None]
_CLOCK_SKEW = MINUTE
_TABLES = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -32000;
CREATE TABLE exported (id TEXT PRIMARY KEY, type TEXT, workspace TEXT, time INTEGER, value BLOB);
CREATE TABLE absent (id TEXT);
CREATE TABLE changes (id TEXT, action TEXT, type TEXT, workspace TEXT);
"""
# If the export has an id twice, the later state counts.
_KEEP = """
INSERT INTO exported VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
SET (type, workspace, time, value) = (excluded.type, excluded.workspace, excluded.time, excluded.value)
WHERE excluded.time >= exported.time OR exported.time IS NULL
"""
_VANISHED = """
SELECT {0} FROM changes WHERE action = 'delete' AND {0} NOT IN (SELECT {0} FROM exported WHERE {0} NOT NULL)
GROUP BY {0} HAVING count(*) >= ? AND {0} NOT NULL LIMIT 1
"""


def usual_deletes(stored: int) -> int:
    """The most that are deleted without `--max-deletes`: 2%, or of few resources a third, up to ten."""
    return max(stored // 50, min(stored // 3, 10))


class Reconciliation:
    """One run. Make it before the export is opened, and close it afterwards."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._position = client.stored_resources().position
        self._scratch = sqlite3.connect("")
        self._scratch.executescript(_TABLES)
        self.as_of = 0
        """The time up to which the export reflects every change."""
        self.counts = Counter[str]()
        """How many resources got each verdict in the plan."""
        self.rejected = self._exported = self._stored = 0
        self._is_whole = False

    def close(self) -> None:
        self._scratch.close()

    def read(self, export: Export, on_reject: Callable[[str, str], None]) -> None:
        def rows() -> Iterator[tuple[object, ...]]:
            for record in export.records:
                try:
                    if each := decode_export(record):
                        yield each.id, each.type, each.workspace_id, each.last_time, record.value
                except UnreadableError as error:
                    self.rejected += 1
                    on_reject(record.place, str(error))

        self._scratch.executemany(_KEEP, rows())
        [(self._exported, newest)] = self._scratch.execute("SELECT count(*), max(time) FROM exported")
        self._is_whole, self.as_of = export.is_whole, self._date(export.taken_at, newest)

    def plan(self, on_progress: OnProgress) -> None:
        scratch, start = self._scratch, None
        while True:
            page = self._client.stored_resources(start)
            self._stored += len(page.ids)
            scratch.executemany(
                "INSERT INTO absent SELECT :id WHERE NOT EXISTS (SELECT 1 FROM exported WHERE id = :id)",
                ({"id": each} for each in page.ids),
            )
            if (start := page.next) is None:
                break
        [(absent,)] = scratch.execute("SELECT count(*) FROM absent")
        claims = "SELECT id, value FROM exported UNION ALL SELECT id, NULL FROM absent"
        for answer in self._send(claims, self._exported + absent, False, self.counts, on_progress):
            rows = map(msgspec.structs.astuple, answer.changes)
            scratch.executemany("INSERT INTO changes VALUES (?, ?, ?, ?)", rows)

    def changes(self, action: str) -> Iterator[Change]:
        found = self._scratch.execute("SELECT * FROM changes WHERE action = ? ORDER BY id", [action])
        return (Change(*row) for row in found)

    def objection(self, max_deletes: int | None) -> str | None:
        """Why the planned deletes must not be made, if they must not."""
        deletes = self.counts["delete"]
        if not deletes:
            return None
        if self.rejected:
            return (
                "the export has rejected values, which may be resources that seem to be gone; mend them first"
            )
        if max_deletes is not None:
            return f"that is more than --max-deletes {max_deletes}" if deletes > max_deletes else None
        doubt = self._doubt(deletes)
        return doubt and f"{doubt}. If they really are gone, add --max-deletes {deletes}"

    def apply(self, with_deletes: bool, on_progress: OnProgress) -> Counter[str]:
        """Make the planned changes, and return how many resources got each verdict in the end."""
        which = "TRUE" if with_deletes else "action != 'delete'"
        claims = f"SELECT id, value FROM changes LEFT JOIN exported USING (id) WHERE {which}"
        [(total,)] = self._scratch.execute(f"SELECT count(*) FROM changes WHERE {which}")
        counts = Counter(same=self.counts["same"], newer=self.counts["newer"])
        for _ in self._send(claims, total, True, counts, on_progress):
            pass
        return counts

    def _date(self, taken_at: int | None, newest: int | None) -> int:
        """An export of unknown date was taken no earlier than the newest time in it."""
        now = wall_clock()
        if taken_at is not None:
            return taken_at
        if newest is None:
            lacks = "no resource with a time" if self._exported else "no resources"
            message = (
                f"the export has {lacks}, so nothing was changed; if that is right, date it with --as-of"
            )
            raise TailwatchError("invalid_parameter", message)
        if newest > now + _CLOCK_SKEW:
            message = (
                f"the export has the future time {format_time(newest)}; say when it was made, with --as-of"
            )
            raise TailwatchError("invalid_parameter", message)
        return min(newest, now) - UNCOMMITTED

    def _doubt(self, deletes: int) -> str | None:
        if not self._exported:
            return "the export is empty"
        if deletes > usual_deletes(self._stored):
            return f"that is many of the {self._stored:,} stored, so the export may be partial"
        for column, least in () if self._is_whole else (("type", 1), ("workspace", 2)):
            for (name,) in self._scratch.execute(_VANISHED.format(column), [least]).fetchall():
                return f"the export has nothing of the {column} {excerpt(name)}, so it may be filtered"
        return None

    def _send(
        self, claims: str, total: int, apply: bool, counts: Counter[str], on_progress: OnProgress
    ) -> Iterator[Reconciled]:
        """Send what the query `claims` selects: an id with its value, or with NULL if the export lacks it."""
        records = (
            PlainRecord(value or msgspec.json.encode({"absent": resource_id}))
            for resource_id, value in self._scratch.execute(claims)
        )
        send = partial(
            self._client.reconcile, as_of=format_time(self.as_of), position=self._position, apply=apply
        )
        done = 0
        for answer in send_all(records, send):
            counts.update(each.action for each in answer.changes)
            counts.update(same=answer.same, newer=answer.newer)
            done += len(answer.changes) + answer.same + answer.newer
            on_progress(done / (total or 1))
            yield answer
