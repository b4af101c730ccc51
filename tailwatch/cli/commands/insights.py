"""`tailwatch insights`: ask the server, and print its answer."""

import sys
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tailwatch.cli.support.options import refusal, text_flag
from tailwatch.cli.support.remote import print_lines
from tailwatch.client import Exhibit, Insight
from tailwatch.client.insights import Insights
from tailwatch.config.text import read_stdin, read_text
from tailwatch.models.base import Json
from tailwatch.models.insights import Status


class Run:
    """Carries out one of the commands, and prints the result as JSON or as a table."""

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
            return print_lines(insights)
        from tailwatch.cli.printing.insights_table import print_insights

        print_insights(insights)

    def show_evidence(self, exhibits: Iterable[Exhibit]) -> None:
        if self._as_json:
            return print_lines(exhibits)
        from tailwatch.cli.printing.insights_table import print_evidence

        print_evidence(exhibits)


def _read_proposal(file: str) -> Json:
    if file == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise refusal("give the proposal as a file, or pipe it to stdin")
    try:
        text = read_stdin("proposal") if file == "-" else read_text(Path(file), "proposal")
        return msgspec.json.decode(text, type=Json)
    except (ValueError, RecursionError) as error:
        raise refusal(f"the proposal is not one JSON object: {error}") from None
