//! The folder and the table: retention, and what happens when the sink fails.

use serde_json::json;

use super::{SHOP, assert_says, files, id, manifests, trail};
use crate::harness::{Database, Engine, KEY, Server, eventually, on_engines};

const SQL: &str = "SELECT id AS \"it's \\ $$ é\" FROM customers";

#[tokio::test]
async fn a_folder_rotates_and_expires_and_a_missing_file_shows() {
    let db = Database::with(Engine::Sqlite, SHOP).await;
    let mut server = Server::prepare(&manifests(&db)).args(&["--audit-retention", "10s"]).start().await;
    let client = server.client(KEY);
    let first = client.query(SQL).await;
    let mut last = first.clone();
    eventually("the first record expires", async || {
        last = client.query(SQL).await;
        !trail(&server).contains(id(&first))
    })
    .await;
    server.stop().await;
    assert_says(&server.command(&["audit", "verify"]).await.success(), &["is intact"]);
    // The Contract was loaded before the oldest record that is left.
    assert_says(&server.command(&["audit", "show", id(&last)]).await.success(), &["to: year"]);

    // The end of a chain cannot pass for a crash when another chain follows it.
    if let [.., earlier, _] = files(&server).as_slice() {
        let text = std::fs::read_to_string(earlier).unwrap();
        std::fs::write(earlier, text.trim_end().rsplit_once('\n').unwrap().0).unwrap();
        assert_says(&server.command(&["audit", "verify"]).await.stdout, &["lacks its end", "NOT intact"]);
    }
}

#[tokio::test]
async fn a_large_chain_is_rotated_and_its_removal_shows() {
    let db = Database::with(Engine::Sqlite, SHOP).await;
    let mut server = Server::start(&manifests(&db)).await;
    let (client, padding) = (server.client(KEY), "x".repeat(900_000));
    while files(&server).len() < 2 {
        assert_eq!(client.call("find", json!({"unknown": padding})).await.status, 200);
    }
    server.stop().await;
    std::fs::remove_file(&files(&server)[0]).unwrap();
    assert_says(&server.command(&["audit", "verify"]).await.stdout, &["is missing", "NOT intact"]);
}

async fn the_table_takes_replicas_and_a_call_fails_when_it_does(engine: Engine) {
    let (db, audit) = (Database::with(Engine::Sqlite, SHOP).await, Database::new(engine).await);
    let launch = || Server::prepare(&manifests(&db)).env("ROWVEIL_AUDIT_URL", &audit.url);
    let mut server = launch().start().await;
    let replica = launch().state(server.state()).start().await;
    let client = server.client(KEY);
    let replies = [client.query(SQL).await, replica.client(KEY).query(SQL).await];
    assert_eq!(audit.value("SELECT count(*) FROM rowveil_audit WHERE record::json ->> 'kind' = 'call'").await, "2");
    for reply in &replies {
        assert_says(&server.command(&["audit", "show", id(reply)]).await.success(), &[SQL]);
    }

    // A lost connection costs no call.
    let others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    audit.run(&format!("SELECT pg_terminate_backend(pid, 60000) {others}")).await;
    assert!(!client.query(SQL).await.is_error);

    audit.run("ALTER TABLE rowveil_audit ADD CONSTRAINT canary CHECK (false) NOT VALID").await;
    let (read, write) = (client.query(SQL).await, client.call("add_coupon", json!({"code": "A"})).await);
    assert_eq!((read.class(), read.text.contains("data")), ("temporarily_unavailable", false), "{}", read.text);
    assert_eq!((write.class(), &write.error()["completion"]), ("temporarily_unavailable", &json!("rolled_back")));
    assert_eq!(db.value("SELECT count(*) FROM coupons").await, "0");
    assert!(server.logs().contains("audit trail") && !server.logs().contains("canary"), "{}", server.logs());

    audit.run("ALTER TABLE rowveil_audit DROP CONSTRAINT canary").await;
    let recovered = client.query(SQL).await;
    assert_says(&server.command(&["audit", "show", id(&recovered)]).await.success(), &["to: year"]);
    server.stop().await;
    assert_says(&server.command(&["audit", "verify"]).await.success(), &["is intact"]);
    audit.run("DELETE FROM rowveil_audit WHERE seq = 1").await;
    assert_says(&server.command(&["audit", "verify"]).await.stdout, &["lacks record 1", "NOT intact"]);
}
on_engines!(the_table_takes_replicas_and_a_call_fails_when_it_does: postgres = Postgres);

async fn the_table_expires_whole_chains(engine: Engine) {
    let (db, audit) = (Database::with(Engine::Sqlite, SHOP).await, Database::new(engine).await);
    let launch = Server::prepare(&manifests(&db)).env("ROWVEIL_AUDIT_URL", &audit.url);
    let mut server = launch.args(&["--audit-retention", "10s"]).start().await;
    let client = server.client(KEY);
    let first = format!("SELECT seq FROM rowveil_audit WHERE record LIKE '%{}%'", id(&client.query(SQL).await));
    assert_eq!(audit.rows(&first).await.len(), 1);
    eventually("the first record expires", async || {
        !client.query(SQL).await.is_error && audit.rows(&first).await.is_empty()
    })
    .await;
    server.stop().await;
    assert_says(&server.command(&["audit", "verify"]).await.success(), &["is intact"]);
}
on_engines!(the_table_expires_whole_chains: postgres = PostgresNewest);
