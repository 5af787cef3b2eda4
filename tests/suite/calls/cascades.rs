//! What foreign keys do after a write is held to the caller's filters, as the write is.

use serde_json::json;

use super::{on_each_kind, serve};
use crate::harness::{Database, Engine, on_engines};

const RULES: &str = r#"{name: "*", rows: "t = :tenant", allow: ["*"]}"#;

/// `CREATE TABLE` for a table with a tenant, a key, and a foreign key to `parent` with these `actions`.
fn child(name: &str, parent: &str, actions: &str) -> String {
    format!(
        "CREATE TABLE {name} (t int, id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES {parent} (id) {actions});"
    )
}

const ROOT: &str = "CREATE TABLE a (t int, id int PRIMARY KEY); INSERT INTO a VALUES (1, 1), (1, 2);";

/// Calls `sql` as tenant 1 with each id, and gives the classes. A refused call must change none of `tables`.
async fn outcomes(db: &Database, rules: &str, sql: &str, ids: &[u32], tables: &[&str]) -> Vec<String> {
    let operation =
        json!({"name": "write", "writes": true, "sql": sql, "parameters": [{"name": "id", "type": "integer"}]});
    let spec = json!({"operations": [operation]}).to_string();
    let (_server, client) = serve(db, &spec, &format!("operations: [write], tables: [{RULES}, {rules}]")).await;
    let contents = async || {
        futures::future::join_all(tables.iter().map(async |table| db.rows(&format!("SELECT * FROM {table}")).await))
            .await
    };
    let mut classes = Vec::new();
    for id in ids {
        let (before, reply) = (contents().await, client.call("write", json!({"id": id})).await);
        assert_eq!(contents().await == before, reply.is_error, "{sql}: {}", reply.text);
        classes.push(if reply.is_error { reply.class() } else { "ok" }.to_owned());
    }
    classes
}

async fn a_delete_stops_at_another_tenants_row_at_any_depth(engine: Engine) {
    // Each table holds a chain from each row of `a`. Only the end of the first is another tenant's.
    let names = ["a", "b", "c", "d", "e", "f", "g"];
    let mut script = ROOT.to_owned();
    for pair in names.windows(2) {
        let tenant = if pair[1] == "g" { 2 } else { 1 };
        script += &child(pair[1], pair[0], "ON DELETE CASCADE");
        script += &format!("INSERT INTO {} VALUES ({tenant}, 1, 1), (1, 2, 2);", pair[1]);
    }
    script += &child("tree", "tree", "ON DELETE CASCADE");
    for id in (1..=9).chain(11..=19) {
        let up = if id % 10 == 1 { "NULL".to_owned() } else { (id - 1).to_string() };
        script += &format!("INSERT INTO tree VALUES ({}, {id}, {up});", 1 + u8::from(id == 9));
    }
    let db = Database::with(engine, &script).await;
    assert_eq!(outcomes(&db, "", "DELETE FROM a WHERE id = :id", &[1, 2], &names).await, ["conflict", "ok"]);
    assert_eq!(outcomes(&db, "", "DELETE FROM tree WHERE id = :id", &[1, 11], &["tree"]).await, ["conflict", "ok"]);
    assert_eq!(db.value("SELECT count(*) FROM tree").await, "9");
}
on_each_kind!(a_delete_stops_at_another_tenants_row_at_any_depth);

async fn a_cycle_of_keys_is_followed_or_refused(engine: Engine) {
    let mut script = format!(
        "CREATE TABLE a (t int, id int PRIMARY KEY, up int); {}
         ALTER TABLE a ADD FOREIGN KEY (up) REFERENCES b (id) ON DELETE CASCADE;",
        child("b", "a", "ON DELETE CASCADE")
    );
    for id in 1..=6 {
        let (tenant, up) = (1 + u8::from(id == 6), if id == 1 { "NULL".to_owned() } else { (id - 1).to_string() });
        script += &format!("INSERT INTO a VALUES (1, {id}, {up}); INSERT INTO b VALUES ({tenant}, {id}, {id});");
    }
    let db =
        Database::with(engine, &(script + "INSERT INTO a VALUES (1, 9, NULL); INSERT INTO b VALUES (1, 9, 9)")).await;
    let classes = outcomes(&db, "", "DELETE FROM a WHERE id = :id", &[1, 5, 9], &["a", "b"]).await;
    assert_eq!(classes, ["conflict", "conflict", "ok"]);
}
on_engines!(a_cycle_of_keys_is_followed_or_refused: postgres = Postgres, mysql = MySql);

