"""Neither the programs nor a resource's author get more than they need."""

from collections.abc import Callable

import pytest
from cluster import (
    OPERATOR_ACCOUNT,
    OPERATOR_NAMESPACE,
    Manifest,
    Namespace,
    Refused,
    eventually,
    install_chart,
    policy,
    settings,
    tool,
)


def may(namespace: Namespace, user: str, verb: str, what: str) -> bool:
    try:
        return namespace.kubectl("auth", "can-i", verb, what, f"--as={user}").strip() == "yes"
    except Refused as answer:
        assert str(answer).split()[-1] == "no", answer
        return False


def with_source(**source: object) -> Manifest:
    return tool(source={"url": "postgres://agent@db/shop"} | source)


def variables(*secrets: str) -> list[Manifest]:
    return [{"name": f"V{n}", "secretKeyRef": {"name": name, "key": "url"}} for n, name in enumerate(secrets)]


def naming(secret: str) -> list[Manifest]:
    """One resource for each field that can name a Secret."""
    entry = {"name": secret, "key": "k"}
    full = {"ca": {"secretKeyRef": {"name": "team-db", "key": "k"}}, "clientCert": {"secretName": secret}}
    return [
        with_source(env=variables(secret)),
        with_source(env=variables(*["team-db"] * 7, secret)),
        with_source(tls={"ca": {"secretKeyRef": entry}}),
        with_source(env=variables(*["team-db"] * 8), tls=full),
        settings(replicas=0, tls={"secretName": secret}),
        settings(replicas=0, keysSecretRef={"name": secret}),
        settings(replicas=0, audit={"urlSecretKeyRef": entry}),
    ]


def test_the_programs_have_the_least_rights(namespace: Namespace) -> None:
    namespace.apply(settings(replicas=0), tool(), policy())
    namespace.wait("databasetool/shop", "ScaledToZero")
    gateway = f"system:serviceaccount:{namespace.name}:rowveil"
    for user in (OPERATOR_ACCOUNT, gateway):
        assert not any(may(namespace, user, verb, "secrets") for verb in ("get", "list", "watch", "patch", "update"))
        assert not may(namespace, user, "get", "configmap/another")
    assert not may(namespace, OPERATOR_ACCOUNT, "patch", "deployment/another")
    assert may(namespace, gateway, "watch", "configmap/rowveil-contract")
    assert not may(namespace, gateway, "patch", "configmap/rowveil-contract")
    assert not may(Namespace("default"), gateway, "get", "configmap/rowveil-contract")

    mcp, admin = namespace.get("networkpolicy/rowveil")["spec"]["ingress"]
    assert mcp == {"ports": [{"port": 8080, "protocol": "TCP"}]}
    peers = [peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"] for peer in admin["from"]]
    assert (admin["ports"][0]["port"], peers) == (9090, [OPERATOR_NAMESPACE, "monitoring"])


def test_an_author_can_use_only_the_secrets_that_it_can_read(namespace: Namespace) -> None:
    kinds = "databasetools.rowveil.dev,gatewaysettings.rowveil.dev,configmaps"
    namespace.kubectl("create", "role", "author", "--verb=get,create,patch", f"--resource={kinds}")
    namespace.kubectl("create", "role", "reader", "--verb=get", "--resource=secrets", "--resource-name=team-db")
    for role in ("author", "reader"):
        namespace.kubectl("create", "rolebinding", role, f"--role={role}", "--user=author")
    eventually(lambda: may(namespace, "author", "get", "secret/team-db"))
    namespace.configure(replicas=0)
    for manifest in naming("shop-db"):
        with pytest.raises(Refused, match='you may not read the Secret "shop-db"'):
            namespace.apply(manifest, user="author")
    for manifest in naming("team-db"):
        namespace.apply(manifest, user="author")

    # Sending an administrator's Secret to another host is the same theft.
    namespace.kubectl("delete", "databasetool/shop")
    namespace.apply(tool(), policy(), settings(replicas=0, tls={"secretName": "shop-db"}))
    for name, change in [
        ("databasetool/shop", {"source": {"url": "postgres://agent:$(URL)@elsewhere/shop"}}),
        ("gatewaysettings/gateway", {"publicUrl": "https://elsewhere.example.com"}),
    ]:
        with pytest.raises(Refused, match="you may not read the Secret"):
            namespace.patch(name, {"spec": change}, "--as=author")
        namespace.kubectl("label", name, "team=support", "--as=author")
    namespace.wait("databasetool/shop", "ScaledToZero")
    with pytest.raises(Refused, match="the operator writes this ConfigMap"):
        namespace.patch("configmap/rowveil-contract", {"data": {"contract.json": "{}"}}, "--as=author")


@pytest.mark.usefixtures("reinstall")
def test_the_chart_limits_namespaces_and_secret_names(new_namespace: Callable[..., Namespace]) -> None:
    first, second, other = new_namespace(), new_namespace(), new_namespace()
    install_chart(f"namespaces={{{first.name},{second.name}}}", "admission.secretNamePatterns={.*-db,certificate}")
    other.apply(tool(), policy())
    for namespace in (first, second):
        namespace.apply(settings(replicas=0), tool(), policy())
        namespace.wait("databasetool/shop", "ScaledToZero")
    assert not other.owned() and other.get("databasetool/shop")["status"] == {"observedGeneration": -1}
    eventually(lambda: not may(other, OPERATOR_ACCOUNT, "list", "databasetools"))
    assert not may(other, OPERATOR_ACCOUNT, "create", "secrets")

    for manifest in naming("shop-db-admin"):
        with pytest.raises(Refused, match='the Secret "shop-db-admin" may not be used here'):
            first.apply(manifest)
    first.apply(settings(replicas=0, tls={"secretName": "certificate"}))

    # The operator loses its rights in a listed namespace when that is deleted, and goes on with the others.
    second.kubectl("delete", "rolebinding", f"rowveil-operator-{OPERATOR_NAMESPACE}")
    Namespace(OPERATOR_NAMESPACE).kubectl("delete", "pods", "--all")
    first.apply(policy("later"))
    first.wait("disclosurepolicy/later", "Unused")
    other.kubectl("delete", "databasetool/shop")
