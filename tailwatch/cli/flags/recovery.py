"""The flags of `tailwatch dead-letters`, `backup` and `restore`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tailwatch.cli.errors import counted, printable
from tailwatch.cli.support.options import (
    DEFAULT_CONFIG,
    CaFile,
    ConfigFile,
    RowsAs,
    TokenFile,
    TokenText,
    Urls,
    refusal,
    text_flag,
    time_flag,
    wants_json,
)
from tailwatch.pipeline.basics.times import format_time

app = typer.Typer(rich_markup_mode=None)
letters = typer.Typer(
    help="List, export and replay the records that were rejected.\n\n"
    "Example: tailwatch dead-letters list --url http://127.0.0.1:8470",
    rich_markup_mode=None,
)
app.add_typer(letters, name="dead-letters")

Ids = Annotated[list[int] | None, typer.Option("--id", min=0, metavar="N", help="This letter. Repeatable.")]
Topic = Annotated[str | None, typer.Option(metavar="NAME", help="Only from this source topic.")]
Partition = Annotated[int | None, typer.Option(min=0, metavar="N", help="Only from this partition.")]
Cause = Annotated[str | None, typer.Option(metavar="TEXT", help="Only if the cause has this text.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Only if rejected at or after this time.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Only if rejected before this time.")]


@letters.command("list")
def list_letters(
    url: Urls,
    ids: Ids = None,
    topic: Topic = None,
    partition: Partition = None,
    cause: Cause = None,
    since: Since = None,
    until: Until = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Show each dead letter's place and cause, oldest first.

    Example: tailwatch dead-letters list --cause 'no zone' --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.dead_letters import connected

    with connected(url, token, token_file, ca_file, wants_json(format)) as run:
        run.show(_filters(ids, topic, partition, cause, since, until))


@letters.command()
def export(
    url: Urls,
    ids: Ids = None,
    topic: Topic = None,
    partition: Partition = None,
    cause: Cause = None,
    since: Since = None,
    until: Until = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Print the rejected records as a kcat dump, to mend and then replay.

    Example: tailwatch dead-letters export --url http://127.0.0.1:8470 > mend.jsonl
    """
    from tailwatch.cli.commands.dead_letters import connected

    with connected(url, token, token_file, ca_file, as_json=False) as run:
        run.export(_filters(ids, topic, partition, cause, since, until))


@letters.command()
def replay(
    url: Urls,
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="A mended dump; - is stdin.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every dead letter, as it is.")] = False,
    ids: Ids = None,
    topic: Topic = None,
    partition: Partition = None,
    cause: Cause = None,
    since: Since = None,
    until: Until = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if that may overwrite a resource's newer state.")
    ] = False,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Give a mended file, or dead letters as they are, to the sequencer, and print each outcome.

    Example: tailwatch dead-letters replay mend.jsonl --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.dead_letters import connected

    filters = _filters(ids, topic, partition, cause, since, until)
    if (file is not None) + everything + bool(filters) != 1:
        raise refusal("say what to replay with one of: a mended FILE, filters such as --id, or --all")
    with connected(url, token, token_file, ca_file, wants_json(format)) as run:
        status = run.replay(filters, force) if file is None else run.replay_file(file, force)
    raise typer.Exit(status)


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The archive to make.")],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Write the store of `tailwatch serve`, running or stopped, to one file.

    Example: tailwatch backup --config tailwatch.toml tailwatch-monday.tar
    """
    from tailwatch.agents.embedded.backup import back_up
    from tailwatch.config.settings import Settings

    contents = back_up(Settings.load(config).data_dir, file)
    print(
        printable(f"wrote {file}: {counted(contents.events, 'event')}, up to entry {contents.global_seq:,}")
    )


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The archive to read.")],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Check a backup, and put it into the configuration's data_dir, which must be empty.

    Example: tailwatch restore --config tailwatch.toml tailwatch-monday.tar
    """
    from tailwatch.agents.embedded.restore import restore_backup
    from tailwatch.config.settings import Settings

    settings = Settings.load(config)
    contents = restore_backup(file, settings.data_dir)
    print(
        printable(f"restored {settings.data_dir} as it was at {format_time(contents.made_at)}."),
        "What came later is lost: send those events again, and forget again any insight forgotten since.",
        sep="\n",
    )


def _filters(
    ids: list[int] | None,
    topic: str | None,
    partition: int | None,
    cause: str | None,
    since: str | None,
    until: str | None,
) -> dict[str, Any]:
    filters = {
        "ids": ids or None,
        "topic": topic and text_flag("--topic", topic),
        "partition": partition,
        "cause": cause and text_flag("--cause", cause),
        "since": since and format_time(time_flag("--since", since)),
        "until": until and format_time(time_flag("--until", until)),
    }
    return {name: value for name, value in filters.items() if value not in (None, "")}
