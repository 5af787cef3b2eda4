//! The official SDKs and conformance suite, which `tests/run` installs, and the cost of replies in tokens.

use std::{path::Path, process::Stdio};

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{OTHER_KEY, shop, shop_database};
use crate::harness::{Database, Engine, KEY, Program, Server, policy};

const PYTHON: &str = "ROWVEIL_TEST_PYTHON";
const NODE: &str = "ROWVEIL_TEST_NODE";

/// Runs a script of `tests/clients` and parses its output. `None` when its interpreter is not installed.
async fn script(interpreter: &str, name: &str, argument: &Value, input: &Value) -> Option<Value> {
    let Some(interpreter) = std::env::var_os(interpreter) else {
        eprintln!("skipped: {interpreter} is not set");
        return None;
    };
    let program = Program::new();
    let mut command = program.command(interpreter);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("clients").join(name)).arg(argument.to_string());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{name} {argument}: {}", String::from_utf8_lossy(&output.stderr));
    Some(serde_json::from_slice(&output.stdout).unwrap())
}

async fn passes_over_http_and_stdio(interpreter: &str, name: &str, sdk: u32, protocol: &str) {
    let (_db, manifests) = shop_database().await;
    let server = Server::start(&manifests).await;
    let sql = "SELECT id, email FROM customers WHERE id IN (1, 3)";
    let calls = json!([
        {"name": "execute", "arguments": {"queries": [{"name": "a", "sql": sql}]}},
        {"name": "execute", "arguments": {"sql": "SELECT id FROM customers WHERE id = 1", "format": "json"}},
        {"name": "execute", "arguments": {"sql": "SELECT ssn FROM customers"}},
        {"name": "search_objects", "arguments": {"detail_level": "names"}},
        {"name": "list_connections"},
        {"name": "orders_of", "arguments": {"customer": 1}},
    ]);
    let args = json!(["serve", "--stdio", "-f", server.manifests(), "--attribute", "tenant=42"]);
    for mut plan in [json!({"url": server.url, "key": KEY}), json!({"command": Program::path(), "args": args})] {
        (plan["sdk"], plan["protocol"], plan["calls"]) = (sdk.into(), protocol.into(), calls.clone());
        let Some(seen) = script(interpreter, name, &plan, &Value::Null).await else { return };
        assert_eq!(seen["protocol"], protocol);
        assert_eq!(seen["tools"], json!(["execute", "search_objects", "list_connections", "orders_of"]));
        assert!(seen["instructions"].as_str().unwrap().contains("SQLite"));
        let results = seen["results"].as_array().unwrap();
        let text = |at: usize| results[at]["content"][0]["text"].as_str().unwrap();
        let failed: Vec<_> = results.iter().map(|result| result["isError"] == true).collect();
        assert_eq!(failed, [false, false, true, false, false, false], "{seen}");
        assert!(results.iter().all(|result| result["_meta"]["rowveil.dev/evidence"]["operation_id"].is_string()));
        assert!(text(0).contains(r"id\temail\n1\ttok_email_") && text(0).contains(r#""rows":1"#), "{}", text(0));
        assert_eq!(results[1]["structuredContent"]["results"]["q1"]["data"], json!([{"id": 1}]));
        assert!(text(3).contains(r#"["customers","orders"]"#) && text(4).contains("shop/prod/main"));
    }
}

#[tokio::test]
async fn python_2026_07_28() {
    passes_over_http_and_stdio(PYTHON, "python_client.py", 2, "2026-07-28").await;
}

#[tokio::test]
async fn python_2025_11_25() {
    passes_over_http_and_stdio(PYTHON, "python_client.py", 2, "2025-11-25").await;
}

#[tokio::test]
async fn typescript_2026_07_28() {
    passes_over_http_and_stdio(NODE, "typescript_client.js", 2, "2026-07-28").await;
}

#[tokio::test]
async fn typescript_2025_11_25() {
    passes_over_http_and_stdio(NODE, "typescript_client.js", 2, "2025-11-25").await;
    passes_over_http_and_stdio(NODE, "typescript_client.js", 1, "2025-11-25").await;
}

#[tokio::test]
async fn typescript_2025_06_18() {
    passes_over_http_and_stdio(NODE, "typescript_client.js", 2, "2025-06-18").await;
}

#[tokio::test]
async fn the_conformance_suite_passes() {
    let (_db, server) = shop().await;
    let plan = json!({"url": server.url, "key": KEY});
    let Some(report) = script(NODE, "conformance.js", &plan, &Value::Null).await else { return };
    eprintln!("{report}");
    assert_eq!(report["failed"], json!([]));
    assert!(report["passed"].as_u64().unwrap() >= 60);
}

/// a2db 0.2.3 answers with this object, indented by two spaces.
fn as_a2db_answers(tsv: &str) -> String {
    serde_json::to_string_pretty(&json!({"q": {"data": tsv, "rows": 100, "truncated": false, "time_ms": 4}})).unwrap()
}

#[tokio::test]
async fn tools_and_rows_cost_few_tokens() {
    let (_db, server) = shop().await;
    let tools = Value::from(server.client(OTHER_KEY).role("catalog").tools().await);
    let greeting = server.client(KEY).request("server/discover", json!({})).await;
    let emails = server.client(KEY).query("SELECT email FROM customers").await;

    let db = Database::with(Engine::Sqlite, include_str!("../../clients/hundred_rows.sql")).await;
    let plain = Server::start(&(db.tool("db") + &policy("db", "[{name: orders, allow: ['*']}]"))).await;
    let rows = plain.client(KEY).query("SELECT * FROM orders").await;

    let instructions = &greeting.rpc["result"]["instructions"];
    let evidence = rows.result["evidence"].to_string();
    let texts =
        json!([evidence, tools.to_string(), instructions, rows.text, as_a2db_answers(rows.data()), emails.data()]);
    let Some(counts) = script(NODE, "count_tokens.js", &Value::Null, &texts).await else { return };
    let [evidence, tools, instructions, ours, a2db, tokens]: [f64; 6] = serde_json::from_value(counts).unwrap();
    let cell = tokens / emails.rows().len() as f64;
    eprintln!(
        "tools {tools}, instructions {instructions}, 100 rows {ours} (a2db {a2db}), a tokenized e-mail {cell:.1}"
    );
    assert!(evidence < 80.0 && tools < 700.0 && instructions < 250.0);
    assert!(ours <= a2db * 1.02);
}
