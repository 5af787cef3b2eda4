"""A gateway reaches its database with the certificates under `source.tls`."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from agent import Agent
from cluster import NODE_ADDRESS, Database, Manifest, Namespace, policy, run, secret, start_database, tool


@pytest.fixture
def guarded(tmp_path: Path) -> Iterator[Database]:
    """A database that lets `agent` in only over TLS, with a certificate. The certificates are in `tmp_path`."""
    leaf = ["-CA", f"{tmp_path}/ca.crt", "-CAkey", f"{tmp_path}/ca.key", "-addext", "basicConstraints=CA:FALSE"]
    leaf += ["-addext", f"subjectAltName=IP:{NODE_ADDRESS}"]
    for name, more in {"ca": [], "other": [], "server": leaf, "agent": leaf}.items():
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{tmp_path}/{name}.key"]
        run("openssl", "req", "-x509", *key, "-out", tmp_path / f"{name}.crt", "-subj", f"/CN={name}", *more)
    with start_database() as database:
        data = Path(database.sql("SHOW data_directory"))
        for name in ("ca.crt", "server.crt", "server.key"):
            shutil.chown(shutil.copy(tmp_path / name, data), data.owner())
        rules = data / "pg_hba.conf"
        rules.write_text("hostssl all agent all cert\nhost all agent all reject\n" + rules.read_text())
        database.sql("ALTER SYSTEM SET ssl = on; ALTER SYSTEM SET ssl_ca_file = 'ca.crt'; SELECT pg_reload_conf()")
        yield database


def test_a_private_authority_and_a_client_certificate(namespace: Namespace, guarded: Database, tmp_path: Path) -> None:
    def using(name: str, **tls: Manifest) -> Manifest:
        return tool(name, source={"url": f"postgres://agent@{guarded.address}/postgres", "tls": tls})

    def entry(kind: str, name: str) -> Manifest:
        return {f"{kind}KeyRef": {"name": name, "key": "ca.crt"}}

    namespace.kubectl("create", "configmap", "ca", f"--from-file={tmp_path / 'ca.crt'}")
    namespace.kubectl("create", "secret", "tls", "agent", f"--cert={tmp_path}/agent.crt", f"--key={tmp_path}/agent.key")
    client = {"secretName": "agent"}
    namespace.configure(replicas=1)
    namespace.apply(
        *(secret(name, **{"ca.crt": (tmp_path / f"{name}.crt").read_text()}) for name in ("ca", "other")),
        policy(),
        using("from-secret", ca=entry("secret", "ca"), clientCert=client),
        using("from-config-map", ca=entry("configMap", "ca"), clientCert=client),
        using("wrong-ca", ca=entry("secret", "other"), clientCert=client),
        using("no-certificate", ca=entry("secret", "ca")),
    )
    namespace.wait("databasetool/wrong-ca", "TlsFailed")
    namespace.wait("databasetool/no-certificate", "AuthenticationFailed")
    for name in ("from-secret", "from-config-map"):
        namespace.wait(f"databasetool/{name}", "Serving")
        assert Agent.of(namespace).answers(name)
