//! Reads from a real standby.

use serde_json::json;

use super::own_server::Postgres;
use super::{on_postgres, role, serve};
use crate::harness::{Database, Engine, KEY, Reply, Server, eventually, on_engines, resource};

async fn a_lagging_standby_gets_the_stated_action(_: Engine) {
    let mut primary = Postgres::new().await;
    primary.start("").await;
    primary.run("CREATE TABLE t (v int); INSERT INTO t VALUES (1)").await;
    let mut standby = primary.standby().await;
    standby.start("").await;

    let tool = |name, rule| {
        let source = format!("{{url: '{}', replicas: {{urls: ['{}'], {rule}}}}}", primary.url(), standby.url());
        resource("DatabaseTool", name, &format!("{{policyRef: {{name: shop}}, source: {source}}}"))
    };
    let tools = [
        tool("patient", "maxLag: 1h"),
        tool("fallback", "maxLag: 200ms"),
        tool("strict", "maxLag: 200ms, whenLagging: refuse"),
    ];
    let server = Server::start(&(tools.concat() + &role("tables: [{name: t, allow: [v]}]"))).await;
    let client = server.client(KEY);
    let read = async |name: &str| {
        client.execute(json!({"connection": name, "queries": [{"name": "q", "sql": "SELECT v FROM t"}]})).await
    };
    let source = |reply: &Reply, key: &str| reply.envelope()["source"]["q"][key].clone();

    // An idle primary's standby is current, however old its last transaction.
    eventually("the standby is current", async || source(&read("strict").await, "replica_lag_ms") == 0).await;

    standby.run("SELECT pg_wal_replay_pause()").await;
    let paused = async || standby.run("SELECT pg_get_wal_replay_pause_state()").await.unwrap() == "paused";
    eventually("replay pauses", paused).await;
    primary.run("UPDATE t SET v = 2").await;
    eventually("the lag is past the limit", async || read("strict").await.is_error).await;
    assert_eq!(read("strict").await.class(), "temporarily_unavailable");
    let reply = read("fallback").await;
    assert_eq!((reply.data(), source(&reply, "node")), ("v\n2", json!("primary")));
    standby.run("SELECT pg_wal_replay_resume()").await;
    eventually("the standby catches up", async || read("strict").await.only()["data"] == "v\n2").await;

    standby.run("SELECT pg_wal_replay_pause()").await;
    eventually("replay pauses", paused).await;
    primary.run("UPDATE t SET v = 3").await;
    eventually("the lag shows", async || source(&read("patient").await, "replica_lag_ms").as_u64() > Some(200)).await;
    let reply = read("patient").await;
    assert_eq!((reply.data(), source(&reply, "node")), ("v\n2", json!("replica")));

    standby.stop().await;
    let reply = read("patient").await;
    assert_eq!((reply.data(), source(&reply, "node")), ("v\n3", json!("primary")));

    // A restart costs a retry.
    primary.stop().await;
    primary.start("").await;
    assert_eq!(read("patient").await.data(), "v\n3");
}
on_postgres!(a_lagging_standby_gets_the_stated_action);

async fn a_mysql_replica_whose_lag_cannot_be_read_is_passed_over(engine: Engine) {
    let db = Database::with(engine, "CREATE TABLE t (v int); INSERT INTO t VALUES (1)").await;
    let user = &db.name;
    db.run(&format!("CREATE USER {user}; GRANT SELECT ON t TO {user}")).await;
    let mut blind = reqwest::Url::parse(&db.url).unwrap();
    blind.set_username(user).and(blind.set_password(None)).unwrap();
    for (url, node) in [(format!("$({})", db.variable()), "replica"), (blind.into(), "primary")] {
        let spec = format!("source: {{replicas: {{urls: ['{url}']}}}}");
        let (_server, client) = serve(&db, &spec, "tables: [{name: t, allow: [v]}]").await;
        let reply = client.query("SELECT v FROM t").await;
        assert_eq!((reply.data(), &reply.envelope()["source"]["q"]["node"]), ("v\n1", &json!(node)));
    }
    db.run(&format!("DROP USER {user}")).await;
}
on_engines!(a_mysql_replica_whose_lag_cannot_be_read_is_passed_over: mariadb = MariaDb, mysql = MySql);
