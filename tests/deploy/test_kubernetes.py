"""The manifests, put to a real kube-apiserver on loopback. It has no node, so no pod runs."""

import json
import socket
import subprocess
import tomllib
from contextlib import ExitStack

import pytest
import yaml
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from schemaward.config.settings import settings_from
from tests.support.issuer import new_key
from tests.support.schemas import ROOT
from tests.support.service import eventually

PROGRAMS = ROOT / "tests/deploy/.kubernetes/bin"
MANIFESTS = ["gateway.yaml", "kubernetes.yaml"]


def objects_in(manifest):
    return {each["kind"]: each for each in yaml.safe_load_all((ROOT / "deploy" / manifest).read_text())}


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture
def kubectl(tmp_path):
    if not PROGRAMS.exists():
        pytest.skip("make test-all installs kube-apiserver and etcd, if there is micromamba")
    *etcd_ports, port = free_ports(3)
    clients, peers = (f"http://127.0.0.1:{each}" for each in etcd_ports)
    (tmp_path / "key").write_bytes(new_key().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    (tmp_path / "tokens").write_text("dummy,admin,1,system:masters\n")
    commands = (
        f"etcd --listen-client-urls {clients} --advertise-client-urls {clients} --listen-peer-urls {peers}"
        f" --initial-advertise-peer-urls {peers} --initial-cluster default={peers}",
        f"kube-apiserver --etcd-servers {clients} --bind-address 127.0.0.1 --secure-port {port} --cert-dir ."
        " --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24"
        " --token-auth-file tokens --service-account-issuer https://cluster.invalid"
        " --service-account-key-file key --service-account-signing-key-file key",
    )
    options = {"cwd": tmp_path, "env": {"HOME": str(tmp_path), "PATH": str(PROGRAMS)}}
    server = f"--server https://127.0.0.1:{port} --certificate-authority apiserver.crt --token dummy --namespace ward"

    def run(words, given=None):
        command = ["kubectl", *server.split(), *words.split()]
        return subprocess.run(command, input=given, capture_output=True, text=True, **options)

    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "log").open("w"))
        for command in commands:
            stack.callback(stack.enter_context(subprocess.Popen(command.split(), stderr=log, **options)).kill)
        eventually(lambda: run("get --raw /readyz").returncode == 0, 100)
        yield run


@pytest.mark.programs
def test_they_and_their_pods_are_admitted_under_the_restricted_profile(kubectl):
    kubectl("create namespace ward")
    kubectl("label namespace ward pod-security.kubernetes.io/enforce=restricted")
    kubectl("create serviceaccount default")

    def apply(text):
        return kubectl("apply --validate=strict --warnings-as-errors --filename -", text)

    for manifest in MANIFESTS:
        # The profile is enforced on pods alone, and no controller is here to make them.
        template = objects_in(manifest)["Deployment"]["spec"]["template"]
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": manifest.removesuffix(".yaml")},
            "spec": template["spec"],
        }
        for text in ((ROOT / "deploy" / manifest).read_text(), json.dumps(pod)):
            assert apply(text).stderr == ""
    assert len(kubectl("get poddisruptionbudgets,networkpolicies,pods --output name").stdout.split()) == 4

    pod["metadata"]["name"], pod["spec"]["hostPID"] = "too-wide", True
    assert "violates PodSecurity" in apply(json.dumps(pod)).stderr
    misspelt = (ROOT / "deploy/gateway.yaml").read_text().replace("minReadySeconds", "minReady")
    assert "unknown field" in apply(misspelt).stderr


def test_the_gateways_parts_fit_each_other():
    parts = objects_in("gateway.yaml")
    settings = settings_from(tomllib.loads(parts["ConfigMap"]["data"]["settings.toml"]))
    template = parts["Deployment"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    pause_s = container["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert template["spec"]["terminationGracePeriodSeconds"] >= pause_s + settings.listen.drain_s + 5
    secrets = {settings.state_url_env, *settings.connections()["crm"].headers_env.values()}
    assert {each["name"] for each in container["env"] if "valueFrom" in each} == secrets
    mounts = {each["name"]: each["mountPath"] for each in container["volumeMounts"]}
    (volume,) = (each for each in template["spec"]["volumes"] if "secret" in each)
    authority = f"{mounts[volume['name']]}/{volume['secret']['items'][0]['path']}"
    assert {"name": "PGSSLROOTCERT", "value": authority} in container["env"]
    assert parts["Service"]["metadata"]["name"] in settings.listen.hosts
    selectors = [
        parts["Service"]["spec"]["selector"],
        parts["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"],
        parts["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"],
    ]
    assert selectors == [template["metadata"]["labels"]] * 3
    allowed = {port["port"] for rule in parts["NetworkPolicy"]["spec"]["ingress"] for port in rule["ports"]}
    assert allowed == {each["name"] for each in container["ports"]}
