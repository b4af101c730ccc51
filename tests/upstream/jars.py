"""Fetch Debezium's jars once."""

import hashlib
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.kafka.jars import kafka_jars, tail
from tests.support.programs import program

_POM = Path(__file__).with_name("pom.xml")


def debezium_jars():
    """A directory beside Kafka's. It appears by a rename, so if it exists, it is whole."""
    jars = kafka_jars().with_name(f"debezium-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}")
    if not jars.is_dir():
        with tempfile.TemporaryDirectory(prefix="partial-", dir=jars.parent) as scratch:
            fetched = Path(scratch, "jars")
            command = [program("mvn"), "-B", "-q", "-f", _POM, f"-DoutputDirectory={fetched}"]
            done = subprocess.run([*command, "dependency:copy-dependencies"], capture_output=True, text=True)
            assert done.returncode == 0, f"Maven could not fetch Debezium's jars:\n{tail(done.stdout)}"
            with suppress(OSError):  # another run was quicker
                fetched.rename(jars)
    return jars
