"""What Tailwatch knows of one runtime."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tailwatch.resume.root import Root

UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


class Found(NamedTuple):
    cwd: str | None


class Adapter(NamedTuple):
    name: str
    title: str
    short_name: str
    """How `source.adapter` begins."""
    ids: re.Pattern[str]
    """Nothing that matches may pass for a path or an option."""
    default_root: Callable[[Mapping[str, str], Path], Path]
    """From the variables and the home directory."""
    find: Callable[[Root, str], Found | None]
    resume: Callable[[str], list[str]]
    fork: Callable[[str], list[str]] | None
