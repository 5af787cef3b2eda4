"""The gateway stays up."""

import json
import socket
import ssl
from pathlib import Path

import pytest
from agent import Agent, Load, metric
from cluster import (
    OPERATOR_NAMESPACE,
    ROOT,
    Database,
    Namespace,
    eventually,
    install_chart,
    leader,
    policy,
    run,
    secret,
    settings,
    tool,
)

NODE = ROOT / "tests/cluster/node"


def settle(namespace: Namespace) -> None:
    """Waits until the pods that were replaced have exited."""
    namespace.rolled_out()
    eventually(lambda: len(namespace.get("pods")["items"]) == 2)


@pytest.mark.usefixtures("reinstall")
def test_no_call_fails_under_steady_load(shop: Namespace, database: Database) -> None:
    def names() -> set[str]:
        return {pod["metadata"]["name"] for pod in shop.pods()}

    assert shop.get("poddisruptionbudget/rowveil")["spec"]["maxUnavailable"] == 1
    assert all(pod["spec"]["topologySpreadConstraints"] for pod in shop.pods())
    run("ctr", "--namespace=k8s.io", "images", "tag", "--force", "localhost/rowveil:test", "localhost/rowveil:next")
    with Load(shop, "shop") as load:
        before = names()
        install_chart("image.tag=next")
        eventually(lambda: not names() & before)
        settle(shop)
        assert {pod["spec"]["containers"][0]["image"] for pod in shop.pods()} == {"localhost/rowveil:next"}

        shop.kubectl("delete", "pod", min(names()))
        settle(shop)

        for version in range(2, 7):
            shop.apply(policy(version=str(version)))
            shop.wait("disclosurepolicy/shop", "Enforced")

        shop.apply(secret("second-db", url=database.url), tool("second", secret="second-db", limits={"timeout": "5m"}))
        shop.wait("databasetool/second", "Serving")
        assert Agent.of(shop).answers("second")
        settle(shop)
        assert {pod["spec"]["terminationGracePeriodSeconds"] for pod in shop.pods()} == {360}

        # Kustomize's generator gives a Secret a new name at each change.
        shop.apply(secret("shop-db-2", url=database.url), tool(secret="shop-db-2"))
        shop.wait("databasetool/shop", "Serving")
        settle(shop)

        Namespace(OPERATOR_NAMESPACE).kubectl("delete", "pods", "--all")
        shop.apply(policy(version="7"))
        shop.wait("disclosurepolicy/shop", "Enforced")
    print(f"{load.calls} calls, {len(load.failures)} failed")
    assert load.calls > 100 and load.failures == []


def test_a_rotated_password_is_picked_up(namespace: Namespace, database: Database) -> None:
    url = database.add_user("rotating", "old")
    namespace.configure(replicas=1)
    namespace.apply(secret("shop-db", url=url), tool(), policy())
    namespace.wait("databasetool/shop", "Serving")
    agent = Agent.of(namespace)
    assert agent.answers()
    pod = namespace.pods()[0]["metadata"]["uid"]
    database.sql("ALTER USER rotating PASSWORD 'new'")
    database.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'rotating'")
    namespace.apply(secret("shop-db", url=url.replace(":old@", ":new@")))
    eventually(agent.answers)
    namespace.wait("databasetool/shop", "Serving")
    assert [found["metadata"]["uid"] for found in namespace.pods()] == [pod]


def test_one_operator_leads_and_another_takes_over(namespace: Namespace) -> None:
    operator = Namespace(OPERATOR_NAMESPACE)
    eventually(lambda: sorted(metric(pod, "rowveil_operator_leader") for pod in operator.pods()) == [0, 1])
    first = leader()["metadata"]["name"]
    operator.kubectl("delete", "pod", first)
    namespace.apply(policy())
    namespace.wait("disclosurepolicy/shop", "Unused")
    assert leader()["metadata"]["name"] != first


