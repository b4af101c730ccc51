"""The flags of `alerts`."""

import typer

app = typer.Typer()
