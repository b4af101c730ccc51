"""`tailwatch dead-letters`: ask the server, and print its answers."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from tailwatch.cli.errors import REJECTED_RECORDS, counted, printable
from tailwatch.cli.printing.output import JsonLinesPrinter
from tailwatch.cli.support import remote
from tailwatch.client.dead_letters import DeadLetters
from tailwatch.files.batching import in_batches
from tailwatch.files.dump import dump_line
from tailwatch.files.sources import check_sources
from tailwatch.models.records import DeadLetter
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.sequencing.resubmission import Outcome

_FILE_RECORDS, _FILE_BYTES = 500, 1024 * 1024
_DONE = {"event", "duplicate", "skipped"}
Filters = Mapping[str, Any]


class Run:
    """Carries out one of the commands, and prints the result as JSON or as text."""

    def __init__(self, letters: DeadLetters, as_json: bool) -> None:
        self._letters, self._as_json = letters, as_json

    def show(self, filters: Filters) -> None:
        count = 0
        for page in self._letters.pages(filters):
            self._print(page, map(_letter_line, page))
            count += len(page)
        _note(counted(count, "dead letter"))

    def export(self, filters: Filters) -> None:
        count = 0
        for page in self._letters.pages(filters, records=True):
            for letter in page:
                if letter.record is None:
                    _note(f"letter {letter.id} is left out, since it has no record: {letter.cause}")
                    continue
                if letter.truncated:
                    _note(f"letter {letter.id} is cut short, and its source no longer has the record")
                if sys.stdout.isatty():
                    print(printable(letter.record.decode(errors="backslashreplace").rstrip("\n")))
                else:
                    sys.stdout.buffer.write(letter.record)
                count += 1
        sys.stdout.flush()
        _note(f"exported {counted(count, 'record')}")

    def replay(self, filters: Filters, force: bool) -> int:
        if filters.keys() == {"ids"}:  # Without a search, an unknown id gets an outcome too.
            return self._report([self._letters.replay(filters["ids"], force)])
        pages = filter(None, self._letters.pages(filters))
        return self._report(self._letters.replay([each.id for each in page], force) for page in pages)

    def replay_file(self, file: str, force: bool) -> int:
        (source,) = check_sources([file])
        batches = in_batches(source.records(lambda _: None), _FILE_RECORDS, _FILE_BYTES)
        return self._report(self._replay_records(batch, force) for batch in batches)

    def _replay_records(self, records: Sequence[PlainRecord], force: bool) -> list[Outcome]:
        dump = b"".join(dump_line(record) for record in records if not record.fault)
        answered = iter(self._letters.replay_mended(dump, force))
        outcomes = [Outcome("rejected", each.fault) if each.fault else next(answered) for each in records]
        for outcome, record in zip(outcomes, records, strict=True):
            outcome.place = printable(record.place)
        return outcomes

    def _report(self, batches: Iterable[list[Outcome]]) -> int:
        counts: Counter[str] = Counter()
        for outcomes in batches:
            self._print(outcomes, map(_outcome_line, outcomes))
            counts.update(each.outcome for each in outcomes)
        _note(", ".join(f"{name}: {count:,}" for name, count in counts.items()) or "nothing to replay")
        if counts["superseded"] or counts["too_old"]:
            _note("--force replays what is superseded or too_old, and makes that its resource's state")
        return 0 if counts.keys() <= _DONE else REJECTED_RECORDS

    def _print(self, rows: Sequence[Struct], lines: Iterable[str]) -> None:
        if self._as_json:
            JsonLinesPrinter(sys.stdout.isatty()).write(rows)
        else:
            sys.stdout.writelines(f"{printable(line)}\n" for line in lines)
        sys.stdout.flush()


@contextmanager
def connected(
    urls: Sequence[str], token: str | None, token_file: Path | None, ca_file: Path | None, as_json: bool
) -> Iterator[Run]:
    with remote.connected(urls, token, token_file, ca_file, as_json) as client:
        yield Run(client.dead_letters, as_json)


def _letter_line(letter: DeadLetter) -> str:
    cut = f" (cut short from {letter.size:,} bytes)" if letter.truncated else ""
    return f"{letter.id:>6}  {letter.rejected_at:<24}  {letter.place}  {letter.cause}{cut}"


def _outcome_line(outcome: Outcome) -> str:
    letter = None if outcome.letter is None else f"letter {outcome.letter}"
    parts = (f"{outcome.outcome:<10}", letter, outcome.place, outcome.event_id, outcome.detail)
    return "  ".join(filter(None, parts))


def _note(line: str) -> None:
    print(printable(line), file=sys.stderr)
