"""Load a configuration on a machine that lacks its secrets, such as a CI runner.

Inside `secrets_optional`, a secret whose variable or file is absent becomes an `AbsentSecret`, and a
certificate or key file may be absent too. The validators skip those and check everything else. `absent_in`
then lists what they skipped.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SecretStr

from tailwatch.pipeline.basics.errors import TailwatchError

_OPTIONAL = ContextVar("secrets_are_optional", default=False)


class AbsentSecret(SecretStr):
    """Stands for a secret that this machine lacks. Using it is an error."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def get_secret_value(self) -> str:
        raise TailwatchError("invalid_parameter", f"a secret is needed, but {self.cause}")


@contextmanager
def secrets_optional() -> Iterator[None]:
    token = _OPTIONAL.set(True)
    try:
        yield
    finally:
        _OPTIONAL.reset(token)


def are_secrets_optional() -> bool:
    return _OPTIONAL.get()


def is_excused(*values: SecretStr | Path | None) -> bool:
    """Whether any of these secrets or files is absent, and may be. A validator then cannot check them."""
    return are_secrets_optional() and any(_cause(each) for each in values)


def absent_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield the key of each absent secret, certificate and key in some settings, and why it is absent."""
    if isinstance(value, BaseModel | dict):
        for name, inner in value.items() if isinstance(value, dict) else value:
            yield from absent_in(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for number, inner in enumerate(value):
            yield from absent_in(inner, f"{key}[{number}]" if len(value) > 1 else key)
    elif (isinstance(value, SecretStr) or key.endswith("_file")) and (cause := _cause(value)):
        yield key, cause


def _cause(value: object) -> str | None:
    if isinstance(value, Path) and not os.access(value, os.R_OK):
        return f"the file {value} cannot be read"
    return value.cause if isinstance(value, AbsentSecret) else None
