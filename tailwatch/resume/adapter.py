"""What Tailwatch knows of one runtime."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tailwatch.resume.root import Root

UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


class Found(NamedTuple):
    """A native session that was found, with its working directory if the runtime recorded one."""

    cwd: str | None


class Adapter(NamedTuple):
    """How to find one runtime's sessions, and which commands resume and fork them."""

    name: str
    title: str
    short_name: str
    """The start of the name that the runtime's events give in `source.adapter`."""
    ids: re.Pattern[str]
    """The form of a session id. It must match nothing that could be taken for a path or an option."""
    default_root: Callable[[Mapping[str, str], Path], Path]
    """Gives the runtime's folder, from the environment and the home directory."""
    find: Callable[[Root, str], Found | None]
    resume: Callable[[str], list[str]]
    fork: Callable[[str], list[str]] | None
