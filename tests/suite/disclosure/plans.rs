//! Closing the error channel must not cost the indexes. The engine's own plan for the governed SQL is the witness.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowveil_crds::manifest::Manifests;
use rowveil_sql::{Bindings, Catalog, Tokens};

use super::agreement::schema;
use crate::harness::{Database, Engine, on_engines, on_every_engine, policy};

struct NoTokens;

impl Tokens for NoTokens {
    fn decode(&self, _class: &str, _token: &str) -> Option<String> {
        None
    }

    fn salt(&self) -> &str {
        "salt"
    }
}

/// Gives the SQL that runs for a query of tenant 1.
async fn governor(db: &Database, rules: &str) -> impl Fn(&str) -> String {
    let (compiled, _) = Manifests::read([("all.yaml", db.tool("shop") + &policy("shop", rules))]).compile();
    let policy = &compiled.contract.policies["shop"];
    let catalog = Catalog::new(Arc::new(schema(db).await), policy, &policy.spec.roles[0]);
    move |sql| {
        let bindings = Bindings {
            attributes: &BTreeMap::from([("tenant".to_owned(), vec!["1".to_owned()])]),
            tokens: &NoTokens,
            arguments: &BTreeMap::new(),
            limit: 1001,
            offset: 0,
            max_row_bytes: 1 << 20,
        };
        catalog.govern(sql).unwrap().bind(&bindings).unwrap().sql()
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
    let govern = governor(&db, rules).await;
    let last_week = match engine {
        Engine::Sqlite => "date('now', '-7 days')",
        Engine::Postgres | Engine::PostgresNewest => "current_date - abs(7)",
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
        let governed = govern(&sql);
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

async fn only_what_cannot_fail_on_any_row_goes_unfenced(engine: Engine) {
    let script = "CREATE TABLE t (tenant_id int, i int8, n numeric(1000), m numeric(30, 20), free numeric, f float8, s text, d date, z timestamptz);
        INSERT INTO t VALUES
            (2, 9223372036854775807, repeat('9', 1000)::numeric, 9999999999.99999999999999999999, 1e131071, 1e308, 'é', '5874897-12-31', '294276-12-31 23:59:59Z'),
            (2, -9223372036854775807, -repeat('9', 1000)::numeric, 1e-20, 9e131071, 1.7e308, '', '4714-11-24 BC', '4714-11-24 00:00:00Z BC'),
            (2, 9223372036854775807, 'NaN', 'NaN', 'NaN', 'NaN', NULL, 'infinity', '-infinity');
        SET TIME ZONE 'America/Adak'";
    let db = Database::with(engine, script).await;
    let govern = governor(&db, r#"[{name: t, rows: "tenant_id = :tenant", allow: ["*"]}]"#).await;
    let fields = ["year", "isoyear", "quarter", "month", "week", "day", "dow", "isodow", "doy"];
    let extracts = fields.map(|field| format!("extract({field} FROM d) < extract({field} FROM z)")).join(" OR ");
    let power = format!("n{} > 0", " * n".repeat(140));
    for (is_safe, condition) in [
        (true, "n * (1 - m) * n + i * 1.5 > 0"),
        (true, "m > (SELECT avg(n * n) FROM t) OR i IN (SELECT i FROM t GROUP BY i HAVING sum(i) > max(m))"),
        (true, "substring(s, 999999999, 999999999) = 'a' OR substring(s FROM 0 FOR 2) = substr(s, 2)"),
        (
            true,
            "d < date '0001-01-01' - interval '999' year OR z > now() - interval '30 days' OR d = current_date + 99999",
        ),
        (true, "z > '9999-12-31'::timestamp + '999 years'::interval"),
        (true, &extracts),
        (false, "i + 1 > 0"),
        (false, "i * i * 1.5 > 0"),
        (false, "free * 10.0 > 0"),
        (false, "f * 10.0 > 0"),
        (false, "n * 1e131000 > 0"),
        (false, "coalesce(free, n) * n > 0"),
        (false, "1.5 / (n - n) > 0"),
        (false, &power),
        (false, "f > (SELECT sum(f) FROM t)"),
        (false, "substring(s, 1, -1) = 'a'"),
        (false, "substring(s FROM '(') = 'a'"),
        (false, "d + 1 > d"),
        (false, "z + interval '1 day' > z"),
        (false, "z > now() - interval '9999 years'"),
        (false, "z > now() - interval '99 millennium'"),
        (false, "d > date '4714-11-24 BC' - 1"),
        (false, "d > date '5874897-12-31' + 1"),
        (false, "extract(hour FROM d) = 1"),
    ] {
        // With no filter, the engine tries it on the extreme rows.
        let sql = format!("SELECT {condition} AS c FROM t");
        assert_eq!(db.try_rows(&sql).await.is_ok(), is_safe, "{sql}");
        let governed = govern(&format!("SELECT 1 FROM t WHERE {condition}"));
        assert_eq!(!governed.contains("OFFSET 0) AS t"), is_safe, "{governed}");
    }
}
on_engines!(only_what_cannot_fail_on_any_row_goes_unfenced: postgres = Postgres, postgres_newest = PostgresNewest);
