//! What every reply says of itself, and what it must not say.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{OTHER_KEY, SHOP, TOOL, assert_says, id, list, shop, support, trail};
use crate::harness::{Database, Engine, KEY, Server, eventually, on_engines};

const SCHEMA: &str = include_str!("../../../docs/envelope.schema.json");
const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

#[tokio::test]
async fn every_kind_of_reply_has_an_envelope_that_fits_the_schema_and_a_record() {
    let (_db, server, client) = shop(Engine::Sqlite).await;
    let schema = jsonschema::validator_for(&serde_json::from_str(SCHEMA).unwrap()).unwrap();
    let merged = json!({"queries": {"a": {"sql": "SELECT id FROM customers"}}, "merge": "SELECT count(*) FROM a"});
    for (tool, arguments) in [
        ("execute", json!({"sql": "SELECT id, email, dob, notes FROM customers", "limit": 1, "format": "json"})),
        ("execute", json!({"sql": "SELECT ssn FROM customers"})),
        ("execute", json!({"sql": "SELEC"})),
        ("execute", json!({"sql": "SELECT 1", "connection": "nowhere"})),
        ("execute", json!({"queries": 7})),
        ("execute", merged),
        ("find", json!({"email": "ada@example.com"})),
        ("find", json!({})),
        ("add_coupon", json!({"code": "A"})),
        ("add_coupon", json!({"code": "A"})),
        ("search_objects", json!({"object_type": "table"})),
        ("list_connections", json!({})),
        ("no_such_tool", json!({})),
    ] {
        let reply = client.call(tool, arguments).await;
        let envelope = reply.envelope();
        assert!(schema.is_valid(envelope), "{:?} in {}", schema.validate(envelope), reply.body);
        let keys: Vec<_> = envelope.as_object().unwrap().keys().map(String::as_str).collect();
        assert_eq!(
            keys.join(" "),
            "operation_id trace_id identity contract policy source scope result handling integrity"
        );
        assert_eq!(envelope["operation_id"], id(&reply));
        assert_eq!(reply.result["evidence"].as_object().unwrap().len(), 3, "{}", reply.text);
        assert_eq!(envelope["policy"]["version"], reply.result["evidence"]["policy_version"]);
        assert_eq!(envelope["integrity"]["complete"], reply.result["evidence"]["complete"]);

        let saved = server.state().join("saved.json");
        std::fs::write(&saved, &reply.body).unwrap();
        let shown = server.command(&["audit", "show", id(&reply), "--reply", saved.to_str().unwrap()]).await;
        assert_says(&shown.success(), &["matches the record"]);
    }
}

async fn the_envelope_says_who_under_what_from_where_and_how(engine: Engine) {
    let (db, server, client) = shop(engine).await;
    let sql = "SELECT email AS contact, dob, notes FROM customers WHERE id < 9 ORDER BY id";
    let reply = client.clone().meta("traceparent", TRACEPARENT).query(sql).await;
    let envelope = reply.envelope();
    let data = json!({"q": reply.data()}).to_string();
    for (pointer, expected) in [
        ("/trace_id", json!(TRACE)),
        ("/identity/role", json!("support")),
        ("/identity/environment", json!("prod")),
        ("/identity/purpose", json!("refunds")),
        ("/contract/tool", json!("execute")),
        ("/contract/version", json!("3.2")),
        ("/policy/decisions/q", json!({"decision": "allow", "rules": ["customers"]})),
        ("/source/q/database", json!("shop")),
        ("/source/q/relations", json!(["customers"])),
        ("/source/q/node", json!("primary")),
        ("/scope/q/filtered", json!(["customers"])),
        ("/scope/q/limits", json!({"rows": 1000, "bytes": 1 << 20, "timeout_ms": 10_000})),
        ("/result/q/rows", json!(2)),
        ("/result/q/bytes", json!(reply.data().len())),
        ("/result/q/deterministic_order", json!(true)),
        ("/result/q/attempts", json!(1)),
        ("/handling/q/columns/0", json!({"name": "contact", "from": ["customers.email"], "treatment": "tokenized/1"})),
        ("/handling/q/columns/1/treatment", json!("year/1")),
        ("/handling/q/columns/2/treatment", json!("redacted/1")),
        ("/handling/q/predicates", json!(["customers.id"])),
        ("/handling/q/redacted", json!(["email", "phone"])),
        ("/handling/q/aggregation", json!("rows")),
        ("/handling/q/cached", json!(false)),
        ("/integrity/digest", json!(format!("sha256:{}", hex::encode(Sha256::digest(data))))),
    ] {
        assert_eq!(envelope.pointer(pointer), Some(&expected), "{pointer} in {envelope}");
    }
    for secret in ["127.0.0.1", "acme-tenant", "ssn", KEY] {
        assert!(!envelope.to_string().contains(secret), "{secret} in {envelope}");
    }

    // References are stable, and tell callers and questions apart.
    let (again, other) =
        (client.query(sql).await, server.client(OTHER_KEY).query("SELECT count(*) FROM customers").await);
    for pointer in ["/identity/subject_ref", "/identity/tenant_ref", "/contract/arguments_digest"] {
        assert_eq!(again.envelope().pointer(pointer).unwrap(), envelope.pointer(pointer).unwrap());
        assert_ne!(other.envelope().pointer(pointer), envelope.pointer(pointer));
    }
    assert_eq!(other.envelope()["handling"]["q"]["aggregation"], "total");

    // The schema's version follows only what the role sees.
    db.run("ALTER TABLE customers ADD COLUMN hidden int; CREATE TABLE secrets (id int)").await;
    let mut server = server;
    let version =
        async |server: &Server| server.client(KEY).query(sql).await.envelope()["source"]["q"]["schema_version"].clone();
    server.restart().await;
    assert_eq!(version(&server).await, envelope["source"]["q"]["schema_version"]);
    db.run("ALTER TABLE coupons ADD COLUMN visible int").await;
    server.restart().await;
    assert_ne!(version(&server).await, envelope["source"]["q"]["schema_version"]);
}
on_engines!(the_envelope_says_who_under_what_from_where_and_how: postgres = Postgres, mariadb = MariaDb, sqlite = Sqlite);