def test_settings_give_tls_a_public_url_and_an_audit_table(
    namespace: Namespace, database: Database, tmp_path: Path
) -> None:
    namespace.configure(replicas=1)
    namespace.apply(tool(), policy())
    namespace.wait("databasetool/shop", "Serving")
    [old] = namespace.pods()
    namespace.apply(
        settings(
            replicas=1,
            resources={"requests": {"cpu": "10m"}, "limits": {"memory": "300Mi"}},
            nodeSelector={"kubernetes.io/os": "linux"},
            tolerations=[{"key": "agents", "operator": "Exists"}],
            tls={"secretName": "server-tls"},
            publicUrl="https://data.example.com/mcp",
            audit={"urlSecretKeyRef": {"name": "audit-db", "key": "url"}, "retention": "90d"},
        ),
        secret("audit-db", url=database.admin_url),
    )
    assert "server-tls" in namespace.wait("gatewaysettings/gateway", "SecretMissing")["message"]
    # The old pod still serves, but not at the new endpoint.
    namespace.wait("databasetool/shop", "SecretMissing")
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    subject = ["-subj", "/CN=rowveil", "-addext", f"subjectAltName=IP:{namespace.address()}"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject)
    namespace.kubectl("create", "secret", "tls", "server-tls", f"--cert={certificate}", f"--key={key}")
    namespace.wait("gatewaysettings/gateway", "Applied")
    namespace.wait("databasetool/shop", "Serving")
    # No node can lead a call to the old pod any more, however slowly it learns of the new one.
    with pytest.raises(OSError):
        socket.create_connection((old["status"]["podIP"], 8080), timeout=1)
    assert namespace.get("databasetool/shop")["status"]["endpoint"] == "https://data.example.com/mcp"
    [pod] = namespace.pods()
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"memory": "300Mi"}
    assert pod["spec"]["terminationGracePeriodSeconds"] == 60
    assert pod["spec"]["nodeSelector"] and pod["spec"]["tolerations"][0]["key"] == "agents"

    agent = Agent(namespace.address(), namespace.token(), ssl.create_default_context(cafile=certificate))
    agent.headers["Host"] = "data.example.com"
    operation = agent.execute("SELECT 1")["evidence"]["operation_id"]
    assert database.sql(f"SELECT count(*) FROM rowveil_audit a WHERE a::text LIKE '%{operation}%'") == "1"
    agent.headers["Host"] = "elsewhere.example.com"
    assert agent.post("SELECT 1")[0] == 403

    agent.connection.close()
    agent.headers["Host"] = "data.example.com"
    database.sql("ALTER TABLE rowveil_audit ADD CONSTRAINT closed CHECK (false) NOT VALID")
    assert "error" in agent.execute("SELECT 1")
    namespace.wait("databasetool/shop", "AuditFailed")
    database.sql("ALTER TABLE rowveil_audit DROP CONSTRAINT closed")
    namespace.wait("databasetool/shop", "Serving")


def test_gateways_serve_through_an_api_server_outage(shop: Namespace) -> None:
    token = shop.token()
    agents = [Agent(pod["status"]["podIP"], token) for pod in shop.pods()]
    load = Load(shop, "shop")
    leading = leader()

    def leads() -> bool:
        try:
            return metric(leading, "rowveil_operator_leader") == 1
        except OSError:
            return False

    assert leads()
    run(NODE, "api", "stop")
    with load:
        # A leader that cannot renew its lease stops.
        eventually(lambda: not leads())
        assert all(agent.answers() for agent in agents)
        run(NODE, "api", "start")
        eventually(lambda: shop.kubectl("apply", "-f", "-", stdin=json.dumps(policy(version="after"))))
        eventually(lambda: all(agent.policy_version().startswith("after+") for agent in agents))
    assert load.calls > 20 and load.failures == []
    shop.wait("disclosurepolicy/shop", "Enforced")
