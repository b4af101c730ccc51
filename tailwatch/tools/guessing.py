"""Guess a source and a first rule from some records, for `tailwatch init`."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import parse_time
from tailwatch.pipeline.decoding.records import JSON_ERRORS, PlainRecord, UnreadableError
from tailwatch.pipeline.language.syntax.printer import print_path
from tailwatch.pipeline.output.templates import as_text
from tailwatch.pipeline.sources.declared import DeclaredSource

FieldPath = tuple[str, ...]

# The usual names of each kind of field, best first, in lower case and without underscores.
_TENANTS = "tenant workspace org organization organisation account team customer project namespace".split()
_WORKSPACES = [name + ending for name in _TENANTS for ending in ("id", "")]
_STATES = "status state phase severity level result outcome reason".split()
_IDS = "uid id name".split()
_TIMES = "time timestamp @timestamp eventtime lasttimestamp ts".split()
_TROUBLE = re.compile("fail|error|crit|fatal|down|offline|overdue|reject|declin|cancel|warn", re.IGNORECASE)
_DEPTH = 3


class Guess(NamedTuple):
    """A source's table, and what a first rule on it could look for."""

    name: str
    table: dict[str, str]
    tenant: str | None
    """A workspace that the records have."""
    state: tuple[FieldPath, str] | None
    """A path in `resource.data`, and a value of it that looks like trouble."""
    sample: dict[FieldPath, str]
    """The least that a record needs in order to have that tenant and that state."""


def guess(records: Sequence[PlainRecord], reader: DeclaredSource, name: str, workspace: str | None) -> Guess:
    """`reader` only decodes. `workspace` is the dotted path of the tenant, if the user has named it."""
    contents = _contents(records, reader)
    is_debezium = any("op" in each and isinstance(each.get("source"), dict) for each in contents)
    is_cloud_event = all("specversion" in each and isinstance(each.get("data"), dict) for each in contents)
    rows = (
        [each["after"] for each in contents if isinstance(each.get("after"), dict)]
        if is_debezium
        else contents
    )
    values: dict[FieldPath, Counter[str]] = {}
    for row in rows:
        for path, value in _leaves(row, ()):
            values.setdefault(path, Counter())[as_text(value)] += 1
    texts = {path for row in rows for path, value in _leaves(row, ()) if isinstance(value, str)}

    def find(names: Sequence[str], fits: Callable[[FieldPath], bool] = lambda _: True) -> FieldPath | None:
        named = (path for path in values if _plain(path) in names and fits(path))
        return min(named, key=lambda path: (names.index(_plain(path)), len(path)), default=None)

    tenant_path = find(_WORKSPACES) if workspace is None else tuple(workspace.split("."))
    if tenant_path and tenant_path not in values:
        fields = ", ".join(".".join(path) for path in list(values)[:30])
        raise TailwatchError(
            "invalid_parameter", f"the records have no field {workspace}; they have {fields}"
        )
    name = re.sub(r"[^\w-]+", "-", name).strip("-")[:100]
    name = "records" if name in ("", "session") else name
    table = {"format": "debezium" if is_debezium else "json", "type": re.sub(r"(?<![su])s$", "", name)}
    inside: FieldPath = ("data",) if is_cloud_event else ()
    sample: dict[FieldPath, str] = {}
    if not all(record.key for record in records[:1]):
        id_path = find(["subject"]) if is_cloud_event else None
        id_path = id_path or find(_IDS, lambda path: path[: len(inside)] == inside) or find(_IDS)
        if id_path is None:
            raise TailwatchError(
                "invalid_parameter", "the records have no key, and no field that looks like an id"
            )
        table["id"], sample[id_path] = f"{{{print_path(id_path)}}}", "1"
    tenant = tenant_path and values[tenant_path].most_common(1)[0][0]
    if tenant_path and tenant:
        table["workspace"], sample[tenant_path] = f"{{{print_path(tenant_path)}}}", tenant
    if not is_debezium and (time := find(_TIMES, lambda path: all(map(parse_time, values[path])))):
        table["time"] = print_path(time)
    if is_cloud_event:
        table |= {"event_id": "{source}/{id}", "data": "data"}
    state = None
    if status := find(_STATES, lambda path: path in texts and path[: len(inside)] == inside):
        rarest_first = [value for value, _ in reversed(values[status].most_common())]
        sample[status] = next(filter(_TROUBLE.search, rarest_first), rarest_first[0])
        state = status[len(inside) :], sample[status]
    return Guess(name, table, tenant or None, state, sample)


def _contents(records: Sequence[PlainRecord], reader: DeclaredSource) -> list[dict[str, Any]]:
    contents, cause = [], "there are no records yet"
    for record in records:
        try:
            if record.fault:
                raise UnreadableError(record.fault)
            with suppress(*JSON_ERRORS):
                cause = "the values are not JSON objects"
                if record.value and isinstance(content := reader.read(record.value), dict):
                    contents.append(content)
        except UnreadableError as error:
            cause = "the records are Avro; pass --registry URL" if "`registry`" in str(error) else str(error)
    if not contents:
        raise TailwatchError("invalid_parameter", f"cannot guess a source: {cause}")
    return contents


def _leaves(content: dict[str, Any], above: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    for name, value in content.items():
        if isinstance(value, dict) and len(above) < _DEPTH:
            yield from _leaves(value, (*above, name))
        elif isinstance(value, str | int) and value != "":
            yield (*above, name), value


def _plain(path: FieldPath) -> str:
    return path[-1].lower().replace("_", "").replace("-", "")
