"""Results go to stdout, as Markdown that docs/operations/performance.md can take. Progress goes to stderr."""

import os
import platform
import re
import sys
import time
from importlib.metadata import version
from pathlib import Path

_PACKAGES = ("tailwatch", "faust-streaming", "aiokafka", "rocksdict", "msgspec", "uvloop")


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    machine = (
        f"Machine: {model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GiB, Linux {platform.release()}; load average {os.getloadavg()[0]:.1f} at the start"
    )
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return f"{machine}\nVersions: Python {platform.python_version()}, {packages}"


def progress(text):
    sys.stdout.flush()
    print(f"{time.strftime('%H:%M:%S')} {text}", file=sys.stderr)


def mebibytes(size):
    return f"{size / 2**20:,.0f}"


def table(headings, rows, text_columns):
    """The columns after the first `text_columns` hold figures, and are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    rule = ["-" * (width - 1) + ("-" if at < text_columns else ":") for at, width in enumerate(widths)]
    print()
    for row in (headings, rule, *rows):
        cells = [
            cell.ljust(widths[at]) if at < text_columns else cell.rjust(widths[at])
            for at, cell in enumerate(row)
        ]
        print(f"| {' | '.join(cells)} |")
    print()


def range_of(figures):
    return f"{min(figures):,.0f} to {max(figures):,.0f}" if len(figures) > 1 else "one run"
