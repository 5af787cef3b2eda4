//! Deadlines, cancellation, retries and overload.

use futures::future::join_all;
use serde_json::json;

use super::proxy::{Mode, Proxy};
use super::{ENDLESS, EVERYTHING, NUMBERS, OTHER_KEY, batch, role, running, serve, serve_at, traced};
use super::{on_each_kind, on_postgres, on_servers};
use crate::harness::{Database, Engine, KEY, Server, eventually, on_engines};

/// `gate()` returns once nobody holds the advisory lock 1.
const GATE: &str = "CREATE TABLE t (v int); INSERT INTO t VALUES (1);
    CREATE FUNCTION gate() RETURNS int LANGUAGE sql AS 'SELECT 1 FROM pg_advisory_xact_lock_shared(1)';";
const GATED: &str = r#"tables: [{name: t, allow: [v]}], functions: [{name: gate, trusted: true}]"#;
/// Far beyond the tests' patience, so that only a cancellation can end a query.
const NO_TIMEOUT: &str = "limits: {timeout: 10m}";

async fn a_timeout_stops_the_query_and_keeps_earlier_results(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let (_server, client) = serve(&db, "limits: {timeout: 4s}", EVERYTHING).await;
    eventually("the tool answers", async || !client.query("SELECT 1").await.is_error).await;
    let (client, trace_id) = traced(&client);
    let reply = batch(&client, &["SELECT 1 AS a", ENDLESS]).await;
    assert_eq!(reply.result["results"]["q0"]["data"], "a\n1");
    let error = &reply.result["results"]["q1"]["error"];
    assert_eq!((&error["class"], &error["retryable"]), (&json!("query_exceeded_policy"), &json!(false)));
    let outcome = &reply.envelope()["result"]["q1"];
    assert_eq!((&outcome["timed_out"], &outcome["attempts"]), (&json!(true), &json!(1)));
    if engine != Engine::Sqlite {
        eventually("the query stops", async || running(&db, &trace_id).await == 0).await;
    }
    assert_eq!(client.query("SELECT 2 AS a").await.data(), "a\n2");
}
on_each_kind!(a_timeout_stops_the_query_and_keeps_earlier_results);

async fn a_client_that_leaves_stops_its_query(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let (server, client) = serve(&db, NO_TIMEOUT, EVERYTHING).await;
    let (client, trace_id) = traced(&client);
    tokio::select! {
        reply = client.query(ENDLESS) => panic!("{}", reply.body),
        () = eventually("the query runs", async || running(&db, &trace_id).await == 1) => {}
    }
    eventually("the query stops", async || running(&db, &trace_id).await == 0).await;
    let recorded = async || server.command(&["audit", "list"]).await.stdout.contains("cancelled");
    eventually("the cancellation is recorded", recorded).await;
}
on_servers!(a_client_that_leaves_stops_its_query);

#[tokio::test]
async fn a_client_that_leaves_stops_its_query_on_sqlite() {
    let db = Database::with(Engine::Sqlite, NUMBERS).await;
    let (_server, client) = serve(&db, NO_TIMEOUT, EVERYTHING).await;
    assert_eq!(client.query("SELECT 1 AS a").await.data(), "a\n1");
    // A running query keeps writers out.
    db.run("PRAGMA busy_timeout = 0").await;
    let writable = async || db.try_rows("UPDATE d SET i = i + 1").await.is_ok();
    tokio::select! {
        reply = client.query(ENDLESS) => panic!("{}", reply.body),
        () = eventually("the query runs", async || !writable().await) => {}
    }
    eventually("the query stops", writable).await;
}

async fn a_killed_gateway_leaves_no_query_behind(engine: Engine) {
    let db = Database::with(engine, &format!("{GATE} SELECT pg_advisory_lock(1)")).await;
    let (mut server, client) = serve(&db, NO_TIMEOUT, GATED).await;
    let (client, trace_id) = traced(&client);
    let kill = async {
        eventually("the query runs", async || running(&db, &trace_id).await == 1).await;
        server.kill().await;
    };
    let (reply, ()) = tokio::join!(client.try_call("execute", json!({"sql": "SELECT gate()"})), kill);
    assert!(reply.is_err());
    eventually("the query stops", async || running(&db, &trace_id).await == 0).await;
}
on_postgres!(a_killed_gateway_leaves_no_query_behind);

