"""docker-compose.yml and the files that it mounts, each checked by the program that reads it."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tailwatch.config.settings import Settings
from tests.deploy import image
from tests.language.running import ROOT
from tests.support.processes import tailwatch
from tests.support.programs import program

WORKERS = ["worker-1", "worker-2"]


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def services():
    return yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def mounted(service, root):
    """Lays out the service's files under `root`, as its container would see them."""
    for volume in service["volumes"]:
        source, target, *_ = volume.split(":")
        if source.startswith("./"):
            place = root / Path(target).relative_to("/")
            place.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, place)
    return root


def test_compose_accepts_it_and_only_loopback_is_published(services):
    listed = output_of(program("docker-compose"), "-f", "docker-compose.yml", "config", "--services")
    assert set(listed.split()) == {"kafka", *WORKERS, "traffic", "alertmanager", "prometheus"}
    assert all(port.startswith("127.0.0.1:") for each in services.values() for port in each.get("ports", ()))


@pytest.mark.parametrize("name", WORKERS)
def test_a_workers_configuration(services, name, tmp_path):
    service = services[name]
    config = f"{mounted(service, tmp_path)}{service['command'][-1]}"
    done = tailwatch("check", "--config", config, **image.variables(), **service["environment"])
    assert (done.returncode, done.stderr) == (0, b"")
    settings = Settings.read(Path(config))
    assert service["environment"]["TAILWATCH_HTTP_ADVERTISE"] == f"{name}:8470"
    assert f"//{settings.kafka.brokers[0]}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert int(service["mem_limit"].removesuffix("m")) * 2**20 == settings.memory * 1.5


def test_alertmanagers_configuration(services, tmp_path):
    config = mounted(services["alertmanager"], tmp_path) / "etc/alertmanager/alertmanager.yml"
    assert "1 receivers" in output_of(program("amtool"), "check-config", config)


def test_prometheus_scrapes_each_worker_and_has_the_rules(services, tmp_path):
    config = mounted(services["prometheus"], tmp_path) / "etc/prometheus/prometheus.yml"
    assert "1 rule files found" in output_of(program("promtool"), "check", "config", config)
    (job,) = yaml.safe_load(config.read_text())["scrape_configs"]
    port = image.variables()["TAILWATCH_METRICS_LISTEN"].rpartition(":")[2]
    assert job["static_configs"] == [{"targets": [f"{name}:{port}" for name in WORKERS]}]