#[tokio::test]
async fn a_tool_can_put_the_whole_envelope_where_the_model_reads() {
    let db = Database::with(Engine::Sqlite, SHOP).await;
    let server =
        Server::start(&(db.tool_with("shop", &format!("{TOOL}evidence: full")) + &support("first", "year"))).await;
    let reply = server.client(KEY).query("SELECT id FROM customers").await;
    for (key, value) in reply.envelope().as_object().unwrap() {
        assert_eq!(&reply.result["evidence"][key], value);
    }
    assert_eq!(reply.result["evidence"]["complete"], true);

    let saved = server.state().join("saved.json");
    for (text, code) in [(reply.text.clone(), 0), (reply.text.replace(r#""role":"support""#, r#""role":"admin""#), 1)] {
        std::fs::write(&saved, text).unwrap();
        let shown = server.command(&["audit", "show", id(&reply), "--reply", saved.to_str().unwrap()]).await;
        assert_eq!(shown.code, Some(code), "{shown:?}");
    }
}

#[tokio::test]
async fn a_value_past_the_byte_limit_is_named_as_the_cause_of_truncation() {
    let (db, _server, client) = shop(Engine::Sqlite).await;
    db.run("INSERT INTO coupons VALUES ('A', 1), (hex(zeroblob(600000)), 2)").await;
    let reply = client.query("SELECT code FROM coupons ORDER BY percent").await;
    assert_eq!((reply.data(), &reply.envelope()["result"]["q"]["truncated_by"]), ("code\nA", &json!("cell")));
}

#[tokio::test]
async fn no_value_reaches_an_envelope_a_log_or_the_clear_part_of_a_record() {
    let db = Database::with(Engine::Sqlite, SHOP).await;
    let server = Server::prepare(&super::manifests(&db)).env("ROWVEIL_LOG", "trace").start().await;
    let client = server.client(KEY);
    let replies = [
        client.query("SELECT email, notes FROM customers").await,
        client.query("SELECT id FROM customers WHERE email = 'ada@example.com' AND 'canary' <> ''").await,
        client.query("SELECT canary FROM customers").await,
        client.call("find", json!({"email": "ada@example.com"})).await,
    ];
    assert_says(replies[0].data(), &["Call [redacted:phone] or use [redacted:email]"]);
    let envelopes: String = replies.iter().map(|reply| reply.envelope().to_string()).collect();
    for (place, text) in [("an envelope", envelopes), ("the log", server.logs()), ("the trail", trail(&server))] {
        for value in ["canary", "ada@", "555 2671", "acme-tenant", "tok_email", "SELECT"] {
            assert!(!text.contains(value), "{value} is in {place}");
        }
    }
    // A small result could be guessed from its plain digest.
    assert!(!trail(&server).contains("sha256:"));
    // Results are not kept even under seal.
    let sealed = server.command(&["audit", "show", id(&replies[0]), "--json"]).await.success();
    assert!(!sealed.contains("canary") && !sealed.contains("tok_email"), "{sealed}");
}

async fn a_cancelled_call_and_its_retry_can_be_correlated(engine: Engine) {
    let (db, server, client) = shop(engine).await;
    let sql = "SELECT count(*) FROM coupons";
    assert_eq!(client.query("SELECT 1 AS one").await.data(), "one\n1");
    let client = client.meta("traceparent", TRACEPARENT);
    let running = format!(
        "SELECT pg_stat_clear_snapshot(); SELECT pid FROM pg_stat_activity
         WHERE datname = current_database() AND pid <> pg_backend_pid() AND query LIKE '%{TRACE}%'"
    );
    db.run("BEGIN; LOCK TABLE coupons").await;
    tokio::select! {
        reply = client.query(sql) => panic!("{}", reply.body),
        () = eventually("the trace id shows in the database", async || db.rows(&running).await.len() > 1) => {}
    }
    eventually("the cancellation is recorded", async || list(&server, &["--outcome", "cancelled"]).await.len() == 1)
        .await;
    db.run("ROLLBACK").await;

    let retry = client.query(sql).await;
    let case = server.command(&["audit", "show", id(&retry), "--json"]).await.success();
    let case: Value = serde_json::from_str(&case).unwrap();
    let first = &case["related"][0];
    assert_eq!(
        (&first["outcomes"], &first["same_trace"], &first["same_arguments"]),
        (&json!(["cancelled"]), &json!(true), &json!(true))
    );
    let by_trace = server.command(&["audit", "show", TRACE]).await.success();
    assert_says(
        &by_trace,
        &[first["operation_id"].as_str().unwrap(), "cancelled", id(&retry), "ok (same trace and arguments)"],
    );
}
on_engines!(a_cancelled_call_and_its_retry_can_be_correlated: postgres = Postgres);
