"""The operator converges, rests, and keeps to what is its own."""

import base64
import json
import os
import shutil
import time
from collections.abc import Callable
from itertools import permutations
from pathlib import Path

import pytest
from agent import Agent, admin, metric
from cluster import (
    OPERATOR_NAMESPACE,
    ROOT,
    Manifest,
    Namespace,
    eventually,
    install_chart,
    kubectl,
    leader,
    policy,
    run,
    secret,
    settings,
    tool,
)

EMAIL = "SELECT email FROM customers WHERE id = 1"


def versions(namespace: Namespace) -> dict[str, str]:
    objects = [*namespace.owned().values(), *namespace.get("rowveil,secrets,events")["items"]]
    ours = [item for item in objects if item["kind"] != "Event" or item["reportingComponent"] == "rowveil-operator"]
    return {item["metadata"]["uid"]: item["metadata"]["resourceVersion"] for item in ours}


def test_resources_converge_in_any_order(new_namespace: Callable[..., Namespace]) -> None:
    namespaces = []
    for order in permutations([tool(), policy(), settings(replicas=0)]):
        namespaces.append(new_namespace())
        for manifest in order:
            namespaces[-1].apply(manifest)
    for namespace in namespaces:
        namespace.wait("databasetool/shop", "ScaledToZero")
        namespace.wait("gatewaysettings/gateway", "Applied")
        assert list(namespace.contract()["tools"]) == ["shop"]
        assert len(namespace.owned()) == 8


def test_at_rest_nothing_is_written(shop: Namespace) -> None:
    shop.wait("disclosurepolicy/shop", "Enforced")
    eventually(lambda: len(kubectl("get", "rowveil", "--all-namespaces", "--output=name").split()) == 2)
    eventually(lambda: shop.get("poddisruptionbudget/rowveil")["status"]["currentHealthy"] == 2)
    pod, before = leader(), versions(shop)
    writes, passes = (metric(pod, f"rowveil_operator_{name}_total") for name in ("writes", "reconciles"))
    time.sleep(6)
    eventually(lambda: metric(pod, "rowveil_operator_reconciles_total") > passes)
    assert metric(pod, "rowveil_operator_writes_total") == writes

    kubectl("--namespace", OPERATOR_NAMESPACE, "delete", "pod", pod["metadata"]["name"])
    eventually(lambda: metric(leader(), "rowveil_operator_reconciles_total") >= 2)
    assert versions(shop) == before


def test_drift_is_repaired(namespace: Namespace) -> None:
    namespace.configure(replicas=0)
    namespace.apply(tool(), policy())
    namespace.wait("gatewaysettings/gateway", "Applied")

    def content() -> Manifest:
        fields = ("data", "rules", "subjects", "spec")
        return {kind: [item.get(field) for field in fields] for kind, item in namespace.owned().items()}

    wanted = content()
    everything = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]
    namespace.patch("configmap/rowveil-contract", {"data": {"contract.json": "{}"}})
    namespace.patch("role/rowveil", {"rules": everything})
    namespace.patch("rolebinding/rowveil", {"subjects": [{"kind": "ServiceAccount", "name": "default"}]})
    namespace.patch("service/rowveil", {"spec": {"ports": [{"name": "mcp", "port": 80}]}})
    namespace.kubectl("set", "image", "deployment/rowveil", "gateway=another")
    namespace.kubectl("label", "networkpolicy/rowveil", "app.kubernetes.io/managed-by-")
    namespace.kubectl("delete", "poddisruptionbudget/rowveil", "serviceaccount/rowveil", "--wait=false")
    eventually(lambda: content() == wanted)


