"""Status tells the truth."""

import json
from typing import Any

import pytest
import yaml
from agent import Agent, admin
from cluster import (
    NODE_ADDRESS,
    ROOT,
    Database,
    Manifest,
    Namespace,
    Refused,
    eventually,
    policy,
    resource,
    run,
    secret,
    settings,
    tool,
)


def test_each_fault_is_named_and_clears_by_itself(namespace: Namespace, database: Database) -> None:
    ahead = policy("ahead")
    ahead["spec"]["roles"][0]["tables"].append({"name": "refunds", "allow": ["id"]})
    invalid = policy("invalid")
    invalid["spec"]["roles"][0]["include"] = ["catalogue"]
    counting = policy("counting")
    counting["spec"]["roles"][0]["operations"] = ["count_orders"]

    def counter(sql: str) -> Manifest:
        return tool("operation", policy="counting", operations=[{"name": "count_orders", "sql": sql}])

    user_url = database.add_user("forgetful", "right")
    namespace.apply(
        secret("wrong-password", url=user_url.replace("right", "canary-password")),
        secret("closed-port", url=f"postgres://agent:first@{NODE_ADDRESS}:1/postgres"),
        *(policy(), ahead, invalid, counting),
        tool(),
        tool("no-policy", policy="late"),
        tool("bad-policy", policy="invalid"),
        tool("no-secret", secret="late"),
        tool("password", secret="wrong-password"),
        tool("unreachable", secret="closed-port"),
        tool("mismatch", policy="ahead"),
        tool("twin", connection="shop"),
        counter("SELECT count(*) FROM odrers"),
    )
    faults = {
        "databasetool/no-policy": ("PolicyMissing", "late"),
        "databasetool/bad-policy": ("PolicyInvalid", "invalid"),
        "databasetool/no-secret": ("SecretMissing", "late"),
        "databasetool/password": ("AuthenticationFailed", "password"),
        "databasetool/unreachable": ("DatabaseUnreachable", "database"),
        "databasetool/mismatch": ("PolicyMismatch", "refunds"),
        "databasetool/twin": ("NameConflict", '"shop"'),
        "databasetool/operation": ("OperationInvalid", "count_orders"),
        "disclosurepolicy/invalid": ("InvalidSpec", 'did you mean "catalog"'),
        "disclosurepolicy/ahead": ("PolicyMismatch", "refunds"),
    }
    for name, (reason, words) in faults.items():
        ready = namespace.wait(name, reason)
        assert ready["status"] == "False" and words in ready["message"], name
        stalled = reason in ("PolicyInvalid", "NameConflict", "InvalidSpec")
        conditions = namespace.get(name)["status"]["conditions"]
        assert [(it["type"], it["status"]) for it in conditions[1:]] == [
            ("Stalled" if stalled else "Reconciling", "True")
        ]
    assert argo_health(namespace.get("databasetool/password")) == "Degraded"
    namespace.wait("databasetool/shop", "Serving")
    assert Agent.of(namespace).answers("shop")
    namespace.rolled_out()
    reports = "".join(admin(pod, "/report")[1] for pod in namespace.pods())
    assert "PolicyMismatch" in reports and "OperationInvalid" in reports
    assert [word for word in ("support", "refunds", "count_orders", "odrers") if word in reports] == []
    logs = "".join(namespace.kubectl("logs", pod["metadata"]["name"]) for pod in namespace.pods())
    shown = namespace.kubectl("get", "rowveil,events", "--output=yaml") + logs
    assert "canary-password" not in shown and "forgetful" not in shown

    database.sql("CREATE TABLE refunds (id integer)")
    namespace.apply(
        *(secret(name, url=user_url) for name in ("wrong-password", "closed-port", "late")),
        *(policy("late"), policy("invalid")),
        tool("twin"),
        counter("SELECT count(*) FROM orders"),
    )
    namespace.kubectl("wait", "--for=condition=Ready", "rowveil", "--all", "--timeout=120s")

    def is_current(found: Manifest) -> bool:
        kinds = [condition["type"] for condition in found["status"]["conditions"]]
        return kinds == ["Ready"] and found["status"]["observedGeneration"] == found["metadata"]["generation"]

    eventually(lambda: all(map(is_current, namespace.get("rowveil")["items"])))
    assert argo_health(namespace.get("databasetool/password")) == "Healthy"

    def events(kind: str, name: str) -> set[tuple[str, str]]:
        selector = f"--field-selector=involvedObject.kind={kind},involvedObject.name={name}"
        return {(event["type"], event["reason"]) for event in namespace.get("events", selector)["items"]}

    eventually(
        lambda: events("DatabaseTool", "password") >= {("Warning", "AuthenticationFailed"), ("Normal", "Serving")}
    )
    eventually(lambda: events("DisclosurePolicy", "invalid") >= {("Warning", "InvalidSpec"), ("Normal", "Enforced")})
    header, row = (line.split() for line in namespace.kubectl("get", "databasetool/shop").splitlines())
    assert (
        dict(zip(header, row, strict=True)).items() >= {"READY": "True", "REASON": "Serving", "POLICY": "shop"}.items()
    )

    # Nothing in Kubernetes changes when a database turns its user away.
    database.sql("ALTER USER forgetful NOLOGIN")
    database.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'forgetful'")
    namespace.wait("databasetool/password", "AuthenticationFailed")


