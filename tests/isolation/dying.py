"""Run a site whose processes die, as a supervisor such as systemd would."""

import re
import signal
from contextlib import suppress
from pathlib import Path

from tailwatch.pipeline.output.deliveries import has_stopped
from tests.support.processes import eventually

IDS = "from events | project resource.id as id"
STRIKE = "the planted fault strikes"


def planted(plant):
    """The environment of a process with this fault; see poison/sitecustomize.py."""
    return {"PYTHONPATH": str(Path(__file__).with_name("poison")), "PLANT": plant}


def launch(site, plant, data_dir=0):
    """Start one process, without waiting for it."""
    site.services = [site._start(data_dir, planted(plant))]
    return site.services[0]


def deaths_until_set_aside(site, plant, data_dirs):
    """Start a process on each of these in turn, until one lives. Returns how many died."""
    for deaths, data_dir in enumerate(data_dirs):
        service = launch(site, plant, data_dir)
        if is_set_aside_by(service):
            site.urls = [service.until(lambda s=service: re.search(r"listening on (\S+)", s.log))[1]]
            service.until(site.api(None).is_ready)
            return deaths
    raise AssertionError(f"it is still dying\n{site.services[0].log}")


def is_set_aside_by(service):
    """If not, it has died by the time that this returns."""
    eventually(lambda: STRIKE in service.log or "has been set aside" in service.log, lambda: service.log)
    if STRIKE not in service.log:
        return True
    if f"{STRIKE}: hang" in service.log:
        service.signal(signal.SIGKILL)  # as a liveness probe does in the end
    assert service.wait() != 0
    return False


def send_and_die(site, *records):
    if site.command == "worker":
        site.topics.send(site.source, records)
    else:
        with suppress(OSError):  # it may die before it answers
            site.send(*records)
    assert not is_set_aside_by(site.services[0])


def progress(site, principal, name):
    found = site.api(principal).ok("GET", "/v1/progress")["subscriptions"]
    return next(each for each in found if each["name"] == name)


def until_state(site, principal, name, state):
    return site.until(lambda: (found := progress(site, principal, name))["state"] == state and found)


def sent(site, name, kind):
    """What the file sink got, without repeats."""
    unique = {each["deliveryId"]: each for each in site.alerts()}
    return [each for each in unique.values() if (each["subscription"], each["kind"]) == (name, kind)]


def ids_sent(site, name):
    return [each["row"]["id"] for each in sent(site, name, "row")]


def stops_sent(site, name):
    return [each for each in sent(site, name, "notice") if has_stopped(each["code"])]
