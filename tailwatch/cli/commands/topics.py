"""`tailwatch topics`."""

from enum import StrEnum
from typing import Annotated

import typer

from tailwatch.cli.errors import print_out
from tailwatch.cli.support.options import DEFAULT_CONFIG, ConfigFile, refusal, text_flag

app = typer.Typer(rich_markup_mode=None)


class NeedsFormat(StrEnum):
    shell = "shell"
    strimzi = "strimzi"
    json = "json"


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
    from tailwatch.agents.worker.needs import Needs
    from tailwatch.cli.printing.topics_formats import as_json, as_shell, as_strimzi

    needs = Needs.load(config)
    name = needs.user if user is None else text_flag("--user", user).removeprefix("User:")
    if not name:
        raise refusal(f"{config} has no kafka.sasl.username; say with --user whom the ACLs are for")
    if not name.isprintable() or name == "*":
        raise refusal("the Kafka user must be one user's name, in printable characters")
    if format is NeedsFormat.strimzi:
        text = as_strimzi(needs, name, text_flag("--cluster", cluster))
    else:
        text = as_json(needs, name) if format is NeedsFormat.json else as_shell(needs, name)
    print_out(text, end="")