def test_pods_that_cannot_run_are_explained(namespace: Namespace) -> None:
    namespace.configure(nodeSelector={"disk": "none"})
    namespace.apply(tool(), policy())
    assert "Unschedulable" in namespace.wait("databasetool/shop", "GatewayUnavailable")["message"]
    namespace.apply(settings(resources={"requests": {"cpu": 2}, "limits": {"cpu": 1}}))
    assert "limit" in namespace.wait("gatewaysettings/gateway", "ApplyFailed")["message"]
    namespace.apply(settings(replicas=0, resources={"limits": {"memory": 4 << 30}}))
    namespace.apply(resource("GatewaySettings", "second", {"replicas": 5}))
    namespace.wait("databasetool/shop", "ScaledToZero")
    namespace.wait("gatewaysettings/second", "NameConflict")
    assert argo_health(namespace.get("databasetool/shop")) == "Suspended"
    eventually(lambda: not namespace.pods())


def test_a_resource_that_cannot_be_read_fails_alone_and_closed(namespace: Namespace) -> None:
    namespace.apply(settings(replicas=0, tls={"secretName": "server"}), tool(), policy())
    namespace.apply(tool("other", policy="other"), policy("other"))
    namespace.wait("databasetool/other", "ScaledToZero")
    pods = namespace.get("deployment/rowveil")["spec"]

    # A later version's definitions admit values that this operator does not know.
    newer = {
        "gatewaysettings": "telemetry/properties/logLevel",
        "disclosurepolicies": "roles/items/properties/tables/items/properties/generalize/items/properties/to",
    }

    def extend(operation: str) -> None:
        for plural, field in newer.items():
            path = f"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/{field}/enum/0"
            change = json.dumps([{"op": operation, "path": path, "value": "newer"}])
            namespace.kubectl("patch", f"crd/{plural}.rowveil.dev", "--type=json", "--field-manager=helm", "-p", change)

    extend("add")
    try:
        unknown = role(tables=[{"name": "customers", "generalize": [{"column": "dob", "to": "newer"}]}])
        eventually(lambda: namespace.kubectl("apply", "-f", "-", stdin=json.dumps(unknown)))
        namespace.apply(settings(replicas=0, tls={"secretName": "server"}, telemetry={"logLevel": "newer"}))
        namespace.wait("disclosurepolicy/shop", "InvalidSpec")
        namespace.wait("gatewaysettings/gateway", "InvalidSpec")
        namespace.wait("databasetool/shop", "PolicyInvalid")
    finally:
        extend("remove")
    assert list(namespace.contract()["tools"]) == ["other"]
    assert namespace.get("deployment/rowveil")["spec"] == pods


def test_a_resource_that_no_operator_has_seen_is_not_healthy(namespace: Namespace) -> None:
    unseen = json.loads(namespace.kubectl("create", "--dry-run=server", "-ojson", "-f", "-", stdin=json.dumps(tool())))
    assert argo_health(unseen) == "Progressing"
    definition = namespace.get("crd/databasetools.rowveil.dev")["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert definition["properties"]["status"]["default"] == {"observedGeneration": -1}


def role(**fields: Any) -> Manifest:
    return resource("DisclosurePolicy", "shop", {"roles": [{"name": "support"} | fields]})


def test_the_api_server_says_what_to_write(namespace: Namespace) -> None:
    for manifest, words in [
        (tool(source={"url": "postgres://agent:hunter2@db/shop"}), r"write \$\(PASSWORD\)"),
        (tool(limits={"timeout": "10"}), "like 500ms, 10s"),
        (tool(limits={"bytes": "1MB"}), "limits.bytes.*Ki"),
        (tool(source={"url": "$(URL)", "tls": {"ca": {}}}), "either secretKeyRef or configMapKeyRef"),
        (role(subjects=[{"attributes": {"tenant": "42"}}]), "exactly one of serviceAccount, oidc and apiKey"),
        (role(tables=[{"name": "t", "generalize": [{"column": "dob", "to": "week"}]}]), '"year", "month"'),
        (role(tabels=[]), "tabels"),
        (settings(publicUrl="data.example.com"), "write a URL like"),
    ]:
        with pytest.raises(Refused, match=words):
            namespace.apply(manifest)


def argo_health(found: Manifest) -> str:
    patch = yaml.safe_load((ROOT / "examples/argocd/argocd-cm.yaml").read_text())
    check = yaml.safe_load(patch["data"]["resource.customizations"])["rowveil.dev/*"]["health.lua"]
    return run("lua5.1", "-", stdin=f"obj = {lua(found)}\nio.write((function() {check} end)().status)")


def lua(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"[{lua(key)}] = {lua(item)}" for key, item in value.items()) + "}"
    return "{" + ", ".join(map(lua, value)) + "}" if isinstance(value, list) else json.dumps(value)
