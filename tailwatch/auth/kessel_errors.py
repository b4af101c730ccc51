"""Tell the errors of Kessel that are answers from those that are an outage.

Kessel passes on SpiceDB's status and message. Taking an outage for an answer would withdraw grants, and
subscriptions would skip events in place of waiting. So a status code alone is never enough: the error must
also be about the very permission or principal that was asked for.
"""

import re

from tailwatch.auth.issuer import NoAnswer
from tailwatch.config.kessel import SPICEDB_ID, SPICEDB_ID_RULE

_SPICEDB_PERMISSION = re.compile(r"[a-z][a-z0-9_]{1,62}[a-z0-9]")
# SpiceDB says FAILED_PRECONDITION. A service in between that wraps the error may change the code.
_SCHEMA_CODES = ("FAILED_PRECONDITION", "INVALID_ARGUMENT", "UNKNOWN")


class MissingPermission(Exception):
    """Kessel's schema has no such permission on workspaces."""


class UnnameablePrincipal(Exception):
    """The principal is not a valid id in SpiceDB, so it cannot have been granted anything."""

    cause = f"Kessel cannot name this principal, since {SPICEDB_ID_RULE}"


def interpret(code: str, details: str, permission: str, subject: str) -> Exception:
    """What to raise for a gRPC error, given what the request asked about."""
    if code in _SCHEMA_CODES and f"`{permission}` not found under definition `rbac/workspace`" in details:
        return MissingPermission()
    # The wording of these errors differs between SpiceDB's releases, but its rules for names do not.
    if code == "INVALID_ARGUMENT":
        if not SPICEDB_ID.fullmatch(subject):
            return UnnameablePrincipal()
        if not _SPICEDB_PERMISSION.fullmatch(permission):
            return MissingPermission()
    return NoAnswer(f"{code}: {details[:300]!r}")
