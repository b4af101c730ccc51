from importlib.metadata import version

from tests.support.processes import tailwatch


def test_version():
    done = tailwatch("--version")
    assert (done.returncode, done.stdout.decode()) == (0, f"tailwatch {version('tailwatch')}\n")
