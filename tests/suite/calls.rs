//! From a caller's arguments to a reply: values, limits, receipts, recovery, sources and operations.

mod budgets;
mod cascades;
mod connections;
mod limits;
mod operations;
mod own_server;
mod pooler;
mod proxy;
mod receipts;
mod recovery;
mod replicas;
mod timing;
mod values;
mod writes;

use serde_json::{Value, json};

use crate::harness::{Client, Database, Engine, KEY, Reply, Server, api_key, policy_with};

/// Admitted as tenant 2.
const OTHER_KEY: &str = "other-key";

const EVERYTHING: &str = r#"tables: [{name: "*", verbatim: ["*"]}]"#;

/// The numbers 0 to 999 in `n(i)`.
const NUMBERS: &str = "
    CREATE TABLE d (i int); INSERT INTO d VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
    CREATE TABLE n (i int PRIMARY KEY); INSERT INTO n SELECT a.i * 100 + b.i * 10 + c.i FROM d a, d b, d c;";

/// Runs for hours over [`NUMBERS`].
const ENDLESS: &str = "SELECT count(*) FROM n a, n b, n c, n e WHERE a.i + b.i + c.i + e.i <> 7";

/// The policy `shop`, whose one role admits [`KEY`] and [`OTHER_KEY`] and has these further members, in flow style.
fn role(members: &str) -> String {
    let subjects = [api_key(KEY, r#"tenant: "1""#), api_key(OTHER_KEY, r#"tenant: "2""#)].join(", ");
    let members = members.replace('\n', " ");
    policy_with("shop", &format!("roles: [{{name: agent, query: true, subjects: [{subjects}], {members}}}]"))
}

/// Serves `db` as the tool `shop`, with `spec` laid over it, under [`role`].
async fn serve(db: &Database, spec: &str, members: &str) -> (Server, Client) {
    let server = Server::start(&(db.tool_with("shop", spec) + &role(members))).await;
    let client = server.client(KEY);
    (server, client)
}

/// The same, reached by `url` in place of the database's own.
async fn serve_at(url: &str, db: &Database, spec: &str, members: &str) -> (Server, Client) {
    let server = Server::prepare(&(db.tool_with("shop", spec) + &role(members))).env(&db.variable(), url).start().await;
    let client = server.client(KEY);
    (server, client)
}

/// Runs the queries under the names `q0`, `q1` and so on.
async fn batch(client: &Client, queries: &[&str]) -> Reply {
    let queries: Vec<_> =
        queries.iter().enumerate().map(|(at, sql)| json!({"name": format!("q{at}"), "sql": sql})).collect();
    client.execute(json!({"queries": queries})).await
}

/// A reply's status, body and envelope, with what differs from call to call blanked.
fn without_ids(reply: &Reply) -> Value {
    fn blank(value: &mut Value) {
        let varies =
            ["operation_id", "trace_id", "decision_id", "arguments_digest", "observed_at", "snapshot", "time_ms"];
        for (name, member) in value.as_object_mut().into_iter().flatten() {
            if varies.contains(&name.as_str()) { *member = Value::Null } else { blank(member) }
        }
    }
    let mut all =
        json!({"status": reply.status, "is_error": reply.is_error, "body": reply.result, "envelope": reply.envelope()});
    blank(&mut all);
    all
}

/// How many of the gateway's queries the database is running for this trace.
async fn running(db: &Database, trace_id: &str) -> u32 {
    let sql = match db.engine {
        Engine::Postgres | Engine::PostgresNewest => "pg_stat_activity WHERE state = 'active' AND query",
        _ => "information_schema.processlist WHERE info",
    };
    db.value(&format!("SELECT count(*) FROM {sql} LIKE '/* rowveil %trace_id={trace_id} %'")).await.parse().unwrap()
}

/// A client whose calls all belong to one new trace, and that trace's id.
fn traced(client: &Client) -> (Client, String) {
    let trace_id = format!("{:032x}", rand::random::<u128>());
    (client.clone().meta("traceparent", &format!("00-{trace_id}-00f067aa0ba902b7-01")), trace_id)
}

macro_rules! on_postgres {
    ($test:ident) => {
        $crate::harness::on_engines!($test: postgres = Postgres);
    };
}

macro_rules! on_servers {
    ($test:ident) => {
        $crate::harness::on_engines!($test: postgres = Postgres, mariadb = MariaDb, mysql = MySql);
    };
}

/// One server of each kind, and SQLite.
macro_rules! on_each_kind {
    ($test:ident) => {
        $crate::harness::on_engines!($test: postgres = Postgres, mariadb = MariaDb, mysql = MySql, sqlite = Sqlite);
    };
}

use {on_each_kind, on_postgres, on_servers};
