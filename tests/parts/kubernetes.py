"""A real kube-apiserver on a real etcd. No kubelet or controller runs: tests play their parts."""

import json
import ssl
import subprocess
import time
from base64 import b64encode
from contextlib import ExitStack, suppress
from urllib.request import Request, urlopen

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.parts.install import ROOT
from tests.parts.launch import PATIENCE_SECONDS, free_ports, installed

ADMIN_TOKEN, USER_TOKEN = "admin-secret", "user-secret"
USER = "OBJECT_ID"  # as in the documented role, which is all that it may do
PODS = "/api/v1/namespaces/default/pods"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


class ApiServer:
    def __init__(self, port, folder):
        self.url, self.folder = f"https://127.0.0.1:{port}", folder

    @property
    def authority(self):
        return (self.folder / "apiserver.crt").read_text()

    def kubeconfig(self, token=USER_TOKEN, authority=None):
        trusted = b64encode((authority or self.authority).encode()).decode()
        cluster = {"server": self.url, "certificate-authority-data": trusted}
        return {"clusters": [{"cluster": cluster}], "users": [{"user": {"token": token}}]}

    def call(self, method, path, body=None):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": f"application/{kind}"}
        request = Request(
            self.url + path, body and json.dumps(body).encode(), headers, None, False, method
        )
        with urlopen(request, context=ssl.create_default_context(cadata=self.authority)) as reply:
            return json.load(reply)

    def add_node(self, name, pool):
        labels = {"kubernetes.azure.com/agentpool": pool}
        status = {
            "allocatable": {"cpu": "1900m", "memory": "5Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        node = {"metadata": {"name": name, "labels": labels}, "status": status}
        self.call("POST", "/api/v1/nodes", node)
        # The node controller would lift the not-ready taint that a new node is given.
        self.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})

    def add_pod(self, name, node, owner="ReplicaSet", cpu="100m", **metadata):
        container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}}
        reference = {"apiVersion": "apps/v1", "kind": owner, "name": "owner", "uid": "1"}
        owners = [reference | {"controller": True}] if owner else []
        metadata |= {"name": name, "ownerReferences": owners}
        self.call(
            "POST",
            PODS,
            {"metadata": metadata, "spec": {"nodeName": node, "containers": [container]}},
        )
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        if not node:
            waiting = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            status = {"conditions": [waiting]}
        self.call("PATCH", f"{PODS}/{name}/status", {"status": status})

    def set_budget(self, app, allowed):
        with suppress(OSError):  # It is there from an earlier call.
            spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}
            self.call("POST", BUDGETS, {"metadata": {"name": app}, "spec": spec})
        status = {"observedGeneration": 1, "disruptionsAllowed": allowed, "expectedPods": 1}
        status |= {"currentHealthy": 1 + allowed, "desiredHealthy": 1}
        self.call("PATCH", f"{BUDGETS}/{app}/status", {"status": status})

    def node(self, name):
        return self.call("GET", f"/api/v1/nodes/{name}")

    def evicted(self):
        pods = (pod["metadata"] for pod in self.call("GET", PODS)["items"])
        return {pod["name"] for pod in pods if "deletionTimestamp" in pod}

    def stop_evicted(self):
        for name in self.evicted():
            self.call("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")

    def clear(self):
        for path in BUDGETS, PODS, "/api/v1/nodes":
            self.call("DELETE", path, {"gracePeriodSeconds": 0})


def commands(folder, port, client_port, peer_port):
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (folder / "accounts.key").write_bytes(key)
    (folder / "tokens.csv").write_text(
        f"{ADMIN_TOKEN},admin,1,system:masters\n{USER_TOKEN},{USER},2\n"
    )
    clients, peers = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    etcd = f"""etcd --listen-client-urls={clients} --advertise-client-urls={clients}
        --listen-peer-urls={peers} --initial-advertise-peer-urls={peers}
        --initial-cluster=default={peers}"""
    server = f"""kube-apiserver --etcd-servers={clients} --secure-port={port} --cert-dir=.
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --token-auth-file=tokens.csv --authorization-mode=RBAC
        --disable-admission-plugins=ServiceAccount --service-account-issuer=https://127.0.0.1
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"""
    return etcd.split(), server.split()


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    programs = installed("kubernetes", needs="micromamba") / "prefix/bin"
    folder, ports = tmp_path_factory.mktemp("kubernetes"), free_ports(3)
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for name, *flags in commands(folder, *ports):
            process = subprocess.Popen(
                [programs / name, *flags], cwd=folder, stdout=log, stderr=log
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        server, deadline = ApiServer(ports[0], folder), time.monotonic() + PATIENCE_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError, ValueError):
                server.call("GET", "/api/v1/namespaces/default")
                break
            time.sleep(0.2)
        else:
            pytest.fail(f"kube-apiserver did not start:\n{(folder / 'log').read_text()[-3000:]}")
        for each in yaml.safe_load_all((ROOT / "docs/aks-role.yaml").read_text()):
            server.call("POST", f"/apis/{each['apiVersion']}/{each['kind'].lower()}s", each)
        yield server


@pytest.fixture
def kubernetes(api_server):
    yield api_server
    api_server.clear()
