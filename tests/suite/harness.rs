//! What every test starts from: a fresh database, the built `rowveil` serving it, and a client.
//!
//! ```ignore
//! async fn counts_rows(engine: Engine) {
//!     let db = Database::with(engine, "CREATE TABLE t (id int); INSERT INTO t VALUES (1)").await;
//!     let server = Server::start(&(db.tool("shop") + &policy("shop", r#"[{name: t, allow: ["*"]}]"#))).await;
//!     assert_eq!(server.client(KEY).query("SELECT id FROM t").await.data(), "id\n1");
//! }
//! on_every_engine!(counts_rows);
//! ```

mod client;
mod database;
mod program;
mod server;

use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

pub use self::{
    client::{Client, Reply},
    database::{Database, Engine, Rows},
    program::{Outcome, Program},
    server::Server,
};

/// The API key that [`policy`] admits.
pub const KEY: &str = "test-key";

/// Long enough for two busy cores. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// An entry of `subjects` that admits `key`, in flow style. `attributes` is the inside of a map: `tenant: "1"`.
pub fn api_key(key: &str, attributes: &str) -> String {
    format!("{{apiKey: {{name: {key}, sha256: \"{}\"}}, attributes: {{{attributes}}}}}", digest(key))
}

pub fn digest(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

/// A policy with one role, `analyst`, that lets [`KEY`] query as tenant 1. `tables` is a YAML list in flow style.
pub fn policy(name: &str, tables: &str) -> String {
    let subject = api_key(KEY, r#"tenant: "1""#);
    let tables = tables.replace('\n', " ");
    policy_with(name, &format!("roles: [{{name: analyst, query: true, subjects: [{subject}], tables: {tables}}}]"))
}

/// A policy whose `spec` is the given YAML, at any uniform indentation.
pub fn policy_with(name: &str, spec: &str) -> String {
    resource("DisclosurePolicy", name, spec)
}

/// One YAML document, to be joined to others with `+`.
pub fn resource(kind: &str, name: &str, spec: &str) -> String {
    let spec: serde_json::Value = serde_yaml::from_str(spec).unwrap_or_else(|error| panic!("{error} in:\n{spec}"));
    let resource = serde_json::json!({
        "apiVersion": "rowveil.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec,
    });
    // kubectl, and so Rowveil, would read these words as booleans.
    let bare = regex::Regex::new(r"(?m)(: |- )(y|n|yes|no|on|off)$").unwrap();
    format!("---\n{}", bare.replace_all(&serde_yaml::to_string(&resource).unwrap(), "$1'$2'"))
}

/// Polls until `holds` is true. `what` completes "timed out waiting until ...".
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < PATIENCE, "timed out waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Turns `async fn name(engine: Engine)` into one test for each listed engine.
macro_rules! on_engines {
    ($test:ident: $($name:ident = $engine:ident),+ $(,)?) => {
        mod $test {
            $(
                #[tokio::test]
                async fn $name() {
                    let engine = $crate::harness::Engine::$engine;
                    if engine.is_available() {
                        super::$test(engine).await;
                    } else {
                        eprintln!("skipped: no {engine:?} server is running");
                    }
                }
            )+
        }
    };
}

/// Turns `async fn name(engine: Engine)` into `name::postgres`, `name::sqlite` and so on.
macro_rules! on_every_engine {
    ($test:ident) => {
        $crate::harness::on_engines!(
            $test: postgres = Postgres, postgres_newest = PostgresNewest, mariadb = MariaDb, mysql = MySql, sqlite = Sqlite
        );
    };
}

pub(crate) use {on_engines, on_every_engine};
