"""From `kubectl apply` to a governed answer."""

import json
import os
import re
import subprocess
import sys
import time
from base64 import b64decode
from pathlib import Path

import yaml
from agent import Agent
from cluster import ROOT, Manifest, Namespace, eventually, run

EXAMPLE = ROOT / "examples/shop"


def official_client(namespace: Namespace, sql: str) -> Manifest:
    plan = {
        "url": f"http://{namespace.address()}:8080/mcp",
        "key": namespace.token(),
        "protocol": "2026-07-28",
        "calls": [{"name": "execute", "arguments": {"queries": [{"name": "q", "sql": sql}], "format": "json"}}],
    }
    printed = run(sys.executable, ROOT / "tests/clients/python_client.py", json.dumps(plan))
    result: Manifest = json.loads(printed)["results"][0]
    return result


def test_from_apply_to_a_governed_answer(namespace: Namespace) -> None:
    namespace.kubectl("apply", "-f", str(EXAMPLE))
    namespace.kubectl("wait", "--for=condition=Ready", "databasetool/shop", "disclosurepolicy/shop", "--timeout=120s")
    status = namespace.get("databasetool/shop")["status"]
    assert status["endpoint"] == f"http://rowveil.{namespace.name}.svc:8080/mcp"

    result = official_client(namespace, "SELECT id, name, email, dob, zip FROM customers ORDER BY id")
    rows = result["structuredContent"]["results"]["q"]["data"]
    assert [row["id"] for row in rows] == [number for number in range(1, 25) if number % 3 != 0]
    for row in rows:
        assert row["name"].startswith("tok_name_") and row["email"].startswith("tok_email_")
        assert re.fullmatch(r"\d{4}-01-01", row["dob"]) and re.fullmatch(r"\d{3}", row["zip"])
    assert result["_meta"]["rowveil.dev/evidence"]["policy"]["version"] == status["policyVersion"]

    by_name = Agent.of(namespace)
    by_name.headers["Host"] = f"rowveil.{namespace.name}.svc:8080"
    assert by_name.answers()
    for stranger in (namespace.token(audience="rowveil:another"), "not-a-token"):
        assert Agent(namespace.address(), stranger).post("SELECT 1")[0] == 401

    namespace.rolled_out()
    pods = namespace.pods()
    agents = [Agent(pod["status"]["podIP"], namespace.token()) for pod in pods]
    assert len({agent.value("SELECT email FROM customers WHERE id = 1") for agent in agents}) == 1
    tighter = yaml.safe_load((EXAMPLE / "policy.yaml").read_text())
    tighter["spec"]["version"] = "2"
    tighter["spec"]["roles"][0]["tables"][0]["allow"].remove("city")
    namespace.kubectl("apply", "-f", "-", stdin=json.dumps(tighter))
    applied = time.monotonic()
    eventually(lambda: all(agent.policy_version().startswith("2+") for agent in agents), pause=0.005)
    print(
        f"The tighter policy was enforced on {len(agents)} pods {time.monotonic() - applied:.3f} s after kubectl ended."
    )
    result = official_client(namespace, "SELECT city FROM customers")
    assert result["structuredContent"]["results"]["q"]["error"]["class"] == "not_permitted"
    assert result["_meta"]["rowveil.dev/evidence"]["policy"]["version"].startswith("2+")

    namespace.kubectl("delete", "disclosurepolicy/shop")
    ready = namespace.wait("databasetool/shop", "PolicyMissing")
    assert ready["status"] == "False" and '"shop" does not exist' in ready["message"]
    eventually(lambda: all('"data' not in agent.post("SELECT 1")[1].replace("\\", "") for agent in agents))
    assert [pod["metadata"]["uid"] for pod in namespace.pods()] == [pod["metadata"]["uid"] for pod in pods]
    assert all(pod["status"]["containerStatuses"][0]["restartCount"] == 0 for pod in namespace.pods())

    namespace.kubectl("delete", "databasetool/shop")
    eventually(lambda: not namespace.owned())
    assert list(namespace.get("secret/rowveil-keys")["data"]) == ["key-1"]


def test_a_call_through_a_port_forward_is_reviewed_from_the_pods_logs(shop: Namespace, tmp_path: Path) -> None:
    with subprocess.Popen(["kubectl", "--namespace", shop.name, "port-forward", "service/rowveil", "8080"]) as forward:
        try:
            agent = Agent("localhost", shop.token())
            reply = eventually(lambda: agent.execute("SELECT city FROM customers WHERE id = 1"))
        finally:
            forward.terminate()
    (tmp_path / "key-1").write_bytes(b64decode(shop.get("secret/rowveil-keys")["data"]["key-1"]))
    logs = "".join(shop.kubectl("logs", pod["metadata"]["name"]) for pod in shop.pods())
    assert "SELECT" not in logs
    audit = [f"{os.environ['ROWVEIL_TEST_BINARIES']}/rowveil", "audit"]
    records = ["--keys", str(tmp_path), "--from", "-"]
    run(*audit, "verify", *records, stdin=logs)
    assert "SELECT city FROM customers" in run(*audit, "show", reply["evidence"]["operation_id"], *records, stdin=logs)
