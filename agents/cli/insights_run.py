"""`tailwatch insights`: ask the server, and print its answer."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import msgspec

from agents.cli.errors import FAILED, REFUSED, fail, reader_left
from agents.cli.options import refusal, text_flag
from agents.cli.output import JsonLinesPrinter
from agents.client import ApiError, Client, Exhibit, Insight
from agents.client.insight_types import Status
from agents.client.insights import Insights
from agents.client.results import Json
from agents.client.transport import Token
from agents.files.encoding import plain_text
from agents.files.text import MAX_TEXT_BYTES, read_text
from pipeline.errors import Code, TailwatchError

_RETRY_SECONDS = 10


class Run:
    def __init__(self, insights: Insights, as_json: bool) -> None:
        self.insights, self._as_json = insights, as_json

    def propose(self, file: str, in_place_of: str | None, key: str | None) -> None:
        proposal = _read_proposal(file)
        if in_place_of is None:
            self.show([self.insights.propose(proposal, idempotency_key=key)])
        else:
            self.show([self.insights.correct(in_place_of, proposal, idempotency_key=key)])

    def review(self, insight_id: str, status: Status, expected: int | None, reason: str | None) -> None:
        reason = reason and text_flag("--reason", reason)
        if expected is None:
            expected = self.insights.history(insight_id)[-1].revision
        self.show([self.insights.transition(insight_id, status, expected_revision=expected, reason=reason)])

    def show(self, insights: Iterable[Insight]) -> None:
        if self._as_json:
            return _print_lines(insights)
        from agents.cli.insights_table import print_insights

        print_insights(insights)

    def show_evidence(self, exhibits: Iterable[Exhibit]) -> None:
        if self._as_json:
            return _print_lines(exhibits)
        from agents.cli.insights_table import print_evidence

        print_evidence(exhibits)


@contextmanager
def running(urls: Sequence[str], token: Token, ca_file: Path | None, as_json: bool) -> Iterator[Run]:
    """Turns a failure into the command's error and exit status."""
    try:
        yield Run(Client(urls, token, ca_file=ca_file, retry_for=_RETRY_SECONDS).insights, as_json)
    except BrokenPipeError:
        raise SystemExit(reader_left()) from None
    except OSError as error:
        fail(TailwatchError("resource_limit", f"the run failed: {error}"), FAILED, as_json)
    except ApiError as error:
        own = TailwatchError(cast(Code, error.code), error.message)
        own.retryable = error.retryable
        failed = error.retryable or error.code in ("unavailable", "internal_error")
        fail(own, FAILED if failed else REFUSED, as_json)


def _read_proposal(file: str) -> Json:
    if file == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise refusal("give the proposal as a file, or pipe it to stdin")
    try:
        text = _read_stdin() if file == "-" else read_text(Path(file), "proposal")
        return msgspec.json.decode(text, type=Json)
    except (ValueError, RecursionError) as error:
        raise refusal(f"the proposal is not one JSON object: {error}") from None


def _read_stdin() -> str:
    return b"".join(plain_text(iter([sys.stdin.buffer.read(MAX_TEXT_BYTES)]))).decode("utf-8-sig")


def _print_lines(results: Iterable[msgspec.Struct]) -> None:
    printer = JsonLinesPrinter(sys.stdout.isatty())
    for each in results:
        printer.write([each])
    printer.flush()
