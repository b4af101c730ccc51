"""The manifests fit Kubernetes' schemas, each other, the image and the configuration."""

import re
import shutil

import kubernetes_validate
import pytest
import yaml

from agents.config.settings import Settings
from tests.deploy import image
from tests.language.running import ROOT
from tests.support.processes import tailwatch

FOLDER = ROOT / "deploy/kubernetes"
KUSTOMIZATION = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())
RESOURCES = {
    f"{each['kind']}/{each['metadata']['name']}": each
    for name in KUSTOMIZATION["resources"]
    for each in yaml.safe_load_all((FOLDER / name).read_text())
}
WORKERS = RESOURCES["StatefulSet/tailwatch"]["spec"]
POD = WORKERS["template"]
(CONTAINER,) = POD["spec"]["containers"]


def pod_variables():
    fields = {"metadata.name": "tailwatch-0", "metadata.namespace": KUSTOMIZATION["namespace"]}
    variables = image.variables()
    for each in CONTAINER["env"]:
        match each:
            case {"value": text}:
                value = re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], text)
            case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                value = fields[path]
            case _:
                value = "a secret" * 8
        variables[each["name"]] = value
    return variables


@pytest.mark.parametrize("name", RESOURCES)
def test_a_resource_fits_its_schema(name):
    kubernetes_validate.validate(RESOURCES[name], "1.31", strict=True)


def test_every_file_is_applied():
    (generated,) = KUSTOMIZATION["configMapGenerator"]
    listed = {"kustomization.yaml", *KUSTOMIZATION["resources"], *generated["files"]}
    assert listed == {path.name for path in FOLDER.iterdir()}


def test_the_resources_fit_each_other_and_the_image():
    for name, resource in RESOURCES.items():
        selector = resource["spec"].get("selector") or resource["spec"]["podSelector"]
        assert selector.get("matchLabels", selector) == POD["metadata"]["labels"], name
    variables = pod_variables()
    assert RESOURCES[f"Service/{WORKERS['serviceName']}"]["spec"]["clusterIP"] == "None"
    assert variables["TAILWATCH_HTTP_ADVERTISE"] == f"tailwatch-0.{WORKERS['serviceName']}.tailwatch.svc:8470"
    assert {port["name"]: f"0.0.0.0:{port['containerPort']}" for port in CONTAINER["ports"]} == {
        "api": variables["TAILWATCH_HTTP_LISTEN"],
        "metrics": variables["TAILWATCH_METRICS_LISTEN"],
    }
    assert {"name": "data", "mountPath": variables["TAILWATCH_DATA_DIR"]} in CONTAINER["volumeMounts"]
    assert image.instructions("USER") == ["{runAsUser}:{runAsGroup}".format(**POD["spec"]["securityContext"])]


def test_the_configuration_is_valid_in_the_pod_and_fits_its_memory(tmp_path, monkeypatch):
    (mount,) = [each["mountPath"] for each in CONTAINER["volumeMounts"] if each["name"] == "config"]
    for name in KUSTOMIZATION["configMapGenerator"][0]["files"]:
        shutil.copy(FOLDER / name, tmp_path)
    config = tmp_path / CONTAINER["args"][-1].removeprefix(f"{mount}/")
    done = tailwatch("check", "--config", config, **pod_variables())
    assert (done.returncode, done.stderr) == (0, b"")

    for name, value in pod_variables().items():
        monkeypatch.setenv(name, value)
    memory = f"{Settings.read(config).memory * 3 // 2 // 2**20}Mi"
    assert [each["memory"] for each in CONTAINER["resources"].values()] == [memory, memory]
