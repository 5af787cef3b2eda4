//! Failures: their classes, what they tell, and what they keep back.

use serde_json::json;

use super::{EVERYTHING, NUMBERS, batch, on_each_kind, on_postgres, on_servers, role, serve, without_ids};
use crate::harness::{Database, Engine, KEY, Server, api_key, on_engines, policy_with};

async fn a_failed_query_leaves_the_rest_of_its_batch(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let (_server, client) = serve(&db, "{}", EVERYTHING).await;
    let overflow = match engine {
        Engine::Sqlite => "SELECT abs(-9223372036854775807 - i) FROM n WHERE i = 1",
        _ => "SELECT 9223372036854775807 + i FROM n",
    };
    let queries = ["SELECT 1 AS a", overflow, "SELEC 1", "SELECT nope FROM n", overflow, "SELECT max(i) AS m FROM n"];
    // The second time, plans are cached and the connection has been through errors.
    for _ in 0..2 {
        let reply = batch(&client, &queries).await;
        let results = reply.result["results"].as_object().unwrap();
        let outcomes: Vec<_> =
            results.values().map(|it| it.get("data").unwrap_or(&it["error"]["class"]).clone()).collect();
        assert_eq!(outcomes, ["a\n1", "invalid_input", "invalid_input", "not_permitted", "invalid_input", "m\n999"]);
        assert!(!reply.is_error && reply.result["evidence"]["complete"] == false);
        let evidence = &reply.result["evidence"];
        let expected = json!({
            "class": "invalid_input", "message": "A number is out of range for its type.", "retryable": false,
            "completion": "rolled_back", "operation_id": evidence["operation_id"],
            "trace_id": reply.envelope()["trace_id"], "policy_version": evidence["policy_version"],
            "scope": {"connection": "shop", "role": "agent"},
        });
        assert_eq!(results["q1"]["error"], expected);
        assert_eq!(results["q2"]["error"]["completion"], "not_started");
        assert_eq!(reply.envelope()["result"]["q1"]["attempts"], 1);
    }
    assert!(client.query(overflow).await.is_error);
}
on_each_kind!(a_failed_query_leaves_the_rest_of_its_batch);

async fn messages_say_how_to_mend_a_query(engine: Engine) {
    let db =
        Database::with(engine, "CREATE TABLE t (id int, city text); INSERT INTO t VALUES (0, 'a'), (1, 'b')").await;
    let (_server, client) = serve(&db, "{}", EVERYTHING).await;
    let mut cases = vec![("SELECT citty FROM t", r#"Did you mean "city"?"#), ("SELECT id FROM t WHERE )", "24")];
    if engine.is_postgres() || engine == Engine::MySql {
        cases.push(("SELECT city, count(*) FROM t GROUP BY id", "city\" must be in GROUP BY"));
        cases.push(("SELECT (SELECT id FROM t)", "more rows"));
    }
    if engine.is_postgres() {
        cases.push(("SELECT city::int FROM t", "could not be cast"));
        cases.push(("SELECT 1 / id FROM t", "Division by zero"));
        cases.push(("SELECT id FROM t WHERE city = id", "CAST"));
        cases.push(("SELECT id FROM t WHERE city ~ '('", "regular expression"));
    }
    for (sql, hint) in cases {
        let reply = client.query(sql).await;
        assert!(reply.message().contains(hint), "{sql}: {}", reply.message());
    }
}
on_each_kind!(messages_say_how_to_mend_a_query);

async fn hidden_and_absent_things_get_the_same_reply(engine: Engine) {
    let operation = "operations: [{name: payroll, sql: SELECT id FROM t}]";
    let rich = "CREATE TABLE t (id int, ssn text); CREATE TABLE salaries (id int)";
    let (rich, bare) = (Database::with(engine, rich).await, Database::with(engine, "CREATE TABLE t (id int)").await);
    let policy = role("tables: [{name: t, allow: [id]}]");
    let foreign = policy_with("hr", &format!("roles: [{{name: hr, query: true, subjects: [{}]}}]", api_key("hr", "")));
    let hiding = Server::start(&(rich.tool_with("shop", operation) + &policy + &rich.tool("hr") + &foreign)).await;
    let lacking = Server::prepare(&(bare.tool("shop") + &policy)).state(hiding.state()).start().await;
    let query = |sql| json!({"queries": [{"name": "q", "sql": sql}]});
    for (tool, arguments) in [
        ("execute", query("SELECT ssn FROM t")),
        ("execute", query("SELECT ssm FROM t")),
        ("execute", query("SELECT id FROM salaries")),
        ("execute", json!({"queries": [{"name": "q", "sql": "SELECT 1"}], "connection": "hr"})),
        ("payroll", json!({})),
        ("payrol", json!({})),
    ] {
        let mut replies = Vec::new();
        for server in [&hiding, &lacking] {
            let reply = server.client(KEY).call(tool, arguments.clone()).await;
            assert_eq!((reply.class(), &reply.error()["retryable"]), ("not_permitted", &json!(false)));
            let mut reply = without_ids(&reply);
            // The two Contracts do differ.
            reply["envelope"]["contract"]["digest"].take();
            replies.push(reply);
        }
        assert_eq!(replies[0], replies[1]);
    }
}
on_engines!(hidden_and_absent_things_get_the_same_reply: postgres = Postgres, mariadb = MariaDb, sqlite = Sqlite);

async fn a_value_in_a_drivers_message_reaches_only_the_sealed_record(engine: Engine) {
    let db = Database::with(engine, "CREATE TABLE t (v text); INSERT INTO t VALUES ('canary')").await;
    let (server, client) = serve(&db, "{}", EVERYTHING).await;
    let reply = client.query("SELECT v::int FROM t").await;
    assert_eq!(reply.class(), "invalid_input");
    super::writes::assert_only_sealed(&server, &reply, "canary").await;
}
on_postgres!(a_value_in_a_drivers_message_reaches_only_the_sealed_record);

/// A trusted function gets past the resolver, so only the engine stands in its way.
async fn the_read_only_wall_holds_by_itself(engine: Engine) {
    let functions = match engine.is_postgres() {
        true => {
            "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM t; SELECT 1';
             CREATE FUNCTION unlock() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
               PERFORM set_config('default_transaction_read_only', 'off', false);
               PERFORM set_config('TimeZone', 'Asia/Tokyo', false); RETURN 1; END $$"
        }
        false => {
            "CREATE FUNCTION wipe() RETURNS int DETERMINISTIC BEGIN DELETE FROM t; RETURN 1; END;
             CREATE FUNCTION `unlock`() RETURNS int DETERMINISTIC RETURN 1"
        }
    };
    let db = Database::with(engine, &format!("CREATE TABLE t (id int); INSERT INTO t VALUES (1); {functions}")).await;
    let members = format!("{EVERYTHING}, functions: [{{name: wipe, trusted: true}}, {{name: unlock, trusted: true}}]");
    let (_server, client) = serve(&db, "source: {maxConnections: 1}", &members).await;
    if engine.is_postgres() {
        assert_eq!(client.query("SELECT unlock() AS u").await.data(), "u\n1");
        assert_eq!(client.query("SELECT to_timestamp(0) AS t").await.data(), "t\n1970-01-01 00:00:00+00");
    }
    let reply = client.query("SELECT wipe()").await;
    assert_eq!((reply.class(), &reply.error()["completion"]), ("not_permitted", &json!("rolled_back")));
    assert_eq!(db.value("SELECT count(*) FROM t").await, "1");
}
on_servers!(the_read_only_wall_holds_by_itself);
