//! `--register` and saved connections.

use std::path::{Path, PathBuf};

use reqwest::Url;
use serde_json::json;

use super::{SHOP, stdio::Session};
use crate::harness::{Database, Engine, Program, eventually, on_engines, policy};

const PASSWORD: &str = "p@ss/w?r#d:%41 é$'x";

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn saved(program: &Program, suffix: &str) -> PathBuf {
    files(program.home()).into_iter().find(|path| path.to_str().unwrap().ends_with(suffix)).expect(suffix)
}

/// Everything that the program has saved or logged.
fn written(program: &Program) -> String {
    files(program.home())
        .iter()
        .map(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned())
        .collect()
}

async fn one_line_serves_a_database_under_a_drafted_policy(engine: Engine) {
    let db = Database::with(engine, SHOP).await;
    let (user, quoted) = (&db.name, PASSWORD.replace('\'', "''"));
    let (create, drop, scheme) = if engine.is_postgres() {
        let grant = format!("GRANT SELECT ON ALL TABLES IN SCHEMA public TO {user}");
        let drop = format!("DROP OWNED BY {user}; DROP USER {user}");
        (format!("CREATE USER {user} PASSWORD '{quoted}'; {grant}"), drop, "postgresql")
    } else {
        let grant = format!("GRANT SELECT ON {user}.* TO {user}");
        (format!("CREATE USER {user} IDENTIFIED BY '{quoted}'; {grant}"), format!("DROP USER {user}"), "mariadb")
    };
    db.run(&create).await;
    let address = Url::parse(&db.url).unwrap();
    let url = |password| format!("{scheme}://{user}:{password}@127.0.0.1:{}/{user}", address.port().unwrap());

    // Some clients pass the reference on, and some put the value in its place.
    for (password, stored) in [("${DB_PASSWORD}", "${DB_PASSWORD}"), (PASSWORD, "${ROWVEIL_PASSWORD_SHOP_PROD_MAIN}")] {
        let program = Program::new().env("DB_PASSWORD", PASSWORD);
        let mut session = Session::start(&program, &["--register", "shop/prod/main", &url(password)]).await;
        assert_eq!(session.query("SELECT price FROM products WHERE id = 1").await["rows"], 1);
        let customers = session.query("SELECT * FROM customers WHERE id = 1").await;
        assert_eq!(customers["rows"], 1, "{customers}");
        assert!(["ada.fir", "990-47-2013", "Ada Fir"].iter().all(|plain| !customers.to_string().contains(plain)));
        assert_eq!(session.call("login", json!({"url": "sqlite:x"})).await["error"]["class"], "not_permitted");
        session.end().await;

        let written = written(&program);
        assert!(written.contains(saved(&program, ".policy.yaml").to_str().unwrap()), "the log names the policy");
        assert!(written.contains(&url(stored)) && !written.contains("p@ss") && !written.contains("p%40ss"));
    }
    db.run(&drop).await;
}
on_engines!(one_line_serves_a_database_under_a_drafted_policy: postgres = Postgres, mariadb = MariaDb);

#[tokio::test]
async fn a_database_that_is_down_at_the_start_is_served_once_it_is_up() {
    let db = Database::with(Engine::Sqlite, SHOP).await;
    let program = Program::new();
    let mut session = Session::start(&program, &["--register", "late", "sqlite:late.db"]).await;
    assert_eq!(session.query("SELECT id FROM products").await["error"]["class"], "temporarily_unavailable");

    db.run(&format!("VACUUM INTO '{}/copy.db'", program.home().display())).await;
    std::fs::rename(program.home().join("copy.db"), program.home().join("late.db")).unwrap();
    eventually("the policy is drafted and in force", async || {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        session.query("SELECT id FROM products WHERE id = 1").await["data"] == "id\n1"
    })
    .await;
}

#[tokio::test]
async fn a_given_policy_governs_a_registered_connection_and_none_is_drafted() {
    let db = Database::with(Engine::Sqlite, SHOP).await;
    let program = Program::new();
    let file = program.write("policy.yaml", policy("mine", "[{name: products, allow: [id]}]"));
    let mut session = Session::start(&program, &["-f", &file, "--register", "Shop_1", &db.url]).await;
    assert_eq!(session.query("SELECT * FROM products WHERE id = 1").await["data"], "id\n1");
    assert!(!files(program.home()).iter().any(|path| path.to_str().unwrap().ends_with(".policy.yaml")));
}