def test_restarts_and_autoscalers_are_left_alone(namespace: Namespace) -> None:
    namespace.configure(replicas=0)
    namespace.apply(tool(), policy())
    namespace.wait("gatewaysettings/gateway", "Applied")
    namespace.kubectl("rollout", "restart", "deployment/rowveil")
    # An autoscaler writes to the same subresource.
    namespace.kubectl("scale", "deployment/rowveil", "--replicas=1")
    namespace.apply(settings(replicas=0, telemetry={"logLevel": "debug"}))
    namespace.wait("gatewaysettings/gateway", "Applied")
    namespace.wait("databasetool/shop", "Serving")
    spec = namespace.get("deployment/rowveil")["spec"]
    assert spec["replicas"] == 1
    assert "kubectl.kubernetes.io/restartedAt" in spec["template"]["metadata"]["annotations"]
    assert namespace.get("configmap/rowveil-contract")["data"]["replicas"] == "1"

    namespace.apply(settings(replicas=2))
    eventually(lambda: namespace.get("deployment/rowveil")["spec"]["replicas"] == 2)


def test_a_strangers_object_is_not_taken_over(namespace: Namespace) -> None:
    namespace.kubectl("create", "service", "clusterip", "rowveil", "--tcp=80")
    before = namespace.get("service/rowveil")
    namespace.apply(settings(replicas=0), tool(), policy())
    assert 'Service "rowveil"' in namespace.wait("databasetool/shop", "ObjectConflict")["message"]
    namespace.kubectl("delete", "databasetool/shop")
    eventually(lambda: not namespace.owned())
    assert namespace.get("service/rowveil") == before

    namespace.apply(tool())
    namespace.wait("databasetool/shop", "ObjectConflict")
    namespace.kubectl("delete", "service/rowveil")
    namespace.wait("databasetool/shop", "ScaledToZero")


def test_keys_survive_pruning_and_can_be_brought(shop: Namespace) -> None:
    token = Agent.of(shop).value(EMAIL)
    generated = base64.b64decode(shop.get("secret/rowveil-keys")["data"]["key-1"]).decode()
    shop.kubectl("delete", "rowveil", "--all")
    eventually(lambda: not shop.owned() and not shop.get("pods")["items"])
    shop.apply(tool(), policy())
    shop.wait("databasetool/shop", "Serving")
    assert Agent.of(shop).value(EMAIL) == token

    # Lost keys are reported, and never replaced by new ones.
    shop.kubectl("delete", "secret/rowveil-keys")
    shop.wait("databasetool/shop", "KeysMissing")
    assert "rowveil-keys" not in shop.kubectl("get", "secrets")

    newer = base64.b64encode(os.urandom(32)).decode()
    shop.apply(secret("own-keys", **{"key-1": generated, "key-2": newer}), settings(keysSecretRef={"name": "own-keys"}))
    shop.wait("gatewaysettings/gateway", "Applied")
    eventually(lambda: Agent.of(shop).value(EMAIL) != token)
    assert Agent.of(shop).value(f"SELECT id FROM customers WHERE email = '{token}'") == "1"


def test_a_backup_restored_over_other_keys_restarts_the_pods(namespace: Namespace) -> None:
    def keys() -> Manifest:
        return secret("rowveil-keys", **{"key-1": base64.b64encode(os.urandom(32)).decode()})

    namespace.apply(keys())
    backup = namespace.kubectl("get", "secret/rowveil-keys", "--output=yaml")
    namespace.kubectl("delete", "secret/rowveil-keys")
    namespace.apply(keys(), settings(replicas=1), tool(), policy())
    namespace.wait("databasetool/shop", "Serving")
    token = Agent.of(namespace).value(EMAIL)

    namespace.kubectl("replace", "--force", "-f", "-", stdin=backup)
    namespace.wait("databasetool/shop", "KeysChanged")
    assert admin(namespace.pods()[0], "/readyz")[0] == 503
    namespace.wait("databasetool/shop", "Serving")
    assert eventually(lambda: Agent.of(namespace).value(EMAIL)) != token


