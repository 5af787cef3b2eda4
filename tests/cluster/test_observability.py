"""Metrics, logs and traces say what happened, and never to which data."""

import json
import re
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from agent import Agent, admin, metric
from cluster import (
    NODE_ADDRESS,
    OPERATOR_NAMESPACE,
    ROOT,
    Namespace,
    Refused,
    eventually,
    leader,
    policy,
    run,
    settings,
    tool,
)

CHART = ROOT / "charts/rowveil"
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"

Collector = tuple[str, bytearray]


@pytest.fixture
def collector() -> Iterator[Collector]:
    received = bytearray()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if self.path == "/v1/traces":
                received.extend(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer((NODE_ADDRESS, 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://{NODE_ADDRESS}:{server.server_port}", received
        server.shutdown()


def test_telemetry_holds_no_sql_rule_or_value(namespace: Namespace, collector: Collector) -> None:
    endpoint, traces = collector
    namespace.apply(settings(replicas=1, telemetry={"otlpEndpoint": endpoint, "logLevel": "debug"}), tool(), policy())
    namespace.wait("gatewaysettings/gateway", "Applied")
    namespace.wait("databasetool/shop", "Serving")
    [pod] = namespace.pods()
    agent = Agent(pod["status"]["podIP"], namespace.token())
    agent.headers["traceparent"] = f"00-{TRACE}-{PARENT}-01"
    assert agent.value("SELECT city FROM customers WHERE id = 1 AND plan <> 'canary'") == "Boston"
    agent.execute("SELECT canary FROM customers")
    last = agent.execute("SELECT 1", connection="canary")["evidence"]["operation_id"]
    Agent(pod["status"]["podIP"], "canary").post("SELECT 1")

    assert metric(pod, 'rowveil_calls_total{tool="execute",class="ok"}') == 1
    assert metric(pod, 'rowveil_calls_total{tool="execute",class="not_permitted"}') >= 1
    assert metric(pod, 'rowveil_call_duration_seconds_count{tool="execute"}') == 3
    assert metric(pod, 'rowveil_refusals_total{class="not_permitted"}') >= 1
    assert metric(pod, 'rowveil_refusals_total{class="unauthenticated"}') == 1
    assert metric(pod, 'rowveil_pool_connections{connection="shop",state="limit"}') == 16
    assert metric(pod, 'rowveil_connection_up{connection="shop"}') == 1
    assert metric(pod, "rowveil_contract_loaded") == 1
    assert metric(leader(), 'rowveil_operator_resources{kind="DatabaseTool",ready="True",reason="Serving"}') >= 1

    eventually(lambda: last.encode() in traces)
    assert bytes.fromhex(TRACE) in traces and bytes.fromhex(PARENT) in traces and b"not_permitted" in traces
    output = namespace.kubectl("logs", pod["metadata"]["name"]).splitlines()
    output += Namespace(OPERATOR_NAMESPACE).kubectl("logs", leader()["metadata"]["name"]).splitlines()
    logs = [line for line in output if "level" in json.loads(line)]
    assert logs and any(last in line for line in output if line not in logs), "the audit record goes to standard output"
    pages = [admin(pod, path)[1] for path in ("/healthz", "/readyz", "/report", "/metrics")]
    for text in [*pages, *logs, traces.decode("latin-1")]:
        assert not re.search("canary|Boston|SELECT|customers|tenant_id", text), text
    assert admin(pod, "/mcp")[0] == 404

    # The chart's alerts and dashboard ask only for what exists. An anomaly's series starts with its first event.
    exported = pages[-1] + admin(leader(), "/metrics")[1] + "rowveil_anomalies_total"
    asked = re.findall(
        r"rowveil_\w+", "".join((CHART / "files" / n).read_text() for n in ("alerts.yaml", "dashboard.json"))
    )
    assert asked and [name for name in asked if name not in exported] == []


def test_the_chart_renders_its_options_and_refuses_a_misspelt_one() -> None:
    template = ["helm", "template", str(CHART), "--kube-version=1.34.0"]
    options = [f"--set=monitoring.{part}.enabled=true" for part in ("serviceMonitor", "alerts", "dashboard")]
    rendered = {item["kind"]: item for item in yaml.safe_load_all(run(*template, *options)) if item}
    assert rendered["ServiceMonitor"]["spec"]["endpoints"][0]["port"] == "admin"
    assert len(rendered["PrometheusRule"]["spec"]["groups"][0]["rules"]) > 1
    assert json.loads(rendered["ConfigMap"]["data"]["rowveil.json"])["panels"]
    with pytest.raises(Refused, match="replicsa"):
        run(*template, "--set=gateway.replicsa=3")
