//! Declared operations: their schemas, their parameters, and reads.

use serde_json::json;

use super::{OTHER_KEY, on_each_kind, serve};
use crate::harness::{Database, Engine, eventually};

const PEOPLE: &str =
    "CREATE TABLE people (id int PRIMARY KEY, tenant int, email varchar(40), plan varchar(40), ssn text);
    INSERT INTO people VALUES (1, 1, 'a@example.com', 'free', 'x'), (2, 1, 'b@example.com', 'pro', 'x'),
        (3, 1, 'c@example.com', 'it''s', 'x'), (4, 2, 'd@example.com', 'pro', 'x')";

const OPERATIONS: &str = r#"
limits: {rows: 2}
ledger: {table: ledger}
operations:
  - name: find
    version: "7"
    description: Find people.
    parameters:
      - {name: ids, type: integer, list: true, maxItems: 4, minimum: 1, description: Their ids.}
      - {name: plan, type: string, optional: true, maxLength: 20}
    sql: SELECT id FROM people WHERE id IN (:ids) AND (:plan IS NULL OR plan = :plan) ORDER BY id
  - name: by_email
    parameters: [{name: email, type: string}]
    sql: SELECT id, email FROM people WHERE email = :email
  - name: echo
    parameters:
      - {name: size, type: string, enum: [s, m], default: m}
      - {name: code, type: string, pattern: "[A-Z]+", default: A}
      - {name: ratio, type: number, maximum: 1.5, default: 0.5}
      - {name: tenant, type: integer, fromCaller: tenant}
    sql: SELECT :size AS size, :code AS code, :ratio AS ratio, :tenant AS tenant
  - {name: leak, sql: SELECT ssn FROM people}
"#;

const ROLE: &str = r#"operations: [find, by_email, echo, leak],
    tables: [{name: people, rows: "tenant = :tenant", allow: [id, plan], tokenize: [{column: email}]}]"#;

async fn reads_run_under_the_callers_policy(engine: Engine) {
    let db = Database::with(engine, PEOPLE).await;
    let (server, client) = serve(&db, OPERATIONS, ROLE).await;
    let find = async |arguments| client.call("find", arguments).await;
    let reply = find(json!({"ids": [2, 4]})).await;
    assert_eq!(
        (&reply.result["results"]["find"]["data"], &reply.only()["filtered"]),
        (&json!("id\n2"), &json!(["people"]))
    );
    assert_eq!(
        (&reply.envelope()["contract"]["tool"], &reply.envelope()["contract"]["version"]),
        (&json!("find"), &json!("7"))
    );
    assert_eq!(find(json!({"ids": []})).await.data(), "id");
    assert_eq!(find(json!({"ids": [1, 2, 3], "plan": "it's"})).await.data(), "id\n3");
    for hostile in ["' OR '1'='1", r"\' OR 1=1 -- ", "'; DROP TABLE people"] {
        assert_eq!(find(json!({"ids": [1, 2, 3], "plan": hostile})).await.data(), "id");
    }
    assert_eq!(find(json!({"ids": [1, 2, 3]})).await.only()["next_offset"], 2);
    assert_eq!(find(json!({"ids": [1, 2, 3], "offset": 2})).await.data(), "id\n3");

    let token = client.query("SELECT email FROM people WHERE id = 2").await.rows().remove(0).remove(0).unwrap();
    assert_eq!(client.call("by_email", json!({"email": token})).await.data(), format!("id\temail\n2\t{token}"));
    assert_eq!(client.call("by_email", json!({"email": "b@example.com"})).await.class(), "not_permitted");
    assert!(server.client(OTHER_KEY).call("by_email", json!({"email": token})).await.is_error);
}
on_each_kind!(reads_run_under_the_callers_policy);