#[tokio::test]
async fn connections_are_saved_listed_used_and_forgotten() {
    let db = Database::with(Engine::Sqlite, SHOP).await;
    let program = Program::new();
    db.run(&format!("VACUUM INTO '{}/shop.db'", program.home().display())).await;
    let greeting = program.run(&["login", "shop/dev/main", "sqlite:shop.db"]).await.success();
    let drafted = saved(&program, "shop.dev.main.policy.yaml");
    assert!(greeting.contains(drafted.to_str().unwrap()), "{greeting}");
    assert_eq!(program.run(&["query", "SELECT id FROM products WHERE id = 1"]).await.success(), "id\n1\n");

    // Logging in again keeps the user's edits, and a name that differs only in its punctuation is another connection.
    std::fs::write(&drafted, policy("shop.dev.main", "[{name: tenants, allow: [id]}]")).unwrap();
    program.run(&["login", "shop/dev/main", &db.url]).await.success();
    program.run(&["login", "shop.dev.main", "sqlite:shop.db"]).await.success();
    let read = async |name| program.run(&["query", "-c", name, "SELECT id FROM products"]).await.code;
    assert_eq!((read("shop/dev/main").await, read("shop.dev.main").await), (Some(3), Some(0)));

    let listed = program.run(&["connections"]).await.success();
    assert!(listed.contains(&format!("shop/dev/main\t{}\t", db.url)), "{listed}");
    assert!(listed.contains(&format!("shop.dev.main\tsqlite://{}/shop.db\t", program.home().display())), "{listed}");

    program.run(&["logout", "shop.dev.main"]).await.success();
    assert_eq!(program.run(&["logout", "shop.dev.main"]).await.code, Some(1));
    let mut session = Session::start(&program, &[]).await;
    let connections = session.call("list_connections", json!({})).await["connections"].take();
    assert_eq!((connections.as_array().unwrap().len(), &connections[0]["name"]), (1, &json!("shop/dev/main")));
}

#[tokio::test]
async fn login_neither_saves_nor_prints_a_password() {
    let program = Program::new();
    let url = format!("postgres://me:hunter2@localhost/shop?host={}", program.home().display());
    for (args, code, cause) in [
        (&["login", "down", &url][..], 4, "ROWVEIL_PASSWORD_DOWN"),
        (&["connections"], 0, "down\tpostgres://me:${ROWVEIL_PASSWORD_DOWN}@localhost/shop"),
        (&["login", &url, "shop"], 1, "name comes before"),
        (&["login", "a", "b", &url], 2, "me:***@localhost"),
        (&["login", "a", "mssql://me:hunter2@localhost/shop"], 1, "SQL Server is not supported"),
        (&["serve", "--stdio", "--register", "a", "oracle://me:hunter2@localhost/shop"], 1, "Oracle is not supported"),
    ] {
        let outcome = program.run(args).await;
        let output = outcome.stdout + &outcome.stderr;
        assert_eq!(outcome.code, Some(code), "{output}");
        assert!(output.contains(cause) && !output.contains("hunter2"), "{output}");
    }
    assert!(!written(&program).contains("hunter2"));
}

#[tokio::test]
async fn a_url_that_may_hide_a_password_is_refused_before_it_is_saved() {
    let program = Program::new();
    for (url, cause) in [
        ("postgres://u@127.0.0.1:1/db?sslpassword=hunter2", "unknown parameter"),
        ("postgres://u@127.0.0.1:1/db?Password=hunter2", "unknown parameter"),
        ("mysql://u@127.0.0.1:1/db?pwd=hunter2", "unknown parameter"),
        ("postgres://u@127.0.0.1:1/db?password=ab&hunter2", "unknown parameter"),
        ("${UNSET_URL}?pwd=hunter2", "unknown parameter"),
        ("postgres:/me:hunter2@127.0.0.1:1/db", "malformed"),
        ("postgres://u@127.0.0.1:1/db;password=hunter2", "malformed"),
        ("postgres://127.0.0.1:1/db?user=me@127.0.0.1:1", "write @ as %40"),
        ("postgres://me:hunter2@127.0.0.1:1/db?application_name=me@127.0.0.1:1", "write @ as %40"),
    ] {
        for (args, cause) in [
            (&["login", "a", url][..], cause),
            (&["serve", "--stdio", "--register", "a", url], cause),
            (&["login", "a", "b", url], "unexpected argument"),
        ] {
            let outcome = program.run(args).await;
            let output = outcome.stdout + &outcome.stderr;
            assert!(outcome.code != Some(0) && output.contains(cause) && !output.contains("hunter2"), "{output}");
        }
    }
    assert_eq!(program.run(&["connections"]).await.success(), "");

    let kept = "postgres://me:${UNSET_PASSWORD}@127.0.0.1:1/db?application_name=me@127.0.0.1:1";
    for (url, listed) in [
        (kept, kept.replace("=me@", "=me%40").as_str()),
        ("postgres://u:hunter2&password=x@127.0.0.1:1/db", "postgres://u:${ROWVEIL_PASSWORD_A}@127.0.0.1:1/db"),
    ] {
        assert_eq!(program.run(&["login", "a", url]).await.code, Some(4));
        assert_eq!(program.run(&["connections"]).await.success().split('\t').nth(1), Some(listed));
    }
    assert!(!written(&program).contains("hunter2"));
}
