//! Behind PgBouncer in transaction mode, where each transaction may land on another client's backend.

use futures::future::join_all;
use reqwest::Url;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};
use tokio::process::Child;

use super::own_server::{Folder, free_port};
use super::{ENDLESS, NUMBERS, batch, on_postgres, running, traced};
use crate::harness::{Database, Engine, Server, api_key, eventually, policy_with};

const CALLERS: usize = 200;

async fn connect(url: &str) -> sqlx::Result<PgConnection> {
    url.parse::<PgConnectOptions>()?.extra_float_digits(None).connect().await
}

async fn pgbouncer(db: &Database, folder: &Folder) -> (Child, String) {
    let mut url = Url::parse(&db.url).unwrap();
    let port = free_port();
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = plain\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 3\n",
        url.port().unwrap(),
    );
    std::fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
    std::fs::write(folder.path().join("users"), format!("{:?} {:?}\n", url.username(), url.password().unwrap()))
        .unwrap();
    let program = Some("/usr/sbin/pgbouncer").filter(|path| std::fs::exists(path).unwrap()).unwrap_or("pgbouncer");
    let process = folder.spawn(program, "pgbouncer.ini");
    url.set_port(Some(port)).unwrap();
    eventually("PgBouncer starts", async || connect(url.as_str()).await.is_ok()).await;
    (process, url.into())
}

async fn every_caller_gets_its_own_answer(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let folder = Folder::new();
    let (_process, url) = pgbouncer(&db, &folder).await;
    // Another client leaves a setting behind on a backend.
    let mut other = connect(&url).await.unwrap();
    sqlx::raw_sql("SET extra_float_digits = -10").execute(&mut other).await.unwrap();

    let subjects: Vec<_> =
        (0..CALLERS).map(|at| api_key(&format!("key-{at}"), &format!("digit: \"{}\"", at % 10))).collect();
    let tables = r#"[{name: n, allow: [i]}, {name: d, allow: [i], rows: "i = :digit"}]"#;
    let role = format!("roles: [{{name: agent, query: true, subjects: [{}], tables: {tables}}}]", subjects.join(", "));
    let manifests = db.tool_with("shop", "limits: {timeout: 10m}") + &policy_with("shop", &role);
    let server = Server::prepare(&manifests).env(&db.variable(), &url).start().await;
    let anyone = server.client("key-0");
    let calls = (0..CALLERS).map(async |at| {
        let client = anyone.clone().header("authorization", &format!("Bearer key-{at}"));
        for round in 0..2 {
            let own = format!("SELECT i, i::float8 / 3 AS third FROM n WHERE i = {}", at + round);
            let mut results = serde_json::Value::Null;
            // A busy machine may stall the queue, which is refused as overload.
            eventually("the call is let in", async || {
                results =
                    batch(&client, &[&own, "SELECT 1 / (i - i) FROM d", "SELECT i FROM d"]).await.result["results"]
                        .take();
                results["q0"]["error"]["completion"] != "not_started"
            })
            .await;
            assert_eq!(results["q0"]["data"], format!("i\tthird\n{}\t{}", at + round, (at + round) as f64 / 3.0));
            assert_eq!(results["q1"]["error"]["class"], "invalid_input");
            assert_eq!(results["q2"]["data"], format!("i\n{}", at % 10));
        }
    });
    join_all(calls).await;

    let (client, trace_id) = traced(&anyone);
    tokio::select! {
        reply = client.query(ENDLESS) => panic!("{}", reply.body),
        () = eventually("the query runs", async || running(&db, &trace_id).await == 1) => {}
    }
    eventually("the query stops", async || running(&db, &trace_id).await == 0).await;
    // Nothing of ours stays on the backends.
    sqlx::raw_sql("CREATE TABLE written (i int)").execute(&mut other).await.unwrap();
}
on_postgres!(every_caller_gets_its_own_answer);
