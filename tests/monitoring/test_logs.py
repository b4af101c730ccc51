import subprocess
import sys

from tests.support.processes import Service, json_lines

NOISE = """
import logging, sys, threading, warnings
from tailwatch.config.monitoring import Log
from tailwatch.monitoring.logs import start_logging

class Broken:
    def __del__(self):
        raise KeyError("in a finalizer")

start_logging(Log(format=sys.argv[1], level=sys.argv[2]))
logging.getLogger("tailwatch.part").info("one\\nline \\x1b[2J")
logging.getLogger("library").info("a secret")
logging.getLogger("library").warning("from a library")
logging.getLogger("library").warning("%d", "no number")
warnings.warn("careful")
thread = threading.Thread(target=lambda: 1 / 0)
thread.start()
thread.join()
Broken()
raise ValueError("the end")
"""


def noise(format, level):
    return subprocess.run([sys.executable, "-c", NOISE, format, level], capture_output=True, text=True).stderr


def test_everything_is_one_object_a_line():
    own, library, malformed, warning, *failures = json_lines(noise("json", "debug"))
    assert (own["level"], own["logger"], own["message"]) == ("info", "tailwatch.part", "one\nline \x1b[2J")
    assert library["message"] == "from a library"
    assert "could not be written" in malformed["message"]
    assert "UserWarning: careful" in warning["message"]
    ends = [each["traceback"].splitlines()[-1].partition(":")[0] for each in failures]
    assert ends == ["ZeroDivisionError", "KeyError", "ValueError"]


def test_the_level_holds_for_all():
    assert {each["level"] for each in json_lines(noise("json", "ERROR"))} == {"error", "critical"}


def test_text_cannot_forge_a_line():
    assert noise("text", "info").splitlines()[0].endswith("Z INFO one\\nline \\x1b[2J")


def test_first_and_last_words_are_json_too(serve, tmp_path):
    site = serve().start()
    taken = site.urls[0].removeprefix("http://")
    variables = {"TAILWATCH_METRICS_LISTEN": taken, "TAILWATCH_NOTHING": "1"}
    second = Service(["serve", "--config", site.config], tmp_path / "second.log", **variables)
    assert second.wait() == 2
    first, last = json_lines(second.raw_log)
    assert "TAILWATCH_NOTHING" in first["message"]
    assert last["level"] == "critical" and last["error"]["message"].endswith("set metrics.listen")


def test_a_kafka_failure_is_not_repeated_for_each_future_that_held_it():
    script = """
import asyncio
from aiokafka.errors import ProducerFenced
from tailwatch.config.monitoring import Log
from tailwatch.monitoring.logs import start_logging

async def main():
    for error in (ProducerFenced(), KeyError("ours")):
        asyncio.Future().set_exception(error)

start_logging(Log(format="json"))
asyncio.run(main())
"""
    (line,) = json_lines(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
    assert "KeyError: 'ours'" in line["traceback"]
