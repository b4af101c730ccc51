"""Find Java, and fetch jars once."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

_POM = Path(__file__).with_name("pom.xml")


class BrokerUnavailableError(RuntimeError):
    """No broker could be started. The message says what is missing or what went wrong."""


def tail(output: str, lines: int = 40) -> str:
    return "\n".join(line[:400] for line in output.splitlines()[-lines:])


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which("java", path=Path(home, "bin"))) or shutil.which("java")
    if not java:
        raise BrokerUnavailableError("Kafka needs Java 17 or later, and there is no `java` on the PATH")
    return java


def kafka_jars() -> Path:
    return maven_jars("kafka", _POM)


def maven_jars(name: str, pom: Path) -> Path:
    """The directory of a pom's dependencies. It appears by a rename, so if it exists, it is whole."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tailwatch")
    jars = cache / f"{name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if jars.is_dir():
        return jars
    cache.mkdir(parents=True, exist_ok=True)
    with _POM.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Maven's local repository cannot take two downloads at once
        if not jars.is_dir():
            with tempfile.TemporaryDirectory(prefix="partial-", dir=cache) as scratch:
                _download(pom, Path(scratch, "jars"))
                Path(scratch, "jars").rename(jars)
    return jars


def _download(pom: Path, target: Path) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise BrokerUnavailableError("The jars are fetched with Maven, and there is no `mvn` on the PATH")
    options = ["--batch-mode", "--quiet", f"--file={pom}", f"-DoutputDirectory={target}"]
    result = subprocess.run(
        [maven, *options, "dependency:copy-dependencies"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode != 0:
        raise BrokerUnavailableError(f"Maven could not fetch the jars of {pom}:\n{tail(result.stdout)}")
