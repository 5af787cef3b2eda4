//! Reloading, draining, cancelling and TLS.

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;

use super::{shop, shop_database};
use crate::harness::{Client, Database, Engine, KEY, Program, Server, eventually, on_engines, policy};

#[tokio::test]
async fn a_changed_policy_takes_effect_and_a_broken_one_withdraws_only_its_tool() {
    let db = Database::with(Engine::Sqlite, "CREATE TABLE t (a int, b int); INSERT INTO t VALUES (1, 2)").await;
    let steady = db.tool("steady") + &policy("steady", "[{name: t, allow: [b]}]") + &db.tool("db");
    let server = Server::start(&(steady.clone() + &policy("db", "[{name: t, allow: [a, b]}]"))).await;
    let client = server.client(KEY);
    let read =
        async |connection: &str| client.execute(json!({"sql": "SELECT * FROM t", "connection": connection})).await;
    let wide = read("db").await;
    assert_eq!(wide.data(), "a\tb\n1\t2");

    server.apply(&(steady.clone() + &policy("db", "[{name: t, allow: [a]}]"))).await;
    let narrow = read("db").await;
    assert_eq!(narrow.data(), "a\n1");
    assert_ne!(narrow.envelope()["policy"]["version"], wide.envelope()["policy"]["version"]);

    server.apply(&(steady.clone() + &policy("db", "[{name: t, allow: ['*'], hyde: [b]}]"))).await;
    assert_eq!((read("db").await.class(), read("steady").await.data()), ("not_permitted", "b\n2"));
    assert!(server.logs().contains("all.yaml:") && server.logs().contains("hyde"), "{}", server.logs());

    let added = server.manifests().with_file_name("more.yml");
    server.apply(&steady).await;
    std::fs::write(&added, policy("db", "[{name: t, allow: [a]}]")).unwrap();
    eventually("a new file is read", async || !read("db").await.is_error).await;

    std::fs::remove_dir_all(added.parent().unwrap()).unwrap();
    eventually("nothing is served without manifests", async || read("steady").await.status == 401).await;
}

#[tokio::test]
async fn draining_answers_calls_and_closes_their_connections() {
    let (_db, manifests) = shop_database().await;
    let mut server = Server::prepare(&manifests).args(&["--drain-delay", "3s"]).start().await;
    let client = server.client(KEY);
    let calls = eventually("a reply closes its connection", async || {
        let reply = client.query("SELECT 1 AS one").await;
        assert_eq!(reply.data(), "one\n1");
        reply.headers.get("connection").is_some_and(|value| value == "close")
    });
    let (status, ()) = tokio::join!(server.stop(), calls);
    assert!(status.success());
}

/// A server whose one table is locked, so that a read of it waits in the database.
async fn blocked(engine: Engine) -> (Database, Server) {
    let db = Database::with(engine, "CREATE TABLE t (a int); INSERT INTO t VALUES (1)").await;
    let tool = db.tool_with("db", "limits: {timeout: 50s}");
    let server = Server::start(&(tool + &policy("db", "[{name: t, allow: [a]}]"))).await;
    assert_eq!(server.client(KEY).query("SELECT a FROM t").await.data(), "a\n1");
    db.run("BEGIN; LOCK TABLE t").await;
    (db, server)
}

async fn until_waiting(db: &Database, reads: usize) {
    let waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 't'::regclass
                   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    eventually("that many reads wait", async || db.rows(waiting).await.len() == reads).await;
}

async fn a_running_call_ends_before_the_server_does(engine: Engine) {
    let (db, mut server) = blocked(engine).await;
    let (client, address) = (server.client(KEY), server.address().to_owned());
    let call = tokio::spawn(async move { client.query("SELECT a FROM t").await });
    until_waiting(&db, 1).await;
    let release = async {
        eventually("the port closes", async || tokio::net::TcpStream::connect(&address).await.is_err()).await;
        db.run("COMMIT").await;
    };
    assert!(tokio::join!(server.stop(), release).0.success());
    assert_eq!(call.await.unwrap().data(), "a\n1");
}
on_engines!(a_running_call_ends_before_the_server_does: postgres = Postgres);

async fn an_older_clients_notice_cancels_its_own_call_only(engine: Engine) {
    let (db, server) = blocked(engine).await;
    let connect = async || {
        let client = server.client(KEY).header("mcp-protocol-version", "2025-06-18");
        let info = json!({"name": "old", "version": "1"});
        let params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
        let greeting = send(&client, json!({"id": 0, "method": "initialize", "params": params})).await;
        assert_eq!(greeting.rpc["result"]["protocolVersion"], "2025-06-18");
        let client = client.header("mcp-session-id", greeting.headers["mcp-session-id"].to_str().unwrap());
        let params = json!({"name": "execute", "arguments": {"sql": "SELECT a FROM t"}});
        let (caller, call) = (client.clone(), json!({"id": 1, "method": "tools/call", "params": params}));
        (client, tokio::spawn(async move { send(&caller, call).await }))
    };
    let ((impatient, cancelled), (_, patient)) = (connect().await, connect().await);
    until_waiting(&db, 2).await;
    let notice = json!({"method": "notifications/cancelled", "params": {"requestId": 1}});
    assert_eq!(send(&impatient, notice).await.status, 202);
    assert_eq!(cancelled.await.unwrap().class(), "cancelled");
    until_waiting(&db, 1).await;
    db.run("COMMIT").await;
    assert_eq!(patient.await.unwrap().data(), "a\n1");
}
on_engines!(an_older_clients_notice_cancels_its_own_call_only: postgres = Postgres);

async fn send(client: &Client, mut message: Value) -> crate::harness::Reply {
    message["jsonrpc"] = "2.0".into();
    client.post(message.to_string()).await.unwrap()
}

#[tokio::test]
async fn tokens_survive_a_restart() {
    let (_db, mut server) = shop().await;
    let sql = "SELECT email FROM customers WHERE id = 1";
    let before = server.client(KEY).query(sql).await;
    server.restart().await;
    assert_eq!(server.client(KEY).query(sql).await.data(), before.data());
}

/// Writes `tls.crt` and `tls.key`, and gives a client that trusts that certificate alone.
async fn certify(folder: &Path) -> reqwest::Client {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout tls.key \
                   -out tls.crt -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let output = Command::new("openssl").args(request.split(' ')).current_dir(folder).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    let certificate = reqwest::Certificate::from_pem(&std::fs::read(folder.join("tls.crt")).unwrap()).unwrap();
    reqwest::Client::builder().no_proxy().tls_certs_only([certificate]).pool_max_idle_per_host(0).build().unwrap()
}

#[tokio::test]
async fn tls_certificates_are_reloaded_and_a_broken_one_is_passed_over() {
    let (_db, manifests) = shop_database().await;
    let files = Program::new();
    let first = certify(files.home()).await;
    let path = |name| files.home().join(name).to_str().unwrap().to_owned();
    let server = Server::prepare(&manifests).args(&["--tls-cert", &path("tls.crt"), "--tls-key", &path("tls.key")]);
    let server = server.start().await;
    assert!(server.url.starts_with("https://"));
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
    let answers = async |client: &reqwest::Client| {
        client.post(&server.url).bearer_auth(KEY).json(&ping).send().await.is_ok_and(|reply| reply.status() == 200)
    };
    assert!(answers(&first).await);

    files.write("tls.crt", "not a certificate");
    eventually("the fault is logged", async || server.logs().contains("tls.crt")).await;
    assert!(answers(&first).await);

    let second = certify(files.home()).await;
    eventually("the new certificate is served", async || answers(&second).await).await;
    assert!(!answers(&first).await);
}
