//! The envelope, the audit trail and merges, as a caller and a reviewer meet them.

mod chain;
mod envelope;
mod merge;
mod review;
mod sinks;

use std::path::PathBuf;

use serde_json::Value;

use crate::harness::{Client, Database, Engine, KEY, Reply, Server, api_key, policy_with};

const OTHER_KEY: &str = "other-key";

const SHOP: &str = "
    CREATE TABLE customers (
        id int PRIMARY KEY, tenant varchar(20), email varchar(60), ssn varchar(11), dob date, notes text);
    INSERT INTO customers VALUES
        (1, 'acme-tenant', 'ada@example.com', '078-05-1120', '1985-12-10', 'Call +1 415 555 2671 or use ada@canary.example'),
        (2, 'acme-tenant', 'bob@example.com', '219-09-9999', '1990-03-04', 'No contact'),
        (3, 'rival-tenant', 'cy@example.com', '457-55-5462', '1971-07-08', NULL);
    CREATE TABLE coupons (code varchar(20) PRIMARY KEY, percent int);";

const TOOL: &str = r#"
version: "3.2"
environment: prod
operations:
  - name: find
    version: "1"
    parameters: [{name: email, type: string}]
    sql: SELECT id, dob FROM customers WHERE email = :email
  - name: add_coupon
    writes: true
    parameters: [{name: code, type: string}]
    sql: INSERT INTO coupons (code, percent) VALUES (:code, 10)
"#;

/// The role `support`, which sees birth dates to the given `period`.
fn support(version: &str, period: &str) -> String {
    let own = api_key(KEY, "tenant: acme-tenant, purpose: refunds");
    let other = api_key(OTHER_KEY, "tenant: rival-tenant");
    let spec = format!(
        r#"
        version: {version}
        roles:
          - name: support
            subjects: [{own}, {other}]
            query: true
            operations: [find, add_coupon]
            tables:
              - name: customers
                rows: tenant = :tenant
                allow: [id]
                tokenize: [{{column: email, lookup: true}}]
                generalize: [{{column: dob, to: {period}}}]
                redact: [notes]
              - {{name: coupons, allow: ["*"]}}"#
    );
    policy_with("shop", &spec)
}

fn manifests(db: &Database) -> String {
    db.tool_with("shop", TOOL) + &support("first", "year")
}

async fn shop(engine: Engine) -> (Database, Server, Client) {
    let db = Database::with(engine, SHOP).await;
    let server = Server::start(&manifests(&db)).await;
    let client = server.client(KEY);
    (db, server, client)
}

#[track_caller]
fn id(reply: &Reply) -> &str {
    reply.result["evidence"]["operation_id"].as_str().unwrap_or_else(|| panic!("no evidence: {}", reply.body))
}

/// The chains in the state folder, oldest first.
fn files(server: &Server) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(server.state().join("audit")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries.filter(|path| path.extension().is_some_and(|it| it == "jsonl")).collect();
    files.sort();
    files
}

fn trail(server: &Server) -> String {
    files(server).iter().filter_map(|path| std::fs::read_to_string(path).ok()).collect()
}

fn records(server: &Server) -> Vec<Value> {
    trail(server).lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

async fn list(server: &Server, filters: &[&str]) -> Vec<Value> {
    let lines = server.command(&[&["audit", "list", "--json"], filters].concat()).await.success();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}
