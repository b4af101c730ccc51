"""Read tokens and secret parameters from files and variables, since other users can see a command line."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tailwatch.cli.support.options import named_values, refusal, text_flag
from tailwatch.config.text import read_text
from tailwatch.pipeline.language.expressions.parameters import from_command_line

TOKEN_VARIABLE = "TAILWATCH_TOKEN"


def token_from(text: str | None, file: Path | None) -> str | Callable[[], str]:
    """Return the token, or for a file a function that reads it, so that a renewed token is picked up."""
    if text is not None and file is not None:
        raise refusal("give only one of --token and --token-file")
    if file is not None:
        if file.is_file():
            return lambda: read_text(file, "token file")
        return read_text(file, "token file")  # a pipe can be read only once
    token = os.environ.get(TOKEN_VARIABLE) if text is None else text
    if not token:
        raise refusal(f"give a token, with --token-file, --token or the variable {TOKEN_VARIABLE}")
    return token


def secret_parameters(
    values: Sequence[str], variables: Sequence[str], files: Sequence[str]
) -> dict[str, Any]:
    texts = list(named_values("--secret-param", "VALUE", values))
    for name, variable in named_values("--secret-param-env", "VARIABLE", variables):
        if variable not in os.environ:
            # The variable's name is not quoted, since the shell may have expanded it to the secret.
            raise refusal(f"the variable of --secret-param-env {name} is not set")
        texts.append((name, text_flag(f"the variable {variable}", os.environ[variable])))
    for name, path in named_values("--secret-param-file", "FILE", files):
        texts.append((name, read_text(Path(path), "secret file").rstrip("\r\n")))
    given = {}
    for name, text in texts:
        if name in given:
            raise refusal(f"the secret parameter {name} is given twice")
        given[name] = from_command_line(text)
    return given
