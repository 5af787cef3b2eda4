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
    Database,
    Namespace,
    Refused,
    eventually,
    leader,
    policy,
    run,
    secret,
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
    namespace.configure(replicas=1, telemetry={"otlpEndpoint": endpoint, "logLevel": "debug"})
    namespace.apply(tool(), policy())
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


CANARIES = """
CREATE TABLE claims (
  code text CONSTRAINT canary_unique UNIQUE CONSTRAINT canary_check CHECK (code <> 'odd'), note text);
INSERT INTO claims VALUES ('taken', 'write to canary@example.com');
CREATE FUNCTION sing() RETURNS trigger LANGUAGE plpgsql
  AS $$ BEGIN RAISE WARNING 'canary_warning'; RAISE 'canary_trigger'; END $$;
CREATE TRIGGER sing BEFORE INSERT ON claims FOR EACH ROW WHEN (NEW.code = 'loud') EXECUTE FUNCTION sing();
GRANT INSERT ON claims TO claimant;
"""


def test_a_drivers_words_and_redacted_values_reach_no_signal(
    namespace: Namespace, database: Database, collector: Collector
) -> None:
    endpoint, traces = collector
    url = database.add_user("claimant", "canary-password")
    database.sql(CANARIES)
    claim = {"name": "claim", "writes": True, "sql": "INSERT INTO claims (code) VALUES (:code)"}
    rules = policy("claims")
    rules["spec"]["roles"][0] |= {
        "operations": ["claim"],
        "tables": [{"name": "claims", "allow": ["code"], "redact": ["note"]}],
    }
    namespace.configure(replicas=1, telemetry={"otlpEndpoint": endpoint, "logLevel": "debug"})
    namespace.apply(
        *(secret("right", url=url), secret("wrong", url=url.replace("-password", "-guess")), policy(), rules),
        tool("claims", "right", "claims", operations=[claim | {"parameters": [{"name": "code", "type": "string"}]}]),
        tool("locked-out", "wrong"),
    )
    namespace.wait("gatewaysettings/gateway", "Applied")
    namespace.wait("databasetool/claims", "Serving")
    namespace.wait("databasetool/locked-out", "AuthenticationFailed")
    [pod] = namespace.pods()
    agent = Agent(pod["status"]["podIP"], namespace.token())

    anomalies = 'rowveil_anomalies_total{kind="repeated_conflicts"}'
    replies = [agent.call("claim", {"code": code})[1] for code in ("odd", "loud", "taken")]
    assert ["invalid_input" in reply for reply in replies] == [True, True, False] and "conflict" in replies[2]
    assert metric(pod, anomalies) == 0
    replies += [agent.call("claim", {"code": "taken"})[1] for _ in range(5)]
    assert metric(pod, anomalies) == 1 and "query_exceeded_policy" in replies[-1]
    replies += [agent.post("SELECT 1", "locked-out")[1], agent.post("SELECT note FROM claims", "claims")[1]]
    assert "write to [redacted:email]" in replies[-1]

    last = re.findall(r"op_[0-9a-f]+", replies[-1])[0]
    eventually(lambda: last.encode() in traces)
    eventually(lambda: "AuthenticationFailed" in namespace.kubectl("get", "events"))
    signals = [*replies, traces.decode("latin-1"), namespace.kubectl("get", "rowveil,events", "--output=json")]
    for program in (pod, leader()):
        name = program["metadata"]
        signals += [admin(program, "/metrics")[1], Namespace(name["namespace"]).kubectl("logs", name["name"])]
    for text in [*signals, admin(pod, "/report")[1]]:
        assert "canary" not in text and database.address not in text, text


def test_the_chart_renders_its_options_and_refuses_a_misspelt_one() -> None:
    template = ["helm", "template", str(CHART), "--kube-version=1.34.0"]
    options = [f"--set=monitoring.{part}.enabled=true" for part in ("serviceMonitor", "alerts", "dashboard")]
    rendered = {item["kind"]: item for item in yaml.safe_load_all(run(*template, *options)) if item}
    assert rendered["ServiceMonitor"]["spec"]["endpoints"][0]["port"] == "admin"
    assert len(rendered["PrometheusRule"]["spec"]["groups"][0]["rules"]) > 1
    assert json.loads(rendered["ConfigMap"]["data"]["rowveil.json"])["panels"]
    with pytest.raises(Refused, match="replicsa"):
        run(*template, "--set=gateway.replicsa=3")
