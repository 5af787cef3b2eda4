//! Reaching a database, and following it as it changes.

use reqwest::Url;

use super::own_server::{Folder, Postgres, start_mysql};
use super::proxy::{Mode, Proxy};
use super::{EVERYTHING, on_each_kind, on_postgres, on_servers, role, serve, serve_at};
use crate::harness::{Database, Engine, KEY, Server, eventually, on_engines, resource};

const TABLE: &str = "CREATE TABLE t (v int); INSERT INTO t VALUES (1);";

fn tool(name: &str, url: &str) -> String {
    resource("DatabaseTool", name, &format!("{{policyRef: {{name: shop}}, source: {{url: '{url}'}}}}"))
}

async fn answers(server: &Server, connection: &str) -> bool {
    let reply =
        server.client(KEY).execute(serde_json::json!({"connection": connection, "sql": "SELECT v FROM t"})).await;
    assert!(reply.only()["data"] == "v\n1" || reply.class() == "temporarily_unavailable", "{}", reply.text);
    !reply.is_error
}

async fn assert_reported(server: &Server, tool: &str, words: &str) {
    let reported = |line: &str| line.contains(&format!("\"{tool}\"")) && line.contains(words);
    eventually(&format!("{tool} is reported with {words}"), async || server.logs().lines().any(reported)).await;
    assert!(!answers(server, tool).await);
}

async fn any_password_works_and_a_wrong_one_is_named(engine: Engine) {
    let password = r#" canary@:/?#%41&=+$(X)'"\é "#;
    let db = Database::with(engine, TABLE).await;
    let (user, quoted) = (&db.name, password.replace('\'', "''"));
    db.run(&match engine.is_postgres() {
        true => format!("CREATE USER {user} PASSWORD '{quoted}'; GRANT SELECT ON t TO {user}"),
        false => {
            format!("CREATE USER {user} IDENTIFIED BY '{}'; GRANT SELECT ON t TO {user}", quoted.replace('\\', r"\\"))
        }
    })
    .await;
    let scheme = if engine.is_postgres() { "postgresql" } else { "mariadb" };
    let port = Url::parse(&db.url).unwrap().port().unwrap();
    let url = |variable: &str| format!("{scheme}://{user}:{variable}@127.0.0.1:{port}/{user}");
    let tools = [tool("round", &url("$(RIGHT)")), tool("curly", &url("${RIGHT}")), tool("wrong", &url("$(WRONG)"))];
    let manifests = tools.concat() + &tool("unset", &url("$(UNSET)")) + &tool("raw", "$(RAW)") + &role(EVERYTHING);
    let launch = Server::prepare(&manifests).env("RIGHT", password).env("WRONG", "canary").env("RAW", &url("1/canary"));
    let server = launch.start().await;
    assert!(answers(&server, "round").await && answers(&server, "curly").await);
    assert_reported(&server, "wrong", "AuthenticationFailed").await;
    assert_reported(&server, "unset", "UNSET is not set").await;
    assert_reported(&server, "raw", "percent-encode the password").await;
    assert!(!server.logs().contains("canary"));
    drop(server);
    db.run(&format!("DROP TABLE t; DROP USER {user}")).await;
}
on_servers!(any_password_works_and_a_wrong_one_is_named);

#[tokio::test]
async fn a_url_that_cannot_work_gets_a_message_that_says_why() {
    let cases = [
        ("mssql", "sqlserver://db/shop", "SQL Server is not supported"),
        ("oracle", "jdbc:oracle:thin:@db:1521/shop", "Oracle is not supported"),
        ("typo", "postgres://127.0.0.1/shop?sslmod=verify-full", "unknown parameter; the known ones are sslmode"),
        ("missing", "sqlite:no-such.db", "does not exist"),
    ];
    let server = Server::start(&(cases.map(|(name, url, _)| tool(name, url)).concat() + &role(EVERYTHING))).await;
    for (name, _, words) in cases {
        assert_reported(&server, name, words).await;
    }
}

