//! Ways in which a write could reach, or tell of, a row outside the caller's filter.

use serde_json::{Value, json};

use crate::harness::{Database, Engine, KEY, Reply, Server, api_key, on_engines, on_every_engine, policy_with};

const TABLES: &str = "
    CREATE TABLE c (id int PRIMARY KEY, tenant int, code int UNIQUE, day date, amount decimal(8, 2), email varchar(40), alt varchar(5));
    INSERT INTO c VALUES (1, 1, 1, '2020-01-01', 1, 'alice@example.com', NULL), (9, 2, 9, NULL, 1, NULL, NULL);
    CREATE TABLE o (id int PRIMARY KEY, tenant int, c int, FOREIGN KEY (c) REFERENCES c (id));
    INSERT INTO o VALUES (7, 2, 9);
    CREATE TABLE tree (id int PRIMARY KEY, tenant int, up int, FOREIGN KEY (up) REFERENCES tree (id));";
const RULES: &str = r#"[{name: "*", rows: "tenant = :tenant", allow: ["*"]}, {name: unlisted, hide: ["*"], mayBeAbsent: true},
    {name: c, rows: "tenant = :tenant AND amount < 100", allow: ["*"], tokenize: [{column: email}, {column: alt, class: email}]}]"#;

/// Serves `sql` as the one operation, with the parameters `i` and `k` (integers) and `s` (text).
async fn call(db: &Database, sql: &str, arguments: &[Value]) -> Vec<Reply> {
    let parameters = [("i", "integer"), ("k", "integer"), ("s", "string")]
        .map(|(name, kind)| json!({"name": name, "type": kind, "optional": true}));
    let spec = json!({"operations": [{"name": "write", "writes": true, "sql": sql, "parameters": parameters}]});
    let role =
        format!("{{name: r, operations: [write], subjects: [{}], tables: {RULES}}}", api_key(KEY, r#"tenant: "1""#));
    let policy = policy_with("shop", &format!("roles: [{role}]"));
    let server = Server::start(&(db.tool_with("shop", &spec.to_string()) + &policy)).await;
    let mut replies = Vec::new();
    for arguments in arguments {
        replies.push(server.client(KEY).call("write", arguments.clone()).await);
    }
    replies
}

async fn a_new_value_is_never_computed_for_a_hidden_row(engine: Engine) {
    let db = Database::with(engine, TABLES).await;
    let arguments = [7, 8].map(|id| json!({"i": id, "k": i32::MAX}));
    for reply in call(&db, "UPDATE o SET c = c + :k WHERE id = :i", &arguments).await {
        assert_eq!(reply.only()["rows_affected"], 0, "{}", reply.text);
    }
}
on_every_engine!(a_new_value_is_never_computed_for_a_hidden_row);

async fn no_write_changes_a_hidden_row_or_leaves_one_hidden(engine: Engine) {
    let own = match engine {
        Engine::Postgres | Engine::PostgresNewest => [
            "INSERT INTO c (id, tenant, code, amount) VALUES (1, 1, 5, 1) ON CONFLICT (id) DO UPDATE SET code = excluded.code",
            "UPDATE c SET alt = email WHERE id = 1",
        ],
        Engine::MariaDb | Engine::MySql => [
            "INSERT INTO k (tenant, code) VALUES (1, 'THEIRS') ON DUPLICATE KEY UPDATE code = 'x'",
            "UPDATE c SET amount = 99.999 WHERE id = 1",
        ],
        Engine::Sqlite => ["INSERT INTO k (tenant, code) VALUES (1, 'THEIRS')", "UPDATE k SET code = 'THEIRS'"],
    };
    let replaces = if engine == Engine::Sqlite { "ON CONFLICT REPLACE" } else { "" };
    let script = format!(
        "{TABLES} CREATE TABLE k (tenant int, code varchar(9) UNIQUE {replaces}); INSERT INTO k VALUES (1, 'MINE'), (2, 'THEIRS');
         CREATE TABLE unlisted (code int, FOREIGN KEY (code) REFERENCES c (code) ON DELETE CASCADE ON UPDATE CASCADE);
         INSERT INTO unlisted VALUES (1)"
    );
    let db = Database::with(engine, &script).await;
    let contents = async || {
        [db.rows("SELECT * FROM c").await, db.rows("SELECT * FROM k").await, db.rows("SELECT * FROM unlisted").await]
    };
    let before = contents().await;
    for sql in own.into_iter().chain(["DELETE FROM c WHERE id = 1"]) {
        let reply = call(&db, sql, &[json!({})]).await.remove(0);
        assert!(reply.is_error, "{sql}: {}", reply.text);
        assert_eq!(contents().await, before, "{sql}");
    }
}
on_every_engine!(no_write_changes_a_hidden_row_or_leaves_one_hidden);

async fn common_writes_are_not_refused(engine: Engine) {
    let db = Database::with(engine, TABLES).await;
    for (sql, arguments) in [
        ("UPDATE c SET day = COALESCE(:s, day) WHERE id = :i", json!({"i": 1, "s": "2027-01-02"})),
        ("UPDATE c SET day = COALESCE(:s, day), amount = amount + :k WHERE id = :i", json!({"i": 1, "k": 5})),
        ("INSERT INTO tree (id, tenant, up) VALUES (:i, 1, :i)", json!({"i": 4})),
    ] {
        let reply = call(&db, sql, &[arguments]).await.remove(0);
        assert_eq!(reply.only()["rows_affected"], 1, "{sql}: {}", reply.text);
    }
    assert_eq!(db.value("SELECT day FROM c WHERE id = 1 AND amount = 6").await, "2027-01-02");
}
on_engines!(common_writes_are_not_refused: postgres = Postgres, mariadb = MariaDb, sqlite = Sqlite);