#[tokio::test]
async fn arguments_are_advertised_and_checked() {
    let db = Database::with(Engine::Sqlite, PEOPLE).await;
    let (server, client) = serve(&db, OPERATIONS, ROLE).await;
    assert_eq!(client.call("echo", json!({})).await.data(), "size\tcode\tratio\ttenant\nm\tA\t0.5\t1");
    let (typed, spelled) =
        (client.call("find", json!({"ids": [1]})).await, client.call("find", json!({"ids": "[\"1\"]"})).await);
    assert_eq!(typed.envelope()["contract"]["arguments_digest"], spelled.envelope()["contract"]["arguments_digest"]);

    for (tool, arguments, message) in [
        ("find", json!({}), "ids is required."),
        ("find", json!({"ids": [0]}), "ids must be at least 1."),
        ("find", json!({"ids": [1.5]}), "ids must be an integer."),
        ("find", json!({"ids": ["1 OR 1=1"]}), "ids must be an integer."),
        ("find", json!({"ids": [1, 2, 3, 4, 5]}), "ids must have at most 4 items."),
        ("find", json!({"ids": [1], "plan": "x".repeat(21)}), "plan must have at most 20 characters."),
        ("echo", json!({"size": "xl"}), r#"size must be one of ["s","m"]."#),
        ("echo", json!({"code": "A1"}), "code must match [A-Z]+."),
        ("echo", json!({"ratio": "1.51"}), "ratio must be at most 1.5."),
        ("echo", json!({"tenant": 2}), r#"There is no parameter "tenant". Parameters: size, code, ratio."#),
    ] {
        let reply = client.call(tool, arguments).await;
        assert_eq!((reply.class(), reply.message()), ("invalid_input", message));
    }

    let tools = client.tools().await;
    let find = tools.iter().find(|tool| tool["name"] == "find").unwrap();
    let ids = json!({"type": "array", "items": {"type": "integer", "minimum": 1}, "maxItems": 4, "description": "Their ids."});
    let properties = json!({"ids": ids, "plan": {"type": "string", "maxLength": 20}});
    assert_eq!(find["inputSchema"], json!({"type": "object", "properties": properties, "required": ["ids"]}));
    assert_eq!(find["annotations"]["readOnlyHint"], true);

    // An operation that reaches past the policy is withdrawn, and only the operator learns why.
    assert!(tools.iter().all(|tool| tool["name"] != "leak"));
    assert_eq!(client.call("leak", json!({})).await.message(), r#"No tool "leak" is available."#);
    eventually("it is reported", async || server.logs().contains("operation leak")).await;
}

const ADD: &str = "operations: [{name: add, writes: true, sql: 'INSERT INTO t (v) VALUES (1)'}]";
const ADDER: &str = "operations: [add], tables: [{name: t, allow: [v]}]";

async fn a_ledger_that_cannot_roll_back_is_refused(engine: Engine) {
    let tables = "CREATE TABLE t (v int);
        CREATE TABLE ledger (id varchar(64) PRIMARY KEY, arguments varchar(64), outcome text) ENGINE = MyISAM";
    let db = Database::with(engine, tables).await;
    let (server, client) = serve(&db, &format!("ledger: {{table: ledger}}\n{ADD}"), ADDER).await;
    eventually("the ledger is reported", async || server.logs().contains("the ledger ledger cannot roll back")).await;
    assert!(client.call("add", json!({"idempotency_key": "k"})).await.is_error);
    assert_eq!(db.value("SELECT count(*) FROM t").await, "0");
}
crate::harness::on_engines!(a_ledger_that_cannot_roll_back_is_refused: mariadb = MariaDb, mysql = MySql);

async fn a_conflict_target_without_an_index_is_named(engine: Engine) {
    let db = Database::with(engine, "CREATE TABLE t (v int)").await;
    let (_server, client) = serve(&db, &ADD.replace("(1)", "(1) ON CONFLICT (v) DO NOTHING"), ADDER).await;
    assert_eq!(client.call("add", json!({})).await.message(), "No unique index matches the columns of ON CONFLICT.");
}
super::on_postgres!(a_conflict_target_without_an_index_is_named);
