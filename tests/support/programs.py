"""Programs that some tests run, and that are not Python packages."""

import os
import shutil

import pytest


def program(*names):
    """The first that is installed. `.ci/run` installs them all, and there a missing one fails the test."""
    for name in names:
        if path := shutil.which(name):
            return path
    give_up = pytest.fail if os.environ.get("TEST_REQUIRE_PROGRAMS") else pytest.skip
    give_up(f"{names[0]} is not installed")
