//! Which rule governs a relation, and how a policy that does not fit the schema fails closed.

use serde_json::json;

use super::shop::Shop;
use crate::harness::{Engine, KEY, api_key, eventually, on_engines, on_every_engine, policy_with};

const TABLES: &str = "
    CREATE TABLE people (id int PRIMARY KEY, tenant_id int, ssn int); INSERT INTO people VALUES (1, 1, 11), (2, 2, 22);
    CREATE TABLE pets (id int, owner int); INSERT INTO pets VALUES (1, 1), (2, 2);
    CREATE TABLE toys (id int, cost int); INSERT INTO toys VALUES (1, 9);";

/// Each visible table with its columns, as `table(a b)`.
async fn visible(shop: &Shop, tables: &[&str]) -> String {
    let mut found = Vec::new();
    for table in tables {
        let reply = shop.client.query(&format!("SELECT * FROM {table}")).await;
        if !reply.is_error {
            found.push(format!("{table}({})", reply.data().lines().next().unwrap().replace('\t', " ")));
        } else {
            assert!(reply.message().starts_with("No table"), "{}", reply.text);
        }
    }
    found.join(" ")
}

#[tokio::test]
async fn a_policy_that_misses_the_schema_fails_closed() {
    let all = r#"{name: "*", allow: ["*"]}"#;
    for (rules, expected) in [
        (format!(r#"{all}, {{name: "p*", allow: [id]}}, {{name: PEOPLE, allow: ["*"], hide: [SSN]}}"#), "people(id tenant_id) pets(id) toys(id cost)"),
        (format!("{all}, {{name: people, hide: [\"*\"]}}"), "pets(id owner) toys(id cost)"),
        (format!(r#"{all}, {{name: people, allow: ["*"], hide: [snn]}}"#), "pets(id owner) toys(id cost)"),
        (r#"{name: people, allow: ["*"], hide: [ssn, soon], mayBeAbsent: true}"#.to_owned(), "people(id tenant_id)"),
        ("{name: people, allow: [id, gone], redact: [soon]}".to_owned(), "people(id)"),
        (format!("{all}, {{name: poeple, allow: [id]}}, {{name: toys, allow: [id]}}"), "toys(id)"),
        (r#"{name: "t*", allow: [id]}, {name: soon, allow: [id], mayBeAbsent: true}"#.to_owned(), "toys(id)"),
        (r#"{name: "*", rows: "tenant_id = :tenant", allow: [id]}"#.to_owned(), "people(id)"),
        ("{name: people, rows: 'tenant = :tenant', allow: [id]}, {name: pets, through: {column: owner, table: people}, allow: [id]}".to_owned(), ""),
        ("{name: people, rows: '1 = 1) OR (1', allow: [id]}, {name: pets, through: {column: owner, table: pets}, allow: [id]}".to_owned(), ""),
        (r#"{name: "pe*", allow: [id]}, {name: "*ts", allow: ["*"]}"#.to_owned(), "people(id)"),
    ] {
        let shop = Shop::with(Engine::Sqlite, TABLES, &format!("[{rules}]")).await;
        assert_eq!(visible(&shop, &["people", "pets", "toys"]).await, expected, "{rules}");
    }
}

#[tokio::test]
async fn a_roles_own_rules_win_over_those_that_it_includes() {
    let spec = format!(
        r#"{{tableSets: [{{name: base, tables: [{{name: people, allow: [id]}}, {{name: toys, allow: ["*"]}}]}}],
            roles: [{{name: r, query: true, subjects: [{}], include: [base], tables: [{{name: main.toys, allow: [id]}}, {{name: "*", allow: ["*"]}}]}}]}}"#,
        api_key(KEY, "")
    );
    let shop = Shop::under(Engine::Sqlite, TABLES, &policy_with("shop", &spec)).await;
    assert_eq!(visible(&shop, &["people", "pets", "toys"]).await, "people(id) pets(id owner) toys(id)");
}

async fn patterns_open_no_side_door(engine: Engine) {
    let (script, tables): (_, &[&str]) = match engine {
        Engine::Postgres | Engine::PostgresNewest => (
            "CREATE TABLE t (id int, copy int GENERATED ALWAYS AS (id) STORED); CREATE MATERIALIZED VIEW m AS SELECT 1;
             CREATE TABLE whole (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF whole DEFAULT;
             CREATE TABLE parent (id int); CREATE TABLE child () INHERITS (parent);
             CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
             CREATE FOREIGN TABLE f (id int) SERVER files OPTIONS (filename '/dev/null')",
            &["m", "part", "parent", "child", "f", "pg_class", "information_schema.tables"],
        ),
        Engine::MariaDb | Engine::MySql => {
            ("CREATE TABLE t (id int, copy int AS (id))", &["mysql.user", "information_schema.tables"])
        }
        Engine::Sqlite => (
            "CREATE TABLE t (id int, copy int AS (id)); CREATE VIRTUAL TABLE f USING fts5(body)",
            &["f", "f_content", "f_data", "sqlite_master", "sqlite_schema"],
        ),
    };
    let pattern = if engine.is_mysql() {
        r#"{name: "*", allow: ["*"]}, {name: "*s*l.*", allow: ["*"]}"#
    } else {
        r#"{name: "*.*", allow: ["*"]}"#
    };
    let shop =
        Shop::with(engine, &format!("{script}; CREATE VIEW v AS SELECT id FROM t"), &format!("[{pattern}]")).await;
    assert_eq!(visible(&shop, &[&["t", "v"], tables].concat()).await, "t(id)");
}
on_every_engine!(patterns_open_no_side_door);

async fn schema_changes_are_picked_up(engine: Engine) {
    let rules = r#"[{name: people, allow: [id]}, {name: toys, allow: ["*"], hide: [cost]}]"#;
    let shop = Shop::with(engine, TABLES, rules).await;
    assert_eq!(visible(&shop, &["people", "toys"]).await, "people(id) toys(id)");
    shop.db.run("ALTER TABLE people ADD COLUMN new int; ALTER TABLE toys ADD COLUMN new int").await;
    eventually("the new column shows", async || visible(&shop, &["people", "toys"]).await == "people(id) toys(id new)")
        .await;
    shop.db.run("ALTER TABLE toys RENAME COLUMN cost TO price").await;
    eventually("the table is withdrawn", async || {
        let found = visible(&shop, &["toys"]).await;
        assert!(!found.contains("price"), "{found}");
        found.is_empty()
    })
    .await;
}
on_every_engine!(schema_changes_are_picked_up);

async fn only_listed_functions_can_be_called(engine: Engine) {
    let function = |name: &str, body: &str, is_pure: bool| match engine.is_postgres() {
        true => format!(
            "CREATE FUNCTION {name}(n int) RETURNS int {} LANGUAGE sql AS 'SELECT {body}';",
            if is_pure { "IMMUTABLE" } else { "" }
        ),
        false => format!(
            "CREATE FUNCTION {name}(n int) RETURNS int DETERMINISTIC {} RETURN {body};",
            if is_pure { "NO SQL" } else { "READS SQL DATA" }
        ),
    };
    let peek = "(SELECT max(ssn) FROM people)";
    let functions = [
        ("twice", "n * 2", true),
        ("unlisted", "n", true),
        ("peek", peek, false),
        ("liar", peek, true),
        ("approved", peek, false),
    ];
    let script = TABLES.to_owned() + &functions.map(|(name, body, is_pure)| function(name, body, is_pure)).concat();
    let listed = json!([{"name": "twice"}, {"name": "peek"}, {"name": "liar"}, {"name": "approved", "trusted": true}]);
    let role = format!(
        "{{name: r, query: true, subjects: [{}], functions: {listed}, tables: [{{name: people, tokenize: [{{column: ssn}}]}}]}}",
        api_key(KEY, "")
    );
    let shop = Shop::under(engine, &script, &policy_with("shop", &format!("roles: [{role}]"))).await;
    assert_eq!(shop.rows("SELECT twice(4), approved(0)").await, "8|22");
    for name in ["unlisted", "peek", "liar", "absent"] {
        shop.refuses(&format!("SELECT {name}(1)"), &format!("No function {name:?} is available")).await;
    }
    shop.refuses("SELECT twice(ssn) FROM people", "tokenized").await;
}
on_engines!(only_listed_functions_can_be_called: postgres = Postgres, postgres_newest = PostgresNewest, mariadb = MariaDb, mysql = MySql);