async fn a_database_that_is_down_at_the_start_is_used_once_it_is_up(engine: Engine) {
    let db = Database::with(engine, TABLE).await;
    let proxy = Proxy::new(&db).await;
    proxy.set(Mode::Down);
    let (server, _) = serve_at(&proxy.url, &db, "{}", EVERYTHING).await;
    assert_reported(&server, "shop", "DatabaseUnreachable").await;
    proxy.set(Mode::Forward);
    eventually("the tool answers", async || answers(&server, "shop").await).await;
}
on_servers!(a_database_that_is_down_at_the_start_is_used_once_it_is_up);

async fn schema_changes_are_picked_up(engine: Engine) {
    let db = Database::with(engine, &format!("{TABLE} CREATE TABLE u (v int)")).await;
    let (server, client) = serve(&db, "{}", r#"tables: [{name: t, allow: ["*"]}, {name: u, allow: [v]}]"#).await;
    assert_eq!(client.query("SELECT * FROM t").await.data(), "v\n1");
    db.run("ALTER TABLE t ADD w int; ALTER TABLE u ADD secret int").await;
    eventually("the new column shows", async || {
        client.query("SELECT v, w FROM t").await.only()["data"] == "v\tw\n1\t\\N"
    })
    .await;
    assert_eq!(client.query("SELECT * FROM u").await.data(), "v");
    db.run("DROP TABLE u").await;
    eventually("the table is gone", async || client.query("SELECT * FROM u").await.class() == "not_permitted").await;
    eventually("the misfit is reported", async || server.logs().contains("PolicyMismatch")).await;
}
on_each_kind!(schema_changes_are_picked_up);

/// `ca` signs `server` and `client`, and `other` signs nothing.
async fn issue_certificates(folder: &Folder) {
    let key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let leaf = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
    for (name, subject, more) in
        [("ca", "ca", ""), ("other", "other", ""), ("server", "localhost", leaf), ("client", "postgres", leaf)]
    {
        folder.run("openssl", &format!("{key} -keyout {name}.key -out {name}.crt -subj /CN={subject} {more}")).await;
    }
}

async fn tls_and_unix_sockets(_: Engine) {
    let mut postgres = Postgres::new().await;
    let folder = &postgres.folder;
    issue_certificates(folder).await;
    std::fs::write(folder.path().join("data/pg_hba.conf"), "local all all trust\nhostssl all all 127.0.0.1/32 cert\n")
        .unwrap();
    let at = folder.path().display().to_string();
    postgres.start("-l -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key -c ssl_ca_file=../ca.crt").await;
    postgres.run(TABLE).await;

    let port = postgres.port;
    let certificate = format!("sslcert={at}/client.crt&sslkey={at}/client.key");
    let url = |host, more: &str| format!("postgres://postgres@{host}:{port}/postgres?{more}");
    let tools = [
        tool("verified", &url("localhost", &format!("sslmode=verify-full&sslrootcert={at}/ca.crt&{certificate}"))),
        tool("wrong-ca", &url("localhost", &format!("sslrootcert={at}/other.crt&{certificate}"))),
        tool("wrong-name", &url("127.0.0.1", &format!("sslmode=verify-full&sslrootcert={at}/ca.crt&{certificate}"))),
        tool("no-certificate", &url("localhost", "sslmode=require")),
        tool("socket", &format!("postgres://postgres@/postgres?host={at}&port={port}")),
        tool("socket-as-host", &format!("postgres://postgres@{}:{port}/postgres", at.replace('/', "%2F"))),
    ];
    let server = Server::start(&(tools.concat() + &role(EVERYTHING))).await;
    for name in ["verified", "socket", "socket-as-host"] {
        assert!(answers(&server, name).await, "{name}");
    }
    assert_reported(&server, "wrong-ca", "TlsFailed").await;
    assert_reported(&server, "wrong-name", "TlsFailed").await;
    assert_reported(&server, "no-certificate", "AuthenticationFailed").await;
}
on_postgres!(tls_and_unix_sockets);

async fn mysql_over_tls(engine: Engine) {
    let folder = Folder::new();
    issue_certificates(&folder).await;
    let script = "CREATE DATABASE shop;\nCREATE TABLE shop.t (v int);\nINSERT INTO shop.t VALUES (1);\n\
                  CREATE USER agent REQUIRE X509;\nGRANT SELECT ON shop.* TO agent;\n";
    let at = folder.path().display();
    let options = format!("--ssl-ca={at}/ca.crt --ssl-cert={at}/server.crt --ssl-key={at}/server.key");
    let (_server, port) = start_mysql(engine, &folder, script, &options).await;

    let certificate = format!("sslcert={at}/client.crt&sslkey={at}/client.key");
    let url = |host, more: &str| format!("mysql://agent@{host}:{port}/shop?{more}");
    let tools = [
        tool("verified", &url("localhost", &format!("sslmode=verify-full&sslrootcert={at}/ca.crt&{certificate}"))),
        tool("any-name", &url("127.0.0.1", &format!("ssl-mode=VERIFY_CA&ssl-ca={at}/ca.crt&{certificate}"))),
        tool("wrong-ca", &url("localhost", &format!("sslrootcert={at}/other.crt&{certificate}"))),
        tool("wrong-name", &url("127.0.0.1", &format!("sslmode=verify-full&sslrootcert={at}/ca.crt&{certificate}"))),
        tool("no-certificate", &url("localhost", "sslmode=require")),
    ];
    let server = Server::start(&(tools.concat() + &role(EVERYTHING))).await;
    for name in ["verified", "any-name"] {
        eventually("the tool answers", async || answers(&server, name).await).await;
    }
    assert_reported(&server, "wrong-ca", "TlsFailed").await;
    assert_reported(&server, "wrong-name", "TlsFailed").await;
    assert_reported(&server, "no-certificate", "AuthenticationFailed").await;
}
on_engines!(mysql_over_tls: mariadb = MariaDb, mysql = MySql);

async fn mysql_over_a_unix_socket(engine: Engine) {
    let db = Database::with(engine, TABLE).await;
    let (_server, client) =
        serve_at(&format!("{}?socket={}", db.url, db.value("SELECT @@socket").await), &db, "{}", EVERYTHING).await;
    assert_eq!(client.query("SELECT v FROM t").await.data(), "v\n1");
    let local = "SELECT count(*) FROM information_schema.processlist WHERE db = database() AND host = 'localhost'";
    assert_ne!(db.value(local).await, "0");
}
on_engines!(mysql_over_a_unix_socket: mariadb = MariaDb, mysql = MySql);

async fn a_servers_own_sql_mode_changes_no_answer(engine: Engine) {
    let folder = Folder::new();
    let script = "CREATE DATABASE shop;\nCREATE TABLE shop.t (id int, v text);\n\
                  INSERT INTO shop.t VALUES (1, 'a\\'), (2, 'a\\\\'), (3, 'it''s \"v\"');\n";
    let options = "--skip-grant-tables --sql-mode=ANSI_QUOTES,NO_BACKSLASH_ESCAPES";
    let (_mariadb, port) = start_mysql(engine, &folder, script, options).await;
    let server =
        Server::start(&(tool("shop", &format!("mysql://root@127.0.0.1:{port}/shop")) + &role(EVERYTHING))).await;
    let client = server.client(KEY);
    eventually("the tool answers", async || client.query("SELECT count(*) AS n FROM t").await.only()["data"] == "n\n3")
        .await;
    for (literal, expected) in
        [(r"'a\\'", "id\n1"), (r"'a\\\\'", "id\n2"), (r#"'it\'s "v"'"#, "id\n3"), (r"'\\'' OR 1=1 -- '", "id")]
    {
        assert_eq!(client.query(&format!("SELECT id FROM t WHERE v = {literal}")).await.data(), expected, "{literal}");
    }
}
on_engines!(a_servers_own_sql_mode_changes_no_answer: mariadb = MariaDb);