@pytest.mark.usefixtures("reinstall")
def test_allow_from_holds_without_the_charts_network_policy(namespace: Namespace) -> None:
    install_chart("networkPolicy.enabled=false")
    peers = [{"podSelector": {"matchLabels": {"role": "agent"}}}]
    namespace.apply(settings(replicas=0, allowFrom=peers), tool(), policy())
    rules = eventually(lambda: namespace.owned()["NetworkPolicy"]["spec"]["ingress"])
    assert {rule["ports"][0]["port"]: rule.get("from") for rule in rules} == {8080: peers, 9090: None}


def test_a_contract_that_is_too_large_leaves_no_older_policy_in_force(shop: Namespace) -> None:
    shop.apply(tool("small", policy="small"), policy("small"))
    shop.wait("databasetool/small", "Serving")
    huge = policy(version="2")
    columns = [f"a_column_with_a_rather_long_name_{number}" for number in range(30)]
    huge["spec"]["roles"][0]["tables"] = [{"name": f"table_{number}", "allow": columns} for number in range(950)]
    shop.apply(huge)
    assert "bytes" in shop.wait("databasetool/shop", "ContractTooLarge")["message"]
    shop.wait("disclosurepolicy/shop", "ContractTooLarge")
    agent = Agent.of(shop)
    eventually(lambda: "error" in str(agent.execute("SELECT count(*) FROM customers", "shop")))
    assert agent.answers("small")
    shop.apply(policy())
    shop.wait("databasetool/shop", "Serving")


@pytest.mark.parametrize(("overlay", "connection", "replicas"), [("staging", "staging", 1), ("production", "prod", 3)])
def test_kustomize_overlays(
    new_namespace: Callable[..., Namespace], overlay: str, connection: str, replicas: int
) -> None:
    namespace = new_namespace(f"shop-{overlay}")
    kubectl("apply", "--kustomize", str(ROOT / "examples/kustomize" / overlay))
    namespace.kubectl("wait", "--for=condition=Ready", "rowveil", "--all", "--timeout=120s")
    namespace.wait("gatewaysettings/gateway", "Applied")
    assert len(namespace.pods()) == replicas
    agent = Agent.of(namespace, "analyst-agent")
    assert agent.value("SELECT count(*) FROM orders", f"shop/{connection}/main") == "60"


@pytest.mark.usefixtures("reinstall")
def test_upgrade_and_uninstall(shop: Namespace, new_namespace: Callable[..., Namespace], tmp_path: Path) -> None:
    chart = Path(shutil.copytree(ROOT / "charts/rowveil", tmp_path / "rowveil"))
    definitions = chart / "files/crds.yaml"
    definitions.write_text(definitions.read_text().replace("- dbtool\n", "- dbtool\n    - newer\n"))
    install_chart(chart=chart)
    assert "newer" in shop.get("crd/databasetools.rowveil.dev")["spec"]["names"]["shortNames"]

    doomed = new_namespace()
    doomed.apply(settings(replicas=0), tool(), policy())
    doomed.wait("databasetool/shop", "ScaledToZero")
    run("helm", "uninstall", "rowveil", "--namespace", OPERATOR_NAMESPACE)
    eventually(lambda: not Namespace(OPERATOR_NAMESPACE).get("pods")["items"])
    assert len(shop.get("rowveil")["items"]) == 2
    assert Agent.of(shop).answers()

    # A Contract from a newer operator may be tighter, so a pod that cannot read it serves nothing.
    pod, token = shop.pods()[0], shop.token()
    newer = json.dumps(shop.contract() | {"format": 2})
    shop.patch("configmap/rowveil-contract", {"data": {"contract.json": newer}})
    eventually(lambda: admin(pod, "/readyz")[0] == 503)
    assert Agent(pod["status"]["podIP"], token).post("SELECT 1")[0] == 403
    assert "ContractUnreadable" in admin(pod, "/report")[1]

    shop.kubectl("delete", "databasetool/shop")
    kubectl("delete", "namespace", doomed.name, "--timeout=120s")
    eventually(lambda: not shop.owned())