/// Over [`NUMBERS`]. It waits while the test's own session has locked `n`.
const LOCKED: &str = "SELECT max(i) AS m FROM n";

async fn a_killed_mysql_thread_costs_one_retry(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let (_server, client) = serve(&db, NO_TIMEOUT, EVERYTHING).await;
    assert_eq!(client.query(LOCKED).await.data(), "m\n999");
    let (client, trace_id) = traced(&client);
    db.run("LOCK TABLES n WRITE").await;
    let kill = async {
        eventually("the query waits", async || running(&db, &trace_id).await == 1).await;
        let find = format!("SELECT id FROM information_schema.processlist WHERE info LIKE '/* rowveil %{trace_id}%'");
        db.run(&format!("KILL CONNECTION {}; UNLOCK TABLES", db.value(&find).await)).await;
    };
    let (reply, ()) = tokio::join!(client.query(LOCKED), kill);
    assert_eq!((reply.data(), &reply.envelope()["result"]["q"]["attempts"]), ("m\n999", &json!(2)));
}
on_engines!(a_killed_mysql_thread_costs_one_retry: mariadb = MariaDb, mysql = MySql);

/// MySQL does not notice that a client has gone.
async fn mysql_times_out_the_query_of_a_killed_gateway(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let (mut server, client) = serve(&db, "limits: {timeout: 5s}", EVERYTHING).await;
    eventually("the tool answers", async || !client.query("SELECT 1").await.is_error).await;
    let (client, trace_id) = traced(&client);
    let kill = async {
        eventually("the query runs", async || running(&db, &trace_id).await == 1).await;
        server.kill().await;
    };
    let (reply, ()) = tokio::join!(client.try_call("execute", json!({"sql": ENDLESS})), kill);
    assert!(reply.is_err());
    eventually("the query stops", async || running(&db, &trace_id).await == 0).await;
}
on_engines!(mysql_times_out_the_query_of_a_killed_gateway: mariadb = MariaDb, mysql = MySql);

async fn a_read_replica_that_dies_in_a_query_costs_one_retry(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let replica = Proxy::new(&db).await;
    let spec = format!("{{source: {{replicas: {{urls: [$(REPLICA)]}}}}, {NO_TIMEOUT}}}");
    let launch = Server::prepare(&(db.tool_with("shop", &spec) + &role(EVERYTHING))).env("REPLICA", &replica.url);
    let server = launch.start().await;
    let client = server.client(KEY);
    assert_eq!(client.query(LOCKED).await.envelope()["source"]["q"]["node"], "replica");
    db.run(if engine.is_postgres() { "BEGIN; LOCK TABLE n" } else { "LOCK TABLES n WRITE" }).await;
    let (client, trace_id) = traced(&client);
    let die = async {
        let sent = async || replica.sent(&trace_id).iter().any(|message| message.contains("ROLLBACK"));
        eventually("the replica has the query", sent).await;
        replica.set(Mode::Down);
        replica.cut();
        db.run(if engine.is_postgres() { "COMMIT" } else { "UNLOCK TABLES" }).await;
    };
    let (reply, ()) = tokio::join!(client.query(LOCKED), die);
    assert_eq!((reply.data(), &reply.envelope()["source"]["q"]["node"]), ("m\n999", &json!("primary")));
    assert_eq!(reply.envelope()["result"]["q"]["attempts"], 2);
}
on_servers!(a_read_replica_that_dies_in_a_query_costs_one_retry);

async fn a_broken_or_silent_socket_costs_one_retry(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let proxy = Proxy::new(&db).await;
    let (_server, client) = serve_at(&proxy.url, &db, NO_TIMEOUT, EVERYTHING).await;
    for harm in [Proxy::cut, Proxy::freeze] {
        // Several idle connections, so that a retry could meet another dead one.
        for reply in join_all((0..6).map(|_| client.query("SELECT count(*) AS c FROM n a, d, d e"))).await {
            assert_eq!(reply.data(), "c\n100000");
        }
        harm(&proxy);
        let reply = client.query("SELECT max(i) AS m FROM n").await;
        assert_eq!((reply.data(), &reply.envelope()["result"]["q"]["attempts"]), ("m\n999", &json!(2)));
    }
}
on_servers!(a_broken_or_silent_socket_costs_one_retry);

