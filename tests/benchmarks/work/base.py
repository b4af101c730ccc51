"""A subscription, with a plain computation of its answer."""

from collections.abc import Callable
from typing import NamedTuple


class Due(NamedTuple):
    position: int
    """Of the record that causes this delivery."""
    kind: str
    row: dict | list


class Rule(NamedTuple):
    shape: str
    query: str
    answer: Callable
    """From a History and the workspaces in sight to what is Due."""
    sql: str | None = None
    """For Flink: see programs/flink.sql. {seen} and {was_seen} test the workspace after and before."""
    stand_in: "Rule | None" = None
    """A cheaper rule, for Flink to run where this has no SQL."""


class Subscription(NamedTuple):
    name: str
    rule: Rule
    workspaces: frozenset[str] | None = None
    """None sees everything."""


def listed(values, quote='"'):
    return ", ".join(f"{quote}{value}{quote}" for value in values)


def select(source, kind="'row'", **columns):
    """All of Flink's queries write to one table, so each fills every column."""
    types = {"event": "STRING", "id": "STRING", "detail": "STRING", "since": "STRING", "n": "BIGINT"}
    cells = ", ".join(f"CAST({columns.get(name, 'NULL')} AS {type})" for name, type in types.items())
    return f"SELECT CAST('{{name}}' AS STRING), CAST({kind} AS STRING), ROW({cells}) FROM {source}"
