"""The flags of `tailwatch insights`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tailwatch.cli.support.options import CaFile, RowFormat, RowsAs, TokenFile, TokenText, Urls, wants_json

if TYPE_CHECKING:
    from tailwatch.cli.commands.insights import Run
    from tailwatch.models.insights import Status

app = typer.Typer(
    help="Propose, review and read insights on a server.\n\n"
    "Example: tailwatch insights context --url http://127.0.0.1:8470",
    rich_markup_mode=None,
)

Id = Annotated[str, typer.Argument(metavar="ID", help="The insightId.")]
ProposalFile = Annotated[str, typer.Argument(metavar="FILE", help="The proposal, as JSON; - is stdin.")]
Key = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Running again with the same key makes no second insight.")
]
Expected = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Refuse unless this is the latest revision.")
]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Kept with the new revision.")]


@app.command()
def propose(
    url: Urls,
    file: ProposalFile = "-",
    idempotency_key: Key = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Propose an insight, with its evidence and provenance.

    Example: tailwatch insights propose proposal.json --url http://127.0.0.1:8470
    """
    with _run(url, token, token_file, ca_file, format) as run:
        run.propose(file, None, idempotency_key)


@app.command()
def correct(
    url: Urls,
    insight: Id,
    file: ProposalFile = "-",
    idempotency_key: Key = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Propose an insight in place of this one. A confirmed one is superseded only by a reviewer.

    Example: tailwatch insights correct $ID proposal.json --url http://127.0.0.1:8470
    """
    with _run(url, token, token_file, ca_file, format) as run:
        run.propose(file, insight, idempotency_key)


def _add_review(name: str, status: "Status", summary: str, reason: str) -> None:
    example = f"tailwatch insights {name} $ID --reason '{reason}' --url http://127.0.0.1:8470"

    @app.command(name, help=f"{summary}\n\nExample: {example}")
    def review(
        url: Urls,
        insight: Id,
        expected_revision: Expected = None,
        reason: Reason = None,
        token: TokenText = None,
        token_file: TokenFile = None,
        ca_file: CaFile = None,
        format: RowsAs = None,
    ) -> None:
        with _run(url, token, token_file, ca_file, format) as run:
            run.review(insight, status, expected_revision, reason)


_add_review("confirm", "confirmed", "Confirm a proposed insight, which puts it in context.", "checked")
_add_review("reject", "rejected", "Reject a proposed insight.", "it was planned")
_add_review("supersede", "superseded", "Retire an insight, with none in its place.", "out of date")


@app.command()
def forget(
    url: Urls,
    insight: Id,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Remove the text of every revision, for good.

    Example: tailwatch insights forget $ID --url http://127.0.0.1:8470
    """
    with _run(url, token, token_file, ca_file, format) as run:
        run.show([run.insights.forget(insight)])


@app.command()
def history(
    url: Urls,
    insight: Id,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Print every revision, oldest first.

    Example: tailwatch insights history $ID --url http://127.0.0.1:8470
    """
    with _run(url, token, token_file, ca_file, format) as run:
        run.show(run.insights.history(insight))


@app.command()
def evidence(
    url: Urls,
    insight: Id,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Print the events behind an insight.

    Example: tailwatch insights evidence $ID --url http://127.0.0.1:8470
    """
    with _run(url, token, token_file, ca_file, format) as run:
        run.show_evidence(run.insights.evidence(insight))


@app.command()
def context(
    url: Urls,
    namespace: Annotated[str | None, typer.Option(metavar="NAME", help="Only this namespace.")] = None,
    kind: Annotated[str | None, typer.Option(metavar="NAME", help="Only this kind.")] = None,
    subject_type: Annotated[str | None, typer.Option(metavar="TYPE", help="Only such subjects.")] = None,
    subject_id: Annotated[str | None, typer.Option(metavar="ID", help="Only this subject.")] = None,
    evidence_event_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Only those that rest on this event.")
    ] = None,
    status: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="confirmed (the default), proposed, rejected, superseded, resolved or all. Repeatable.",
        ),
    ] = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Print the latest revision of each confirmed insight, newest first.

    Example: tailwatch insights context --status proposed --url http://127.0.0.1:8470
    """
    with _run(url, token, token_file, ca_file, format) as run:
        run.show(
            run.insights.context(
                namespace=namespace,
                kind=kind,
                subject_type=subject_type,
                subject_id=subject_id,
                evidence_event_id=evidence_event_id,
                status=status,
            )
        )


@contextmanager
def _run(
    urls: list[str],
    token: str | None,
    token_file: Path | None,
    ca_file: Path | None,
    format: RowFormat | None,
) -> Iterator["Run"]:
    from tailwatch.cli.commands.insights import Run
    from tailwatch.cli.support.remote import connected

    as_json = wants_json(format)
    with connected(urls, token, token_file, ca_file, as_json) as client:
        yield Run(client.insights, as_json)
