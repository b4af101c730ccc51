"""The manifests fit Kubernetes' schemas, each other, the image and the configuration."""

import re
import shutil
from functools import reduce

import kubernetes_validate
import pytest
import yaml

from tailwatch.config.settings import Settings
from tests.deploy import image
from tests.language.running import ROOT
from tests.support.processes import tailwatch

FOLDER = ROOT / "deploy/kubernetes"
KUSTOMIZATION = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())


def built(folder):
    """The resources of a kustomization, with the JSON patches that add or remove a value."""
    kustomization, resources = yaml.safe_load((folder / "kustomization.yaml").read_text()), {}
    for path in (folder / name for name in kustomization["resources"]):
        found = built(path).values() if path.is_dir() else yaml.safe_load_all(path.read_text())
        resources |= {f"{each['kind']}/{each['metadata']['name']}": each for each in found}
    for patch in kustomization["patches"]:
        for step in yaml.safe_load(patch["patch"]):
            *parents, key = step["path"].split("/")[1:]
            parent = reduce(dict.__getitem__, parents, resources["{kind}/{name}".format(**patch["target"])])
            if step["op"] == "remove":
                del parent[key]
            elif key == "-":
                parent.append(step["value"])
            else:
                parent[key] = step["value"]
    return resources


RESOURCES, ON_OPENSHIFT = built(FOLDER), built(ROOT / "deploy/openshift")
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
    kubernetes_validate.validate(ON_OPENSHIFT[name], "1.31", strict=True)


def test_on_kubernetes_the_pod_is_not_root_and_may_write_its_volume():
    (user,) = image.instructions("USER")
    assert int(user.partition(":")[0]) > 0
    assert POD["spec"]["securityContext"]["runAsNonRoot"] and POD["spec"]["securityContext"]["fsGroup"] > 0


def test_on_openshift_the_pod_asks_for_nothing_that_restricted_v2_refuses():
    pod = ON_OPENSHIFT["StatefulSet/tailwatch"]["spec"]["template"]["spec"]
    assert not {"hostNetwork", "hostPID", "hostIPC", "initContainers"} & set(pod)
    allowed_volumes = {"configMap", "downwardAPI", "emptyDir", "persistentVolumeClaim", "projected", "secret"}
    assert all(set(volume) - {"name"} <= allowed_volumes for volume in pod["volumes"])
    for container in pod["containers"]:
        context = pod["securityContext"] | container["securityContext"]
        assert not {"runAsUser", "runAsGroup", "fsGroup", "seLinuxOptions", "privileged"} & set(context)
        assert context["allowPrivilegeEscalation"] is False and context["capabilities"] == {"drop": ["ALL"]}
        assert context["seccompProfile"] == {"type": "RuntimeDefault"}
        assert all(port["containerPort"] > 1023 and "hostPort" not in port for port in container["ports"])


def test_on_openshift_the_pod_may_reach_its_dns():
    rules = ON_OPENSHIFT["NetworkPolicy/tailwatch"]["spec"]["egress"]
    (rule,) = [each for each in rules if "openshift-dns" in str(each["to"])]
    assert {(port["port"], port["protocol"]) for port in rule["ports"]} == {(5353, "UDP"), (5353, "TCP")}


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
