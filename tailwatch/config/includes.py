"""Find the files that a configuration's `include` names, and merge their tables with its own.

A subscription that is not in the configuration is deleted, and its alerts are resolved. So whatever might
hide a file is an error here: a pattern that matches nothing, a folder that cannot be listed, a broken link.
"""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from tailwatch.config.document import read_toml, validate
from tailwatch.config.kinds import Listed, LocalPath
from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean

INCLUDED = ("subscriptions", "teams", "sinks")
"""The tables that an included file may have."""
Patterns = Annotated[list[Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]], Listed]


class Inclusion(BaseModel):
    """The keys of a configuration that decide which files it includes."""

    model_config = ConfigDict(defer_build=True)

    include: Patterns = []
    policy: LocalPath | None = None

    def files(self, config: Path) -> list[Path]:
        """The included files: those of each pattern in turn, sorted by path."""
        found: list[Path] = []
        for pattern in self.include:
            matches = [each for each in _matches(config, pattern) if not self._is_another_kind(each, config)]
            if not matches:
                raise _refusal(config, pattern, _why_none(config, pattern))
            found += matches
        return found

    def _is_another_kind(self, path: Path, config: Path) -> bool:
        """A ConfigMap has no folders, so `*.toml` may also match the configuration and the policy."""
        others = (each for each in (config, self.policy) if each and each.name == path.name)
        return path.name.endswith(".test.toml") or any(each.resolve() == path.resolve() for each in others)


def read_included(config: Path, document: Mapping[str, Any]) -> dict[Path, dict[str, Any]]:
    """Read each included file. One that two patterns or links lead to is read once."""
    files: dict[str, Path] = {}
    for path in validate(Inclusion, document, config).files(config):
        files.setdefault(os.path.realpath(path), path)
    return {path: _read(path) for path in files.values()}


def merge(documents: Mapping[Path, Mapping[str, Any]], table: str) -> dict[str, Any]:
    """Gather one table from all files. No two may define the same name."""
    origins: dict[str, Path] = {}
    for path, document in documents.items():
        if not isinstance(named := document.get(table, {}), dict):
            message = f"{path}: {table}: write each as a table with a name, as in [{table}.NAME]"
            raise TailwatchError("invalid_parameter", message)
        for name in named:
            if origins.setdefault(name, path) != path:
                message = f"{table}.{name} is defined twice: in {origins[name]} and in {path}"
                raise TailwatchError("invalid_parameter", message)
    return {name: documents[path][table][name] for name, path in origins.items()}


def _read(path: Path) -> dict[str, Any]:
    document = read_toml(path, "included file")
    for key in document:
        if key not in INCLUDED:
            hint = (
                did_you_mean(key, INCLUDED, 0.8)
                or "; an included file has only subscriptions, teams and sinks"
            )
            raise TailwatchError("invalid_parameter", f"{path}: unknown key {key}{hint}")
    return document


def _matches(config: Path, pattern: str) -> list[Path]:
    """As in a shell, a wildcard skips names that begin with a dot, such as a ConfigMap's `..data`."""
    for folder in _folders(config, pattern):
        if not os.access(folder, os.R_OK | os.X_OK):
            raise _refusal(config, pattern, f"the folder {folder} cannot be read")
    return [each for each in _glob(config, pattern) if not os.path.isdir(each)]  # noqa: PTH112  never raises


def _folders(config: Path, pattern: str) -> Iterator[Path]:
    """The folders that a pattern leads through. `glob` is silent about one that it cannot list."""
    for parent in Path(pattern).parents:
        if glob.has_magic(str(parent)) or parent == Path(pattern).parent:
            yield from _glob(config, f"{parent}/")


def _glob(config: Path, pattern: str) -> Sequence[Path]:
    names = glob.glob(pattern, root_dir=config.parent, recursive=True)  # noqa: PTH207  pathlib's takes dot files
    return [config.parent / name for name in sorted(names)]


def _why_none(config: Path, pattern: str) -> str:
    folder = Path(pattern).parent
    if "\\" in pattern:
        return "write / between folders"
    if not _glob(config, f"{folder}/"):
        return f"there is no folder {config.parent / folder}"
    if (config.parent / pattern).is_dir():
        return f'it is a folder; write "{Path(pattern) / "*.toml"}"'
    return "it matches no file of rules; if there are to be none, remove the pattern or leave an empty file"


def _refusal(config: Path, pattern: str, cause: str) -> TailwatchError:
    return TailwatchError("invalid_parameter", f'{config}: include "{pattern}": {cause}')