async fn a_slow_query_is_not_taken_for_a_dead_socket(engine: Engine) {
    let db = Database::with(engine, &format!("{GATE} SELECT pg_advisory_lock(1)")).await;
    let proxy = Proxy::new(&db).await;
    let (_server, client) = serve_at(&proxy.url, &db, NO_TIMEOUT, GATED).await;
    assert_eq!(client.query("SELECT v FROM t").await.data(), "v\n1");
    let open = async {
        eventually("the gateway looks twice", async || proxy.sent("pg_stat_activity").len() >= 2).await;
        db.run("SELECT pg_advisory_unlock(1)").await;
    };
    let (reply, ()) = tokio::join!(client.query("SELECT gate() AS g"), open);
    assert_eq!((reply.data(), &reply.envelope()["result"]["q"]["attempts"]), ("g\n1", &json!(1)));
}
on_postgres!(a_slow_query_is_not_taken_for_a_dead_socket);

async fn a_batch_reads_one_snapshot_even_when_its_backend_is_killed(engine: Engine) {
    let db = Database::with(engine, &format!("{GATE} SELECT pg_advisory_lock(1)")).await;
    let (server, client) = serve(&db, NO_TIMEOUT, GATED).await;
    let (client, trace_id) = traced(&client);
    let waiter = "SELECT max(pid) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    let meddle = async {
        eventually("the batch waits", async || db.rows(waiter).await[0][0].is_some()).await;
        let first = db.value(waiter).await;
        db.run(&format!("UPDATE t SET v = 2; COMMIT; SELECT pg_terminate_backend({first})")).await;
        eventually("it waits again", async || db.rows(waiter).await[0][0].as_ref().is_some_and(|pid| *pid != first))
            .await;
        assert_eq!(running(&db, &trace_id).await, 1);
        db.run("UPDATE t SET v = 3; COMMIT; SELECT pg_advisory_unlock(1)").await;
    };
    let queries = ["SELECT v FROM t", "SELECT gate()", "SELECT 1 / (v - v) FROM t", "SELECT v FROM t"];
    let (reply, ()) = tokio::join!(batch(&client, &queries), meddle);
    let (results, envelope) = (&reply.result["results"], reply.envelope());
    assert_eq!((&results["q0"]["data"], &results["q3"]["data"]), (&json!("v\n2"), &json!("v\n2")));
    assert_eq!(envelope["source"]["q0"]["snapshot"], envelope["source"]["q3"]["snapshot"]);
    assert_eq!(envelope["result"]["q3"]["attempts"], 2);
    let record = server.command(&["audit", "show", envelope["operation_id"].as_str().unwrap()]).await.success();
    assert!(record.contains("57P01"), "{record}");
}
on_postgres!(a_batch_reads_one_snapshot_even_when_its_backend_is_killed);

async fn a_batch_reads_one_snapshot_under_writes(engine: Engine) {
    let journal = if engine == Engine::Sqlite { "PRAGMA journal_mode = WAL;" } else { "" };
    let db =
        Database::with(engine, &format!("{journal} {NUMBERS} CREATE TABLE t (v int); INSERT INTO t VALUES (0)")).await;
    let (_server, client) = serve(&db, "{}", EVERYTHING).await;
    let queries = ["SELECT v FROM t", "SELECT sum(a.i + d.i) FROM n a, d, d e", "SELECT v FROM t"];
    let mut seen = std::collections::BTreeSet::new();
    let reading = eventually("five states have been read", async || {
        let results = batch(&client, &queries).await.result["results"].take();
        assert_eq!(results["q0"]["data"], results["q2"]["data"]);
        seen.insert(results["q0"]["data"].as_str().unwrap().to_owned());
        seen.len() == 5
    });
    let writing = async {
        loop {
            db.run("UPDATE t SET v = v + 1").await;
        }
    };
    tokio::select! { () = reading => {}, () = writing => {} }
}
on_each_kind!(a_batch_reads_one_snapshot_under_writes);

async fn retries_follow_the_tools_rule(engine: Engine) {
    let function = "CREATE FUNCTION clash() RETURNS int LANGUAGE plpgsql AS $$ BEGIN RAISE SQLSTATE '40001'; END $$";
    let db = Database::with(engine, function).await;
    let members = "functions: [{name: clash, trusted: true}]";
    for (spec, attempts) in [("retry: {attempts: 4, backoff: 1ms}", 4), ("retry: {attempts: 4, backoff: 1m}", 1)] {
        let (_server, client) = serve(&db, spec, members).await;
        let reply = client.query("SELECT clash()").await;
        assert_eq!((reply.class(), &reply.error()["retryable"]), ("temporarily_unavailable", &json!(true)));
        assert_eq!(reply.envelope()["result"]["q"]["attempts"], attempts);
    }
}
on_postgres!(retries_follow_the_tools_rule);

