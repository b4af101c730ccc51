"""Read every live resource from Kessel's PostgreSQL database.

The reading is one read-only transaction, so it sees one snapshot, and its cursor stays on the server. No
message of this module holds the DSN or its password.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.tools.seeding.export import UNCOMMITTED, Export

_LIVE = "FROM resource r JOIN reporter_resources rr ON rr.resource_id = r.id AND NOT rr.tombstone"
# `resource.common_version` cannot find the workspace, since a report without a common part resets it. So this
# takes the last common part that was reported after the resource's last delete.
_RESOURCES = f"""
SELECT r.id::text, json_build_object(
  'id', r.id, 'type', r.type, 'workspace_id', common.data->>'workspace_id',
  'created_at', nullif(r.created_at, '0001-01-01Z'), 'updated_at', nullif(r.updated_at, '0001-01-01Z'),
  'reporter', json_build_object(
    'type', rr.reporter_type, 'instance_id', rr.reporter_instance_id,
    'local_resource_id', rr.local_resource_id, 'version', report.reporter_version,
    'api_href', rr.api_href, 'console_href', rr.console_href),
  'data', report.data)::text
{_LIVE}
LEFT JOIN LATERAL (
  SELECT data FROM common_representations
  WHERE resource_id = r.id AND created_at > coalesce(
    (SELECT max(created_at) FROM reporter_representations WHERE reporter_resource_id = rr.id AND tombstone),
    '-infinity')
  ORDER BY version DESC LIMIT 1) common ON true
LEFT JOIN LATERAL (
  SELECT data, reporter_version FROM reporter_representations
  WHERE reporter_resource_id = rr.id AND generation = rr.generation AND NOT tombstone
  ORDER BY version DESC LIMIT 1) report ON true
"""
# A standby may lag, so its snapshot is only as recent as the last transaction that it has replayed.
_SNAPSHOT = f"""
SELECT count(*), pg_is_in_recovery(), floor(1000 * extract(epoch FROM
  CASE WHEN pg_is_in_recovery() THEN pg_last_xact_replay_timestamp() ELSE now() END))::bigint
{_LIVE}
"""
# With row_security off, a policy that would hide some rows is an error, and not a smaller inventory.
_SETTINGS = "SET LOCAL row_security = off; SET LOCAL TimeZone = UTC; SET LOCAL cursor_tuple_fraction = 1"
_DEFAULTS = {"connect_timeout": 10, "application_name": "tailwatch seed"}
_ROWS_AT_ONCE = 500
_BAD_DSN = (
    "the DSN cannot be read; write it as postgresql://USER@HOST:PORT/DATABASE, and give the password in "
    "PGPASSWORD or ~/.pgpass, or percent-encoded after USER and a colon"
)
_ADVICE = {
    "42P01": "; the DSN must name inventory-api's database",
    "42703": "; the DSN must name inventory-api's database",
    "42501": "; the user must be able to read all rows of resource, reporter_resources, "
    "reporter_representations and common_representations",
}


@contextmanager
def kessel_export(dsn: str, on_read: Callable[[float], None]) -> Iterator[Export]:
    """Open a snapshot. `on_read` is told the fraction that has been read. A failure raises TailwatchError."""
    options = _parse(dsn)
    try:
        with closing(psycopg.connect(**options)) as connection:
            connection.read_only = True
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            connection.execute(_SETTINGS)
            [(count, is_standby, time)] = connection.execute(_SNAPSHOT).fetchall()
            with connection.cursor("resources") as cursor:
                cursor.execute(_RESOURCES)
                taken_at = time - UNCOMMITTED if time and is_standby else time
                yield Export(_records(cursor, count, on_read), taken_at, is_whole=True)
    except psycopg.Error as error:
        cause = error.diag.message_primary or " ".join(str(error).split())
        if password := options.get("password"):
            cause = cause.replace(password, "***")
        advice = _ADVICE.get(error.sqlstate or "", "")
        message = f"cannot read Kessel's database: {cause}{advice}"
        raise TailwatchError("invalid_parameter" if advice else "unavailable", message) from None


def _records(
    cursor: psycopg.Cursor[Any], count: int, on_read: Callable[[float], None]
) -> Iterator[PlainRecord]:
    done = 0
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        for resource_id, row in rows:
            yield PlainRecord(row.encode(), place=f"resource {resource_id}")
        done += len(rows)
        on_read(done / count)


def _parse(dsn: str) -> dict[str, Any]:
    """libpq's own errors quote the DSN, so they are not passed on."""
    try:
        options: dict[str, Any] = conninfo_to_dict(dsn)
    except (psycopg.Error, UnicodeError):
        raise TailwatchError("invalid_parameter", _BAD_DSN) from None
    # If a URL's password has a bare @ or /, part of it ends up in these, which error messages quote.
    if any("@" in options.get(name, "") for name in ("host", "port", "dbname")):
        raise TailwatchError("invalid_parameter", _BAD_DSN)
    return _DEFAULTS | options | {"client_encoding": "UTF8"}
