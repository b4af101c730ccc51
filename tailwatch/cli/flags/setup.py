"""The flags of `tailwatch init`, `check`, `topics`, `schema` and `completion`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tailwatch.cli.errors import print_out
from tailwatch.cli.support.options import DEFAULT_CONFIG, ConfigFile

app = typer.Typer(rich_markup_mode=None)


class FileKind(StrEnum):
    """The TOML files that have a JSON Schema."""

    configuration = "configuration"
    policy = "policy"
    test = "test"


class NeedsFormat(StrEnum):
    """The formats of `tailwatch topics`."""

    shell = "shell"
    strimzi = "strimzi"
    json = "json"


class Shell(StrEnum):
    """The shells that have a completion script."""

    bash = "bash"
    zsh = "zsh"
    fish = "fish"


@app.command()
def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where to write. It is made if it is missing.")
    ] = Path(),
    brokers: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT,...", help="Configure a worker on this Kafka, in place of `serve`."),
    ] = None,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="Guess a source and a rule from this topic's records.")
    ] = None,
    dump: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Guess a source and a rule from this file's records.")
    ] = None,
    workspace_field: Annotated[
        str | None, typer.Option(metavar="PATH", help="The records' field that holds the tenant.")
    ] = None,
    registry: Annotated[
        str | None, typer.Option(metavar="URL", help="The schema registry, for Avro.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the files and tokens that are there.")
    ] = False,
) -> None:
    """Write a working configuration, with a policy, tokens, an alert and its test.

    Example: tailwatch init my-alerts
    """
    from tailwatch.cli.commands.init import run_init

    run_init(folder, brokers, force, topic, dump, registry, workspace_field)


@app.command()
def check(
    config: ConfigFile = DEFAULT_CONFIG,
    require_secrets: Annotated[
        bool, typer.Option("--require-secrets", help="Refuse an absent secret, as a start does.")
    ] = False,
) -> None:
    """Validate a configuration, its policy, and every subscription in it.

    It needs no secrets. Those that are absent are listed as not checked.

    Example: tailwatch check --config tailwatch.toml
    """
    from tailwatch.cli.commands.check import run_check

    run_check(config, require_secrets)


@app.command()
def topics(
    config: ConfigFile = DEFAULT_CONFIG,
    format: Annotated[NeedsFormat, typer.Option(help="Commands, Kubernetes resources or JSON.")] = (
        NeedsFormat.shell
    ),
    user: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The workers' Kafka user, or their certificate's subject. By default, kafka.sasl.username.",
        ),
    ] = None,
    cluster: Annotated[str, typer.Option(metavar="NAME", help="Strimzi's name for the cluster.")] = "kafka",
) -> None:
    """Print the topics and the least ACLs that a worker needs. It connects to nothing, and needs no secret.

    Example: tailwatch topics --config tailwatch.toml --user tailwatch > topics.sh
    """
    from tailwatch.cli.commands.topics import run_topics

    run_topics(config, format, user, cluster)


@app.command()
def schema(
    kind: Annotated[
        FileKind, typer.Argument(metavar="KIND", help="configuration, policy or test.")
    ] = FileKind.configuration,
) -> None:
    """Print the JSON Schema of a TOML file, for an editor.

    Example: tailwatch schema policy > schemas/policy.schema.json
    """
    from tailwatch.tools.schemas import schema_text

    print_out(schema_text(kind), end="")


@app.command()
def completion(shell: Annotated[Shell, typer.Argument(metavar="SHELL", help="bash, zsh or fish.")]) -> None:
    """Print the script that makes a shell complete commands and flags.

    Save it, and source it in ~/.bashrc, or in ~/.zshrc after compinit. Fish reads it from
    ~/.config/fish/completions/tailwatch.fish.

    Example: tailwatch completion bash > ~/.tailwatch-completion.bash
    """
    from typer._completion_shared import get_completion_script

    print_out(get_completion_script(prog_name="tailwatch", complete_var="_TAILWATCH_COMPLETE", shell=shell))
