"""`tailwatch topics`: print the topics and ACLs that a worker needs."""

from pathlib import Path

from tailwatch.agents.worker.needs import Needs
from tailwatch.cli.errors import print_out
from tailwatch.cli.printing.topics_formats import as_json, as_shell, as_strimzi
from tailwatch.cli.support.options import refusal, text_flag


def run_topics(config: Path, format: str, user: str | None, cluster: str) -> None:
    needs = Needs.load(config)
    name = needs.user if user is None else text_flag("--user", user).removeprefix("User:")
    if not name:
        raise refusal(f"{config} has no kafka.sasl.username; say with --user whom the ACLs are for")
    if not name.isprintable() or name == "*":
        raise refusal("the Kafka user must be one user's name, in printable characters")
    if format == "strimzi":
        text = as_strimzi(needs, name, text_flag("--cluster", cluster))
    else:
        text = as_json(needs, name) if format == "json" else as_shell(needs, name)
    print_out(text, end="")