async fn a_changed_key_is_followed_into_every_table(engine: Engine) {
    let script = format!(
        "{ROOT} CREATE TABLE b (t int, id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES a (id) ON UPDATE CASCADE);
         {} INSERT INTO b VALUES (1, 1), (1, 2); INSERT INTO c VALUES (2, 1, 1), (1, 2, 2)",
        child("c", "b", "ON UPDATE CASCADE")
    );
    let db = Database::with(engine, &script).await;
    let (sql, tables) = ("UPDATE a SET id = id + 100 WHERE id = :id", ["a", "b", "c"]);
    assert_eq!(
        outcomes(&db, r#"{name: c, rows: "up < 100", allow: [id]}"#, sql, &[2], &tables).await,
        ["not_permitted"]
    );
    assert_eq!(outcomes(&db, "", sql, &[1, 2], &tables).await, ["conflict", "ok"]);
    let through = "{name: c, through: {column: up, table: b}, allow: [id]}";
    assert_eq!(outcomes(&db, through, sql, &[1], &tables).await, ["ok"]);
}
on_each_kind!(a_changed_key_is_followed_into_every_table);

async fn a_detached_row_must_stay_visible_and_keeps_its_children(engine: Engine) {
    let script = format!(
        "{ROOT} {} {} {} INSERT INTO b VALUES (1, 1, 1), (1, 2, 2); INSERT INTO c VALUES (2, 1, 1)",
        child("b", "a", "ON DELETE SET NULL"),
        child("c", "b", "ON DELETE CASCADE"),
        child("unseen", "a", "ON DELETE RESTRICT ON UPDATE CASCADE"),
    );
    let db = Database::with(engine, &script).await;
    let (sql, unseen) = ("DELETE FROM a WHERE id = :id", r#"{name: unseen, hide: ["*"]}"#);
    let through = format!("{unseen}, {{name: b, through: {{column: up, table: a}}, allow: [id]}}");
    assert_eq!(outcomes(&db, &through, sql, &[2], &["a", "b"]).await, ["not_permitted"]);
    assert_eq!(outcomes(&db, unseen, sql, &[1, 2], &["a", "b"]).await, ["ok", "ok"]);
    assert_eq!(db.value("SELECT count(*) FROM c").await, "1");
}
on_each_kind!(a_detached_row_must_stay_visible_and_keeps_its_children);

async fn partitions_and_partly_emptied_keys(engine: Engine) {
    let script = format!(
        "CREATE TABLE a (t int, id int PRIMARY KEY, UNIQUE (id, t)) PARTITION BY RANGE (id);
         CREATE TABLE a1 PARTITION OF a DEFAULT; INSERT INTO a VALUES (1, 1), (1, 2), (1, 3), (1, 4);
         CREATE TABLE b (t int, up int) PARTITION BY LIST (t); CREATE TABLE b2 PARTITION OF b DEFAULT;
         ALTER TABLE b2 ADD FOREIGN KEY (up) REFERENCES a ON DELETE CASCADE; INSERT INTO b VALUES (2, 1), (1, 3);
         {} INSERT INTO c VALUES (2, 1, 2);
         CREATE TABLE d (t int, up int, FOREIGN KEY (up, t) REFERENCES a (id, t) ON DELETE SET NULL (up));
         INSERT INTO d VALUES (1, 3), (1, 4)",
        child("c", "a1", "ON DELETE CASCADE")
    );
    let db = Database::with(engine, &script).await;
    let rules = ["a", "a1", "b"].map(|name| RULES.replacen("\"*\"", name, 1)).join(", ");
    for (table, free) in [("a", 3), ("a1", 4)] {
        let sql = format!("DELETE FROM {table} WHERE id = :id");
        assert_eq!(outcomes(&db, &rules, &sql, &[1, 2, free], &["a", "b", "c"]).await, ["conflict", "conflict", "ok"]);
    }
}
on_engines!(partitions_and_partly_emptied_keys: postgres = Postgres, postgres_newest = PostgresNewest);