async fn one_caller_cannot_hold_the_pool(engine: Engine) {
    let db = Database::with(engine, &format!("{GATE} SELECT pg_advisory_lock(1)")).await;
    let (server, client) = serve(&db, "{source: {maxConnections: 4}, limits: {timeout: 10m}}", GATED).await;
    let (client, trace_id) = traced(&client);
    let meanwhile = async {
        eventually("three queries run", async || running(&db, &trace_id).await == 3).await;
        let reply = client.query("SELECT v FROM t").await;
        assert_eq!((reply.class(), &reply.error()["completion"]), ("temporarily_unavailable", &json!("not_started")));
        assert_eq!(server.client(OTHER_KEY).query("SELECT v FROM t").await.data(), "v\n1");
        db.run("SELECT pg_advisory_unlock(1)").await;
    };
    let (held, ()) = tokio::join!(join_all((0..3).map(|_| client.query("SELECT gate() AS g"))), meanwhile);
    assert!(held.iter().all(|reply| reply.data() == "g\n1"));
}
on_postgres!(one_caller_cannot_hold_the_pool);

async fn a_dead_source_holds_up_no_other(engine: Engine) {
    let (dead, alive) = (Database::with(engine, NUMBERS).await, Database::with(Engine::Sqlite, NUMBERS).await);
    let proxy = Proxy::new(&dead).await;
    proxy.set(Mode::Silent);
    let spec = "{policyRef: {name: shop}, limits: {timeout: 2s}}";
    let manifests = dead.tool_with("dead", spec) + &alive.tool("shop") + &role(EVERYTHING);
    let server = Server::prepare(&manifests).env(&dead.variable(), &proxy.url).start().await;
    let query = |connection| json!({"name": connection, "connection": connection, "sql": "SELECT max(i) AS m FROM n"});
    let reply = server.client(KEY).execute(json!({"queries": [query("dead"), query("shop")]})).await;
    assert_eq!(reply.result["results"]["dead"]["error"]["class"], "temporarily_unavailable");
    assert_eq!(reply.result["results"]["shop"]["data"], "m\n999");
}
on_postgres!(a_dead_source_holds_up_no_other);

async fn a_batch_is_one_message_and_its_plan_is_kept(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let proxy = Proxy::new(&db).await;
    let (_server, client) = serve_at(&proxy.url, &db, "{}", EVERYTHING).await;
    let (client, trace_id) = traced(&client);
    for first in [1, 5] {
        let queries = [first, first + 1].map(|key| format!("SELECT i FROM n WHERE i = {key}"));
        let reply = batch(&client, &queries.each_ref().map(String::as_str)).await;
        assert_eq!(reply.result["results"]["q1"]["data"], format!("i\n{}", first + 1));
    }
    let count = |message: &String| (message.matches("PREPARE ").count(), message.matches("EXECUTE ").count());
    let messages = proxy.sent(&format!("trace_id={trace_id}"));
    let messages = messages.iter().filter(|message| !message.contains("pg_stat_activity"));
    assert_eq!(messages.map(count).collect::<Vec<_>>(), [(1, 2), (0, 2)]);

    // More shapes than a backend keeps, then a change that makes a kept plan wrong.
    for round in 0..3 {
        let queries: Vec<_> = (0..100).map(|at| format!("SELECT i{} FROM d", ", i".repeat(at + 100 * round))).collect();
        let reply = batch(&client, &queries.iter().map(String::as_str).collect::<Vec<_>>()).await;
        assert_eq!(reply.result["evidence"]["complete"], true);
    }
    assert_eq!(client.query("SELECT i FROM n WHERE i = 1").await.data(), "i\n1");
    assert_eq!(proxy.sent("DEALLOCATE ALL").len(), 1);
    db.run("ALTER TABLE n ALTER i TYPE numeric(6, 1)").await;
    assert_eq!(client.query("SELECT i FROM n WHERE i = 1").await.data(), "i\n1.0");
}
on_postgres!(a_batch_is_one_message_and_its_plan_is_kept);
