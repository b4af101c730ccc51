"""The flags of `why`."""

import typer

app = typer.Typer()
