"""Measures the operator and the gateway on the test node: `tests/cluster/run --bench [PART...]`."""

import base64
import http.client
import json
import os
import ssl
import statistics
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml
from agent import Agent, metric
from cluster import (
    NODE_ADDRESS,
    OWNED,
    ROOT,
    Database,
    Manifest,
    Namespace,
    eventually,
    install_chart,
    kubectl,
    leader,
    policy,
    secret,
    settings,
    start_database,
    tool,
)

PLURALS = {
    "DatabaseTool": "databasetools",
    "DisclosurePolicy": "disclosurepolicies",
    "GatewaySettings": "gatewaysettings",
}


class ApiServer:
    """Writes without kubectl, whose start-up would hide what is measured."""

    def __init__(self) -> None:
        config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
        authority = base64.b64decode(config["clusters"][0]["cluster"]["certificate-authority-data"]).decode()
        context = ssl.create_default_context(cadata=authority)
        with tempfile.NamedTemporaryFile() as pem:
            user = config["users"][0]["user"]
            pem.write(b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
            pem.flush()
            context.load_cert_chain(pem.name)
        self.connection = http.client.HTTPSConnection(NODE_ADDRESS, 6443, context=context)

    def patch(self, path: str, manifest: Manifest) -> None:
        headers = {"Content-Type": "application/apply-patch+yaml"}
        self.connection.request("PATCH", f"{path}?fieldManager=bench&force=true", json.dumps(manifest), headers)
        response = self.connection.getresponse()
        body = response.read()
        assert response.status < 300, body

    def apply(self, namespace: str, manifest: Manifest) -> None:
        collection = f"/apis/rowveil.dev/v1alpha1/namespaces/{namespace}/{PLURALS[manifest['kind']]}"
        self.patch(f"{collection}/{manifest['metadata']['name']}", manifest)

    def add_namespace(self, name: str) -> None:
        self.patch(f"/api/v1/namespaces/{name}", {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})


def memory(pod: Manifest) -> str:
    """The resident memory of the pod's process, with the part that is not the program's own file."""
    marker = f"HOSTNAME={pod['metadata']['name']}\0".encode()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if marker in (process / "environ").read_bytes():
                fields = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
                now, peak, heap = (int(fields[key].split()[0]) * 1024 / 1e6 for key in ("VmRSS", "VmHWM", "RssAnon"))
                return f"{now:.1f} MB resident ({heap:.1f} MB anonymous), peak {peak:.1f} MB"
        except OSError:
            continue
    raise LookupError(marker)


def first_answer(database: Database, name: str) -> float:
    namespace = Namespace(name).create()
    namespace.apply(secret("shop-db", url=database.url))
    token = namespace.token()
    started = time.monotonic()
    namespace.kubectl("apply", "-f", str(ROOT / "examples/shop"))
    agent = Agent(eventually(namespace.address, pause=0.05), token)
    # A connection that is tried before the Service has its rules goes nowhere, and must not wait for long.
    agent.connection.timeout = 0.25
    eventually(agent.answers, pause=0.05)
    return time.monotonic() - started


def gateways(database: Database) -> None:
    times = []
    for number in range(5):
        if number:
            kubectl("--namespace", f"first-{number - 1}", "delete", "databasetools", "--all")
            time.sleep(7)
        times.append(first_answer(database, f"first-{number}"))
    print("First apply to first answer:", ", ".join(f"{seconds:.2f} s" for seconds in times))

    namespace = Namespace("first-4")
    namespace.rolled_out()
    time.sleep(10)
    for pod in namespace.pods():
        print("Idle gateway:", memory(pod))

    api, token, delays = ApiServer(), namespace.token(), []
    agents = [Agent(pod["status"]["podIP"], token) for pod in namespace.pods()]
    calls = timeit.repeat(agents[0].answers, number=1, repeat=1000)
    print(f"A call with a ServiceAccount token, one at a time: median {statistics.median(calls) * 1000:.2f} ms")
    for number in range(100):
        api.apply(namespace.name, policy(version=f"change-{number}"))
        accepted = time.monotonic()
        for agent in agents:
            while not agent.policy_version().startswith(f"change-{number}+"):
                time.sleep(0.001)
        delays.append((time.monotonic() - accepted) * 1000)
        time.sleep(0.1)
    median, p99 = statistics.median(delays), statistics.quantiles(delays, n=100, method="inclusive")[98]
    print(
        f"Accepted to enforced, {len(agents)} pods: median {median:.0f} ms, p99 {p99:.0f} ms, most {max(delays):.0f} ms"
    )
    namespace.kubectl("delete", "databasetools", "--all")


def scale(_: Database) -> None:
    names = [f"scale-{number}" for number in range(500)]
    resources = [settings(replicas=0), policy(), tool(), tool("second")]
    api = ApiServer()
    for name in names:
        api.add_namespace(name)
    eventually(lambda: Namespace(names[-1]).get("configmap/kube-root-ca.crt"), pause=1)

    def fill(share: list[str]) -> None:
        api = ApiServer()
        for name in share:
            for manifest in resources:
                api.apply(name, manifest)

    pod = leader()
    started = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, (names[offset::4] for offset in range(4))))
    print(f"{len(names) * len(resources)} resources written in {time.monotonic() - started:.1f} s")

    def deployments() -> int:
        return len(kubectl("get", "deployments", "--all-namespaces", "-l", OWNED, "--no-headers").splitlines())

    # A namespace's Deployment is its last object. The metric is the cheaper question, so it is asked first.
    eventually(lambda: metric(pod, 'rowveil_operator_writes_total{kind="Deployment"}') >= len(names), seconds=600)
    eventually(lambda: deployments() == len(names), seconds=600, pause=1)
    print(f"All objects applied {time.monotonic() - started:.1f} s after the first write")
    done = 'rowveil_operator_resources{kind="DatabaseTool",ready="False",reason="ScaledToZero"}'
    eventually(lambda: metric(pod, done) == 2 * len(names), seconds=600, pause=0.5)
    print(f"Every tool's status written {time.monotonic() - started:.1f} s after the first write")
    ready = 'rowveil_operator_resources{kind="GatewaySettings",ready="True"'
    eventually(lambda: metric(pod, ready) == len(names), seconds=600, pause=1)
    time.sleep(5)
    writes = metric(pod, "rowveil_operator_writes_total")
    time.sleep(30)
    print(f"Writes in 30 s at rest: {metric(pod, 'rowveil_operator_writes_total') - writes:.0f}")
    print("Operator:", memory(pod))

    kubectl("--namespace", pod["metadata"]["namespace"], "delete", "pod", pod["metadata"]["name"])
    started = time.monotonic()
    # A pod can lead before its status shows its address.
    eventually(lambda: metric(leader(), "rowveil_operator_reconciles_total") >= len(names), seconds=600, pause=0.5)
    print(f"A new leader has checked every namespace after {time.monotonic() - started:.1f} s:", memory(leader()))


if __name__ == "__main__":
    install_chart()
    with start_database() as shop:
        for part in (gateways, scale):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(shop)
