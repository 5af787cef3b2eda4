"""The cluster as a platform team uses it: kubectl, helm and manifests. It runs on the node (`node exec`)."""

import base64
import copy
import json
import os
import re
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import yaml

ROOT = Path(__file__).parents[2]
NODE_ADDRESS = "10.99.0.1"
OPERATOR_NAMESPACE = "rowveil-system"
OPERATOR_ACCOUNT = f"system:serviceaccount:{OPERATOR_NAMESPACE}:rowveil-operator"
OWNED_KINDS = "configmap,serviceaccount,role,rolebinding,networkpolicy,service,poddisruptionbudget,deployment"
OWNED = "app.kubernetes.io/managed-by=rowveil-operator"

Manifest = dict[str, Any]
T = TypeVar("T")


class Refused(Exception):
    """A command failed; the message is what it printed."""


def run(*command: str | Path, stdin: str | None = None, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, input=stdin, env=os.environ | (env or {}), capture_output=True, text=True)
    if done.returncode != 0:
        raise Refused(done.stderr + done.stdout)
    return done.stdout


def kubectl(*arguments: str, stdin: str | None = None) -> str:
    return run("kubectl", *arguments, stdin=stdin)


def eventually(check: Callable[[], T], seconds: float = 90, pause: float = 0.2) -> T:
    """Repeats `check` until it neither fails nor returns something false."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result, f"still {result!r}"
            return result
        except (AssertionError, Refused, OSError, LookupError):
            if time.monotonic() > deadline:
                raise
        time.sleep(pause)


def install_chart(*settings: str, chart: Path = ROOT / "charts/rowveil") -> None:
    """Installs or upgrades the release. Values that are not given return to their defaults."""
    values = ["image.repository=localhost/rowveil", "image.tag=test", *settings]
    options = ["--install", "--reset-values", "--namespace", OPERATOR_NAMESPACE, "--create-namespace"]
    run("helm", "upgrade", "rowveil", chart, *options, *(f"--set={value}" for value in values))
    operator = Namespace(OPERATOR_NAMESPACE)
    operator.kubectl("rollout", "status", "deployment/rowveil-operator", "--timeout=120s")
    if "operator.replicas=0" in settings:
        eventually(lambda: not operator.get("pods")["items"])
    else:
        eventually(leader)


def leader() -> Manifest:
    """The operator's pod that holds the lease."""
    operator = Namespace(OPERATOR_NAMESPACE)
    holder = operator.get("lease/rowveil-operator")["spec"]["holderIdentity"]
    return {pod["metadata"]["name"]: pod for pod in operator.pods()}[holder]


class Database:
    """PostgreSQL with the example shop."""

    def __init__(self, admin_url: str) -> None:
        self.admin_url = admin_url
        self.address = re.split("[@/]", admin_url)[3]
        self.sql("".join((ROOT / "examples/shop" / name).read_text() for name in ("schema.sql", "data.sql")))
        self.url = self.add_user("agent", "first")

    def sql(self, statements: str) -> str:
        return run("psql", self.admin_url, "-qAt", "-v", "ON_ERROR_STOP=1", stdin=statements).strip()

    def add_user(self, name: str, password: str) -> str:
        self.sql(f"CREATE USER {name} PASSWORD '{password}' IN ROLE pg_read_all_data")
        return f"postgres://{name}:{password}@{self.address}/postgres"


@contextmanager
def start_database() -> Iterator[Database]:
    exports = run(ROOT / "tests/servers", "up", "postgres", env={"ROWVEIL_TEST_POSTGRES_HOST": NODE_ADDRESS})
    variables = dict(word.split("=", 1) for word in shlex.split(exports) if word != "export")
    try:
        yield Database(variables["ROWVEIL_TEST_POSTGRES"])
    finally:
        run(ROOT / "tests/servers", "down", env=variables)


def resource(kind: str, name: str, spec: Manifest) -> Manifest:
    return {"apiVersion": "rowveil.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": copy.deepcopy(spec)}


def tool(name: str = "shop", secret: str = "shop-db", policy: str = "shop", **spec: Any) -> Manifest:
    source = {"url": "$(URL)", "env": [{"name": "URL", "secretKeyRef": {"name": secret, "key": "url"}}]}
    return resource("DatabaseTool", name, {"source": source, "policyRef": {"name": policy}} | spec)


def policy(name: str = "shop", version: str = "1") -> Manifest:
    example = yaml.safe_load((ROOT / "examples/shop/policy.yaml").read_text())
    for role in example["spec"]["roles"]:
        role.pop("operations", None)
    return resource("DisclosurePolicy", name, example["spec"] | {"version": version})


def settings(**spec: Any) -> Manifest:
    return resource("GatewaySettings", "gateway", spec)


def secret(name: str, **entries: str) -> Manifest:
    data = {key: base64.b64encode(value.encode()).decode() for key, value in entries.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}


class Namespace:
    def __init__(self, name: str) -> None:
        self.name = name

    def create(self) -> "Namespace":
        """At the restricted Pod Security level, with the example's two agents."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        accounts = [{"kind": "ServiceAccount", "metadata": {"name": f"{n}-agent"}} for n in ("support", "analyst")]
        objects = [{"kind": "Namespace", "metadata": {"name": self.name, "labels": labels}}, *accounts]
        self.apply(*({"apiVersion": "v1"} | item for item in objects))
        return self

    def kubectl(self, *arguments: str, stdin: str | None = None) -> str:
        return kubectl("--namespace", self.name, *arguments, stdin=stdin)

    def apply(self, *manifests: Manifest, user: str | None = None) -> None:
        options = ["--server-side", "--force-conflicts", *([f"--as={user}"] if user else [])]
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
        self.kubectl("apply", *options, "-f", "-", stdin=items)

    def patch(self, name: str, change: Manifest, *options: str) -> None:
        self.kubectl("patch", name, "--type=merge", "--patch", json.dumps(change), *options)

    def get(self, *what: str) -> Manifest:
        found: Manifest = json.loads(self.kubectl("get", *what, "--output=json") or '{"items": []}')
        return found

    def owned(self) -> dict[str, Manifest]:
        return {item["kind"]: item for item in self.get(OWNED_KINDS, "--selector", OWNED)["items"]}

    def contract(self) -> Manifest:
        contract: Manifest = json.loads(self.get("configmap/rowveil-contract")["data"]["contract.json"])
        return contract

    def pods(self) -> list[Manifest]:
        return [pod for pod in self.get("pods")["items"] if "deletionTimestamp" not in pod["metadata"]]

    def wait(self, name: str, reason: str) -> Manifest:
        """Waits until the resource's current generation has this `Ready` reason, and returns the condition."""

        def condition() -> Manifest:
            found = self.get(name)
            ready: Manifest = next(iter(found["status"].get("conditions", [])), {})
            assert ready.get("reason") == reason, f"{name}: {ready}"
            assert ready["observedGeneration"] == found["metadata"]["generation"]
            return ready

        return eventually(condition)

    def configure(self, **spec: Any) -> None:
        """Applies the settings before any tool, so that no pod starts without them."""
        self.apply(settings(**spec))
        self.wait("gatewaysettings/gateway", "Unused")

    def rolled_out(self) -> None:
        self.kubectl("rollout", "status", "deployment/rowveil", "--timeout=120s")

    def token(self, account: str = "support-agent", audience: str | None = None) -> str:
        return self.kubectl("create", "token", account, "--audience", audience or f"rowveil:{self.name}").strip()

    def address(self) -> str:
        return str(self.get("service/rowveil")["spec"]["clusterIP"])
