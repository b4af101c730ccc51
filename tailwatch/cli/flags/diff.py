"""The flags of `diff`."""

import typer

app = typer.Typer()
