//! `demo`, `query`, `key new`, help and exit codes.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{shop_database, shop_manifests};
use crate::harness::{Client, Database, Engine, Program, Server, policy};

#[tokio::test]
async fn the_demo_shows_a_batch_a_token_a_refusal_and_an_envelope() {
    let shown = Program::new().run(&["demo"]).await.success();
    for part in ["c.email = 'tok_email_", "hex(ssn) AS x", "\"class\":\"not_permitted\"", "integrity", "1994-01-01"] {
        assert!(shown.contains(part), "{part} is not in:\n{shown}");
    }
    assert!(!shown.contains("@example.") && !shown.contains("4111 1111"), "{shown}");
}

#[tokio::test]
async fn the_demo_stays_up_for_the_readers_client() {
    let program = Program::new().env("TMPDIR", ".");
    let mut demo = program.command(Program::path()).args(["demo", "--serve"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    let entry = loop {
        if let Ok(config) = serde_json::from_str::<Value>(&lines.next_line().await.unwrap().unwrap())
            && let Some(entry) = config.pointer("/mcpServers/shop")
        {
            break entry.clone();
        }
    };
    let client = Client::new(entry["url"].as_str().unwrap()).role("analyst");
    let client = client.header("authorization", entry["headers"]["Authorization"].as_str().unwrap());
    assert_eq!(client.query("SELECT count(*) AS n FROM tenants").await.data(), "n\n2");
}

#[tokio::test]
async fn query_prints_tsv_json_or_a_table() {
    let db = Database::with(
        Engine::Sqlite,
        "CREATE TABLE t (id integer, note text);
         INSERT INTO t VALUES (1, 'a' || char(9) || 'b' || char(27) || '[2J'), (9007199254740993, NULL)",
    )
    .await;
    let program = Program::new();
    let file = program.write("db.yaml", db.tool("db") + &policy("db", "[{name: t, allow: ['*']}]"));
    let query = async |more: &[&str]| {
        let sql = "\u{feff}SELECT * FROM t\r\nORDER BY id;\r\n";
        program.run_with_input(&[&["query", "-f", &file], more].concat(), sql).await.success()
    };
    assert_eq!(query(&[]).await, "id\tnote\n1\ta\\tb\u{1b}[2J\n9007199254740993\t\\N\n");
    assert_eq!(
        serde_json::from_str::<Value>(&query(&["--format", "json", "--offset", "1"]).await).unwrap(),
        json!([{"id": "9007199254740993", "note": null}])
    );
    let table = query(&["--format", "table"]).await;
    assert!(table.contains("│                1 ┆ a\\tb\\u{1b}[2J │") && table.ends_with("2 rows\n"), "{table}");
    let reversed =
        program.run(&["query", "-f", &file, "--format", "table", "SELECT char(8238) AS mark"]).await.success();
    assert!(reversed.contains("\\u{202e}") && !reversed.contains('\u{202e}'), "{reversed}");
}

#[tokio::test]
async fn manifests_may_come_from_a_pipe() {
    let (_db, manifests) = shop_database().await;
    for pipe in ["-", "/dev/stdin"] {
        let outcome = Program::new().run_with_input(&["query", "-f", pipe, "SELECT 1 AS one"], &manifests).await;
        assert_eq!(outcome.success(), "one\n1\n");
    }
}

#[tokio::test]
async fn exit_codes_tell_what_happened() {
    let (db, manifests) = shop_database().await;
    let program = Program::new();
    let shop = program.write("shop.yaml", manifests);
    let rules = policy("db", "[{name: orders, allow: [id]}]");
    let small = program.write("small.yaml", db.tool_with("db", "limits: {rows: 2}") + &rules);
    let down = program.write("down.yaml", db.tool_with("db", "source: {url: 'sqlite:absent.db'}") + &rules);
    let broken = program.write("broken.yaml", db.tool("db") + &rules.replace("allow", "alow"));
    let orders = "SELECT id FROM orders";
    for (args, code, said) in [
        (&["query", "-f", &shop, "--attribute", "tenant=42", orders][..], 0, ""),
        (&["query", "-f", &shop, orders], 0, "add --attribute tenant="),
        (&["query", "-f", &small, "--limit", "2", orders], 0, ""),
        (&["query", "-f", &small, "-- a comment first\nSELECT 1"], 0, ""),
        (&["query", orders], 1, "rowveil login"),
        (&["query", "-f", "absent.yaml", orders], 1, "cannot read absent.yaml"),
        (&["serve", "--listen", "127.0.0.1:0", "-f", &broken], 1, "broken.yaml:"),
        (&["serve", "-f", &shop, "--role", "support"], 2, "--stdio"),
        (&["query", "-f", &shop, "--attribute", "tenant", orders], 2, "NAME=VALUE"),
        (&["query", "-f", &shop, "SELECT ssn FROM customers"], 3, "not_permitted: "),
        (&["query", "-f", &down, orders], 4, "temporarily_unavailable: "),
        (&["query", "-f", &small, orders], 5, "--offset 2"),
    ] {
        let outcome = program.run(args).await;
        assert_eq!(outcome.code, Some(code), "{args:?}: {outcome:?}");
        assert!(outcome.stderr.contains(said) && outcome.stderr.is_empty() == said.is_empty(), "{args:?}: {outcome:?}");
    }
}

#[tokio::test]
async fn a_new_key_opens_the_role_that_its_line_is_pasted_into() {
    let program = Program::new();
    let printed = program.run(&["key", "new", "Ada's: laptop"]).await.success();
    let line = |start| printed.lines().map(str::trim).find(|line| line.starts_with(start)).unwrap();
    let (db, _) = shop_database().await;
    let server = Server::start(&shop_manifests(&db, &format!("{{{}}}", line("- ").trim_start_matches("- ")))).await;
    assert_eq!(server.client(line("rvk_")).query("SELECT 1 AS one").await.data(), "one\n1");

    let other: Value = serde_json::from_str(&program.run(&["key", "new", "--json"]).await.success()).unwrap();
    assert_eq!(other["sha256"], crate::harness::digest(other["key"].as_str().unwrap()));
    assert_ne!(other["key"], line("rvk_"));
}

#[tokio::test]
async fn help_has_examples_and_shells_have_completions() {
    let program = Program::new();
    for command in [&[][..], &["demo"], &["serve"], &["query"], &["login"], &["key", "new"], &["completions"]] {
        assert!(program.run(&[command, &["--help"]].concat()).await.success().contains("Examples:\n"), "{command:?}");
    }
    for shell in ["bash", "zsh", "fish"] {
        assert!(program.run(&["completions", shell]).await.success().contains("register"), "{shell}");
    }
}
