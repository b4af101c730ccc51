"""What the Dockerfile says, for tests that have no Docker engine."""

import json

from tests.language.running import ROOT


def instructions(name):
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [line.removeprefix(name).strip() for line in lines if line.startswith(f"{name} ")]


def variables():
    pairs = (pair.split("=", 1) for line in instructions("ENV") for pair in line.split())
    return {name: value for name, value in pairs if name.startswith("TAILWATCH_")}


def healthcheck():
    (line,) = instructions("HEALTHCHECK")
    return json.loads(line.partition(" CMD ")[2])
