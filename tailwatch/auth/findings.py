"""What Kessel's answers have shown to be wrong with its setup or ours, for `status` to say."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class KesselFindings(NamedTuple):
    missing_permissions: Mapping[str, Sequence[str]] = {}
    """The permissions that its schema lacks, each with the resource types that are denied for it."""
    unnameable_principals: Sequence[str] = ()
    """Those in use that SpiceDB cannot name."""
    allows_all: bool = False
    """It is in allow-all mode, in which it lists no workspace for anyone."""
