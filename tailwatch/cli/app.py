"""Assemble the tree of commands from the modules in `flags/`."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer._completion_classes import completion_init
from typer.core import TyperGroup

from tailwatch.cli.flags import (
    alerts,
    diff,
    files,
    hosts,
    insights,
    parked,
    recovery,
    resume,
    service,
    setup,
    subscribe,
    subscriptions,
    why,
)

if TYPE_CHECKING:
    from typer._click import Command, Context, HelpFormatter

_SECTIONS = {
    "Getting started": "demo init check schema completion",
    "On files": "query explain test generate",
    "Running": "serve worker subscriptions topics backup restore",
    "On call": "alerts why fates status pause unpause pauses parked",
    "Asking a server": "subscribe diff dead-letters seed insights resume mcp",
}
_WHOLE_SENTENCE = 200


class _Sectioned(TyperGroup):
    def format_commands(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        for title, names in _SECTIONS.items():
            rows = [(name, self.commands[name].get_short_help_str(_WHOLE_SENTENCE)) for name in names.split()]
            with formatter.section(title):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_Sectioned,
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(insights.app, name="insights")
app.add_typer(subscriptions.app, name="subscriptions")
app.add_typer(resume.app, name="resume")
for module in (setup, files, hosts, subscribe, alerts, why, diff, parked, recovery, service):
    app.add_typer(module.app)


def _print_version(context: typer.Context, asked: bool) -> None:
    if asked and not context.resilient_parsing:  # parsing is resilient during shell completion
        from importlib.metadata import version

        print(f"tailwatch {version('tailwatch')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Live, access-controlled subscriptions over Project Kessel's inventory changes.

    Example: tailwatch demo
    """


def command_line() -> "Command":
    completion_init()
    root = typer.main.get_command(app)
    _keep_examples_whole(root)
    return root


def _keep_examples_whole(command: "Command") -> None:
    """Mark each example with a backspace, so that the help does not wrap it and it can be pasted."""
    command.help = (command.help or "").replace("Example:", "\b\nExample:")
    for inner in getattr(command, "commands", {}).values():
        _keep_examples_whole(inner)
