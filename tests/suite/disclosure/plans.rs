//! Closing the error channel must not cost the indexes. The engine's own plan for the governed SQL is the witness.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowveil_crds::manifest::Manifests;
use rowveil_sql::{Bindings, Catalog, Tokens};

use super::agreement::schema;
use crate::harness::{Database, Engine, on_every_engine, policy};

struct NoTokens;

impl Tokens for NoTokens {
    fn decode(&self, _class: &str, _token: &str) -> Option<String> {
        None
    }

    fn salt(&self) -> &str {
        "salt"
    }
}

async fn fenced_tables_are_still_read_by_index(engine: Engine) {
    let rows = |row: fn(usize) -> String| (0..5000).map(row).collect::<Vec<_>>().join(", ");
    let analyze = if engine.is_mysql() { "ANALYZE TABLE customers, orders" } else { "ANALYZE" };
    let script = format!(
        "CREATE TABLE customers (id integer PRIMARY KEY, tenant_id int, age int);
         CREATE TABLE orders (id integer PRIMARY KEY, tenant_id int, customer_id int, total int, placed date);
         CREATE INDEX by_customer ON orders (customer_id); CREATE INDEX by_date ON orders (placed);
         INSERT INTO customers VALUES {}; INSERT INTO orders VALUES {};
         CREATE VIEW big AS SELECT id, total FROM orders WHERE total > 5; {analyze}",
        rows(|id| format!("({id}, 1, 30)")),
        rows(|id| format!("({id}, 1, {id}, 9, '{}-01-01')", 1000 + id / 5)),
    );
    let db = Database::with(engine, &script).await;
    let rules = r#"[{name: "*", rows: "tenant_id = :tenant", allow: ["*"]}, {name: big, allow: ["*"]}]"#;
    let (compiled, _) = Manifests::read([("all.yaml", db.tool("shop") + &policy("shop", rules))]).compile();
    let policy = &compiled.contract.policies["shop"];
    let catalog = Catalog::new(Arc::new(schema(&db).await), policy, &policy.spec.roles[0]);
    let attributes = BTreeMap::from([("tenant".to_owned(), vec!["1".to_owned()])]);
    let bindings = Bindings {
        attributes: &attributes,
        tokens: &NoTokens,
        arguments: &BTreeMap::new(),
        limit: 1001,
        offset: 0,
        max_row_bytes: 1 << 20,
    };
    let last_week = match engine {
        Engine::Sqlite => "date('now', '-7 days')",
        _ => "current_date - interval '7' day",
    };
    for sql in [
        "SELECT total FROM orders WHERE id = 2 AND abs(total) > 1".to_owned(),
        "SELECT total FROM orders WHERE abs(total) > 1 AND customer_id IN (2, 3)".to_owned(),
        "SELECT total FROM big WHERE id BETWEEN 2 AND 4 AND abs(total) > 1".to_owned(),
        format!("SELECT count(total) FROM orders WHERE placed BETWEEN {last_week} AND current_date"),
        "SELECT age FROM orders o JOIN customers c ON c.id = o.customer_id WHERE o.id = 2 AND abs(age) > 1".to_owned(),
        "SELECT total FROM customers c LEFT JOIN orders o ON c.id = o.customer_id AND abs(total) > 1 WHERE c.id = 2"
            .to_owned(),
    ] {
        let governed = catalog.govern(&sql).unwrap().bind(&bindings).unwrap().sql();
        assert!(
            governed.contains("OFFSET 0) AS t") || governed.contains("18446744073709551615"),
            "not fenced: {governed}"
        );
        let explain = if engine == Engine::Sqlite { "EXPLAIN QUERY PLAN" } else { "EXPLAIN" };
        let plan = db.rows(&format!("{explain} {governed}")).await;
        let lines: Vec<_> =
            plan.iter().map(|row| row.iter().flatten().cloned().collect::<Vec<_>>().join(" ")).collect();
        let reads_all = |line: &&String| {
            let is_stored = !line.contains("<derived") && !line.contains("<subquery") && !line.contains("<union");
            line.contains("Seq Scan")
                || is_stored && line.contains(" ALL ") && !line.contains("Range checked")
                || line.contains("SCAN orders")
                || line.contains("SCAN t0 ")
        };
        assert_eq!(lines.iter().find(reads_all), None, "{sql}\n{}", lines.join("\n"));
    }
}
on_every_engine!(fenced_tables_are_still_read_by_index);
