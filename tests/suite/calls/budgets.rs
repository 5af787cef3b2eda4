//! Budgets against probing.

use serde_json::json;

use super::{OTHER_KEY, batch, role, serve};
use crate::harness::{Database, Engine, Reply};

const TABLES: &str = "tables: [{name: t, allow: [id], tokenize: [{column: email, lookup: true}]}]";

async fn people() -> Database {
    Database::with(Engine::Sqlite, "CREATE TABLE t (id int, email text); INSERT INTO t VALUES (1, 'a@example.com')")
        .await
}

fn outcomes(reply: &Reply) -> Vec<&str> {
    let results = reply.result["results"].as_object().unwrap().values();
    results.map(|result| result["error"]["class"].as_str().unwrap_or("ok")).collect()
}

#[tokio::test]
async fn past_its_refusals_a_caller_cannot_tell_hit_from_miss() {
    let db = people().await;
    let spec = "errors: {refusalsPerMinute: 3}";
    let (server, client) = serve(&db, spec, TABLES).await;
    assert_eq!(client.call("no_such_tool", json!({})).await.class(), "not_permitted");
    let guesses =
        ["SELECT a FROM t", "SELECT id FROM t", "select 1 from secrets", "SELECT b FROM t", "SELECT id FROM t"];
    let reply = batch(&client, &guesses).await;
    assert_eq!(
        outcomes(&reply),
        ["not_permitted", "ok", "not_permitted", "query_exceeded_policy", "query_exceeded_policy"]
    );
    let (miss, hit) = (&reply.result["results"]["q3"]["error"], &reply.result["results"]["q4"]["error"]);
    assert!(
        miss["message"].as_str().unwrap().contains("refusals") && hit["message"].as_str().unwrap().contains("refusals")
    );
    assert!((1..=60_000).contains(&hit["retry_after_ms"].as_u64().unwrap()));
    assert_eq!(server.client(OTHER_KEY).query("SELECT id FROM t").await.data(), "id\n1");

    server.apply(&(db.tool_with("shop", spec) + &role("tables: [{name: t, allow: [id]}]"))).await;
    assert_eq!(client.query("SELECT id FROM t").await.class(), "query_exceeded_policy");
}

#[tokio::test]
async fn a_batch_spends_one_call_for_each_query() {
    let db = people().await;
    let (_server, client) = serve(&db, "limits: {callsPerMinute: 3}", TABLES).await;
    assert_eq!(outcomes(&batch(&client, &["SELECT 1"; 2]).await), ["ok", "ok"]);
    assert_eq!(outcomes(&batch(&client, &["SELECT 1"; 2]).await), ["ok", "query_exceeded_policy"]);
}

#[tokio::test]
async fn each_plain_value_spends_a_lookup_and_a_token_spends_none() {
    let db = people().await;
    let (_server, client) = serve(&db, "limits: {lookupsPerMinute: 3}", TABLES).await;
    let reply = client.query("SELECT id FROM t WHERE email IN ('a', 'b', 'c', 'd')").await;
    assert_eq!((reply.class(), &reply.error()["retryable"]), ("query_exceeded_policy", &json!(false)));
    let token =
        client.query("SELECT email FROM t WHERE email IN ('x', 'a@example.com')").await.rows().remove(0).remove(0);
    let queries = [
        "SELECT id FROM t WHERE email = 'y'",
        "SELECT id FROM t WHERE email = 'a@example.com'",
        "SELECT id FROM t WHERE email = 'z'",
        &format!("SELECT id FROM t WHERE email = '{}'", token.unwrap()),
    ];
    assert_eq!(
        outcomes(&batch(&client, &queries).await),
        ["ok", "query_exceeded_policy", "query_exceeded_policy", "ok"]
    );
}

async fn a_skipped_row_spends_a_conflict(engine: Engine) {
    let db =
        Database::with(engine, "CREATE TABLE t (tenant int, code text UNIQUE); INSERT INTO t VALUES (2, 'x')").await;
    let spec = "
        errors: {conflictsPerMinute: 2}
        operations:
          - name: add
            writes: true
            parameters: [{name: code, type: string}, {name: tenant, type: integer, fromCaller: tenant}]
            sql: INSERT INTO t (tenant, code) VALUES (:tenant, :code) ON CONFLICT DO NOTHING";
    let members = r#"operations: [add], tables: [{name: t, rows: "tenant = :tenant", allow: [tenant, code]}]"#;
    let (_server, client) = serve(&db, spec, members).await;
    for (code, rows) in [("a", 1), ("b", 1), ("x", 0), ("c", 1), ("x", 0)] {
        assert_eq!(client.call("add", json!({"code": code})).await.only()["rows_affected"], rows, "{code}");
    }
    assert_eq!(client.call("add", json!({"code": "d"})).await.class(), "query_exceeded_policy");
}
crate::harness::on_engines!(a_skipped_row_spends_a_conflict: postgres = Postgres, sqlite = Sqlite);
