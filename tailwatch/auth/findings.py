"""What Kessel's answers have shown to be wrong with its setup or ours, for `status` to say."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class KesselFindings(NamedTuple):
    """The faults of setup that are known at present."""

    missing_permissions: Mapping[str, Sequence[str]] = {}
    """The permissions that its schema lacks, each with the resource types that are denied for it."""
    unnameable_principals: Sequence[str] = ()
    """The principals in use that SpiceDB cannot name."""
    allows_all: bool = False
    """Whether Kessel is in allow-all mode, in which it lists no workspace for anyone."""
