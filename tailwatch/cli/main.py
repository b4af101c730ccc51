"""The `tailwatch` process: run a command, and turn what goes wrong into an error and an exit status."""

import atexit
import gc
import io
import os
import sys
from itertools import pairwise
from pathlib import Path

import typer

from tailwatch.cli.app import command_line
from tailwatch.cli.errors import FAILED, REFUSED, fail
from tailwatch.cli.support.options import refusal, wants_json
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tables.storage.formats import StorageError


def _errors_as_json() -> bool:
    """Look for --format in the raw arguments, so that it also applies when they cannot be parsed."""
    flags = [
        part for flag in sys.argv for part in (flag.split("=", 1) if flag.startswith("--format=") else [flag])
    ]
    chosen = [value for flag, value in pairwise(flags) if flag == "--format"]
    return wants_json(chosen[-1] if chosen else None)


def main() -> None:
    # Batches make many short-lived containers and no cycles; the default threshold scans them over and over.
    # A collection pauses a server for longer the more it has to visit, so the young generations stay small.
    gc.set_threshold(20_000, 1, 375)
    atexit.register(gc.freeze)  # Python would scan every module for garbage on its way out
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    if sys.stdout is None:
        fail(refusal("stdout is closed"), REFUSED, as_json=True)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = command_line()(sys.argv[1:] or ["--help"], prog_name="tailwatch", standalone_mode=False)
    except TailwatchError as error:
        fail(error, REFUSED, _errors_as_json())
    except StorageError as error:
        fail(TailwatchError("index_unavailable", str(error)), FAILED, _errors_as_json())
    except typer.TyperException as error:
        fail(refusal(f"{error.format_message()} (see --help)"), REFUSED, _errors_as_json())
    except Exception as error:  # Python's own status, 1, would say that the run finished
        sys.excepthook(*sys.exc_info())
        message = f"Tailwatch itself failed, with {type(error).__name__}"
        fail(TailwatchError("internal_error", message), FAILED, _errors_as_json())
    sys.exit(status)
