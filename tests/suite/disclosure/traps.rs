//! Known ways round a policy, each of which has worked on a real engine.

use serde_json::Value;

use super::shop::Shop;
use crate::harness::{Engine, api_key, on_engines, on_every_engine, policy, policy_with};

/// Raises an error exactly when `total` is 6, which it is only in the other tenant's order.
fn fails_on_six(engine: Engine) -> &'static str {
    match engine {
        Engine::Postgres | Engine::PostgresNewest => "1 / (total - 6) = 5",
        Engine::MariaDb | Engine::MySql => "9223372036854775807 + (total = 6) = 5",
        Engine::Sqlite => "abs(-9223372036854775807 - (total = 6)) = 5",
    }
}

async fn no_error_comes_from_a_row_that_a_filter_hides(engine: Engine) {
    let shop = Shop::open(engine).await;
    let test = fails_on_six(engine);
    assert!(shop.db.try_rows(&format!("SELECT * FROM orders WHERE {test}")).await.is_err());
    for sql in [
        format!("SELECT count(*) FROM orders WHERE id = 2 AND {test}"),
        format!("SELECT count(*) FROM (SELECT id, {test} AS x FROM orders) o WHERE id = 2 AND x"),
        format!("SELECT count(o.id) FROM customers c LEFT JOIN orders o ON o.id = 2 AND {test}"),
        format!("SELECT count(*) FROM customers WHERE EXISTS (SELECT 1 FROM orders WHERE id = 2 AND {test})"),
        format!(
            "SELECT count(*) FROM (SELECT total FROM orders GROUP BY total HAVING NOT (count(*) > 5 OR NOT {test})) t"
        ),
        format!("WITH customers AS (SELECT 2 AS id) SELECT count(*) FROM orders WHERE customer_id = 2 OR {test}"),
        format!(
            "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT id FROM r, orders WHERE n = 1 AND id = 2 AND NOT {test}) SELECT max(n) - 1 FROM r"
        ),
    ] {
        assert_eq!(shop.rows(&sql).await, "0", "{sql}");
    }
}
on_every_engine!(no_error_comes_from_a_row_that_a_filter_hides);

async fn no_error_comes_from_a_row_that_a_view_hides(engine: Engine) {
    let script = "CREATE TABLE t (id int PRIMARY KEY, total int); CREATE TABLE open (id int);
        INSERT INTO t VALUES (1, 5), (2, 6); INSERT INTO open VALUES (1);
        CREATE VIEW v AS SELECT * FROM t WHERE (SELECT count(*) FROM open WHERE open.id = t.id) > 0";
    let shop = Shop::with(engine, script, r#"[{name: v, allow: ["*"]}]"#).await;
    assert_eq!(shop.rows(&format!("SELECT count(*) FROM v WHERE id = 2 AND {}", fails_on_six(engine))).await, "0");
}
on_every_engine!(no_error_comes_from_a_row_that_a_view_hides);

/// Each fails whatever the row holds, and so would tell whether order 2 is there.
async fn no_error_tells_that_a_hidden_row_exists(engine: Engine) {
    let script = "CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE TABLE tenants (id int);
        CREATE TABLE orders (id int PRIMARY KEY, tenant_id int, total positive, a text COLLATE \"C\", b text COLLATE \"POSIX\", j json[]);
        INSERT INTO tenants VALUES (1), (3); INSERT INTO orders VALUES (2, 2, 6, 'a', 'b', ARRAY['1'::json])";
    let filter = "(SELECT count(*) FROM tenants t WHERE t.id = tenant_id) > 0";
    let shop = Shop::with(
        engine,
        script,
        &format!(r#"[{{name: orders, rows: "{filter}", allow: ["*"]}}, {{name: tenants, allow: [id]}}]"#),
    )
    .await;
    for test in [
        "total > positive '0'",
        "a < b",
        "j = j",
        "total > 1 / (extract(day FROM now()) * 0)",
        "(SELECT count(outside.id) FROM tenants WHERE id < total) > 0",
        "EXISTS (SELECT 1 FROM tenants HAVING count(*) / (total - 6) > 0)",
        "total IN (SELECT count(*) FROM tenants t GROUP BY t.id ORDER BY count(*) / (total - 6) LIMIT 1)",
    ] {
        let mut replies = Vec::new();
        for id in [2, 4] {
            let sql = format!(
                "SELECT EXISTS (SELECT 1 FROM orders WHERE id = {id} AND {test}) FROM tenants outside GROUP BY ()"
            );
            let reply = shop.client.query(&sql).await;
            replies.push(if reply.is_error { reply.message().to_owned() } else { reply.data().to_owned() });
        }
        assert_eq!(replies[0], replies[1], "{test}");
    }
}
on_engines!(no_error_tells_that_a_hidden_row_exists: postgres = Postgres, postgres_newest = PostgresNewest);

/// MySQL reads a key's row while it plans, and one plan evaluates what another never reaches.
async fn no_plan_tells_that_a_hidden_row_exists(engine: Engine) {
    let shop = Shop::open(engine).await;
    for key in ["id = #", "customer_id = #", "# = id", "id BETWEEN # AND #", "id IN (#, #)", "(id, 1) = (#, 1)"] {
        for failure in ["total = (SELECT 1 UNION SELECT 2)", "total + c = exp(1000)"] {
            let mut replies = Vec::new();
            for id in ["2", "22"] {
                let sql =
                    format!("SELECT id FROM orders, (SELECT 0 AS c) d WHERE {} AND {failure}", key.replace('#', id));
                replies.push(shop.client.query(&sql).await.is_error);
            }
            assert_eq!(replies[0], replies[1], "{key} AND {failure}");
        }
    }
}
on_every_engine!(no_plan_tells_that_a_hidden_row_exists);

/// The planner tries a pattern on the values in its statistics, and a last backslash fails only on one that gets so far.
async fn no_error_comes_from_the_planners_statistics(engine: Engine) {
    let script = "CREATE TABLE t (tenant_id int, word text);
        INSERT INTO t SELECT 2, 'secret' FROM generate_series(1, 200); INSERT INTO t VALUES (1, 'open'); ANALYZE";
    let shop = Shop::with(engine, script, r#"[{name: t, rows: "tenant_id = :tenant", allow: [word]}]"#).await;
    assert!(
        shop.db
            .try_rows(
                r"EXPLAIN SELECT * FROM (SELECT word FROM t WHERE tenant_id = 1 OFFSET 0) t WHERE word LIKE '%ec\'"
            )
            .await
            .is_err()
    );
    for test in [r"LIKE '%ec\'", r"~~ '%ec\'", r"ILIKE '%ec' || chr(92)", r"LIKE ANY (ARRAY['%ec\'])"] {
        assert_eq!(shop.rows(&format!("SELECT count(*) FROM t WHERE word {test}")).await, "0", "{test}");
    }
}
on_engines!(no_error_comes_from_the_planners_statistics: postgres = Postgres, postgres_newest = PostgresNewest);

async fn hidden_and_absent_are_alike(engine: Engine) {
    let shop = Shop::open(engine).await;
    let forms = [
        "SELECT # FROM customers",
        "SELECT hex(#) AS x FROM customers",
        "SELECT \"#\" FROM customers",
        "SELECT 1 FROM customers a JOIN customers b USING (#)",
    ];
    let columns = forms.map(|form| (form, "ssn", "ssx"));
    for (form, hidden, absent) in columns.into_iter().chain([("SELECT * FROM #", "secrets", "secretx")]) {
        let mut replies = Vec::new();
        for name in [hidden, absent] {
            let mut result = shop.client.query(&form.replace('#', name)).await.only().clone();
            for path in ["/time_ms", "/error/operation_id", "/error/trace_id"] {
                result.pointer_mut(path).map(Value::take);
            }
            replies.push(result.to_string().replace(name, "#"));
        }
        assert_eq!(replies[0], replies[1], "{form}");
    }
    assert!(!shop.client.query("SELECT * FROM customers NATURAL JOIN customers b").await.text.contains("ssn"));
}
on_every_engine!(hidden_and_absent_are_alike);

async fn the_primary_key_still_settles_a_group(engine: Engine) {
    let shop = Shop::open(engine).await;
    let sql = "SELECT c.id, c.zip, count(o.id), c.notes IS NULL AND c.email IS NULL FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY c.id ORDER BY 1";
    assert_eq!(shop.rows(sql).await.replace('f', "0"), "1|941|1|0;3|941|1|0");
}
on_every_engine!(the_primary_key_still_settles_a_group);

/// PostgreSQL reads `(x).f` as `f(x)` when `x` has no such field, and an alias does not rename a table's fields.
async fn a_field_is_never_a_call(engine: Engine) {
    let shop =
        Shop::with(engine, "CREATE TABLE t (id int); INSERT INTO t VALUES (1)", "[{name: t, allow: [id]}]").await;
    shop.refuses("SELECT (coalesce(t)).pg_typeof FROM t AS t (pg_typeof)", "No field").await;
}
on_engines!(a_field_is_never_a_call: postgres = Postgres, postgres_newest = PostgresNewest);

async fn what_would_be_answered_in_part_is_refused(engine: Engine) {
    let script = "CREATE TYPE pair AS (a int, b int); CREATE TABLE t (id int, p pair)";
    let shop = Shop::with(engine, script, "[{name: t, allow: [id, p]}]").await;
    shop.refuses("SELECT u.* FROM t, unnest(ARRAY[p]) u", "unnest").await;
    shop.refuses("SELECT * FROM unnest(ARRAY[(1, 2)::pair])", "unnest").await;
    shop.refuses("SELECT to_json(x) FROM (SELECT id, id FROM t) x", "one name").await;
}
on_engines!(what_would_be_answered_in_part_is_refused: postgres = Postgres);

/// Beside a `regtype`, PostgreSQL would read text as the name of a type, and each table has one.
async fn a_types_name_is_only_text(engine: Engine) {
    let shop = Shop::open(engine).await;
    for form in ["SELECT coalesce(pg_typeof(1), '#')", "SELECT coalesce(t, '#') FROM pg_typeof(1) t"] {
        for name in ["secrets", "secretx"] {
            assert_eq!(shop.rows(&form.replace('#', name)).await, "integer", "{form}");
        }
    }
}
on_engines!(a_types_name_is_only_text: postgres = Postgres, postgres_newest = PostgresNewest);

async fn only_one_plain_read_is_taken(engine: Engine) {
    let shop = Shop::open(engine).await;
    let own: &[&str] = match engine {
        Engine::Postgres | Engine::PostgresNewest => &[
            "SELECT pg_sleep(9)",
            "SELECT (9).pg_sleep",
            "SELECT (id).pg_sleep FROM orders",
            "SELECT o.row_to_json FROM orders o",
            "SELECT * FROM pg_ls_dir('.')",
            "SELECT * FROM orders, LATERAL pg_read_file('PG_VERSION')",
            "SELECT pg_advisory_lock(1), set_config('role', 'x', false)",
            "SELECT current_setting('data_directory')",
            "SELECT query_to_xml('SELECT * FROM secrets', true, true, '')",
            "SELECT 'secrets'::regclass",
            "SELECT NULL::secrets",
            "SELECT c FROM customers c",
            "SELECT ctid FROM orders",
            "SELECT * FROM pg_catalog.pg_stats",
            "SELECT * FROM orders TABLESAMPLE SYSTEM (1)",
            "SELECT U&\"ss\\006E\" FROM customers",
            "SELECT 1 FROM customers JOIN generate_series(7000, 7009) g ON member = g",
            "TABLE secrets",
        ],
        Engine::MariaDb | Engine::MySql => &[
            "SELECT sleep(9)",
            "SELECT benchmark(1000000000, 1)",
            "SELECT get_lock('x', 9)",
            "SELECT load_file('/etc/hostname')",
            "SELECT @@datadir",
            "SELECT @x := 1",
            "SELECT 1 /*! , ssn */ FROM customers",
            "SELECT 1 /*M! , ssn */ FROM customers",
            "SELECT id FROM orders INTO OUTFILE 'x'",
            "SELECT id FROM orders LOCK IN SHARE MODE",
            "SELECT * FROM information_schema.columns",
            "SELECT 'a' || 'b'",
        ],
        Engine::Sqlite => &[
            "SELECT load_extension('x')",
            "SELECT * FROM pragma_table_info('customers')",
            "SELECT * FROM sqlite_master",
            "SELECT * FROM dbstat",
            "SELECT 1 WHERE 1 IN secrets",
            "SELECT rowveil_hash('x')",
            "PRAGMA writable_schema = 1",
            "ATTACH 'x' AS x",
        ],
    };
    let everywhere = [
        "COMMIT; DROP TABLE orders",
        "SELECT 1; DELETE FROM orders",
        "SELECT 1 END; DROP TABLE orders",
        "SELECT 1 END DROP TABLE orders",
        "DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "WITH x AS (SELECT 1) DELETE FROM orders",
        "SELECT * INTO copy FROM orders",
        "SELECT * FROM (SELECT * FROM orders FOR UPDATE) o",
        "EXPLAIN SELECT * FROM orders",
    ];
    for sql in everywhere.iter().chain(own) {
        shop.refuses(sql, "").await;
    }
    assert_eq!(shop.db.value("SELECT count(*) FROM orders").await, "3");
}
on_every_engine!(only_one_plain_read_is_taken);

async fn text_stays_text(engine: Engine) {
    let shop = Shop::open(engine).await;
    let literal = if engine.is_mysql() { r"'a\\'', 42 AS extra -- '" } else { r"'a\'', 42 AS extra -- '" };
    let reply = shop.client.query(&format!("SELECT {literal} AS one /*+ SET_VAR(sql_mode = '') */")).await;
    assert_eq!(reply.data(), "one\na\\\\', 42 AS extra -- ");
}
on_every_engine!(text_stays_text);

/// MySQL would read `'42f3a9c0'` as 42 and `'acme'` as 0.
async fn a_value_of_another_type_matches_nothing(engine: Engine) {
    let tenants = ["42", "42f3a9c0", "acme", "42.0", " 42", "042", ""];
    let subjects: Vec<_> = tenants
        .iter()
        .enumerate()
        .map(|(at, tenant)| api_key(&format!("k{at}"), &format!("tenant: {tenant:?}")))
        .collect();
    let tables = r#"[{name: t, rows: "tenant_id = :tenant", allow: [tenant_id], tokenize: [{column: mail, lookup: true}]},
                     {name: u, rows: "tenant_id + 0 IN (:tenant) OR tenant_id = :other OR tenant_id = 1 * :tenant + 1000", allow: [tenant_id]}]"#;
    let policy = policy_with(
        "shop",
        &format!("roles: [{{name: r, query: true, subjects: [{}], tables: {tables}}}]", subjects.join(", ")),
    );
    let script = "CREATE TABLE t (tenant_id int, mail varchar(9)); INSERT INTO t VALUES (42, 'a@x'), (0, 'b@x'); CREATE TABLE u AS SELECT * FROM t";
    let shop = Shop::under(engine, script, &policy).await;
    for (at, tenant) in tenants.iter().enumerate() {
        let reply =
            shop.client_for(&format!("k{at}")).query("SELECT tenant_id FROM t UNION ALL SELECT tenant_id FROM u").await;
        assert_eq!(reply.data(), if at == 0 { "tenant_id\n42\n42" } else { "tenant_id" }, "{tenant:?}");
    }
    assert_eq!(shop.client_for("k0").query("SELECT tenant_id FROM t WHERE mail = 0").await.data(), "tenant_id");
}
on_every_engine!(a_value_of_another_type_matches_nothing);

/// One plan serves every query of a shape, so it must not outlive a literal that it depended on.
async fn a_cached_plan_follows_each_querys_literals(engine: Engine) {
    let shop = Shop::open(engine).await;
    for (sql, expected) in [
        ("SELECT 1, total FROM orders WHERE id = 1 LIMIT 1", "1|5"),
        ("SELECT 1, total FROM orders WHERE id = 3 LIMIT 1", "1|7"),
        ("SELECT 2, total FROM orders WHERE id = 3 LIMIT 1", "2|7"),
        ("SELECT 2, total FROM orders WHERE id = 3 LIMIT 0", ""),
        ("SELECT count(*) FROM customers WHERE zip = '941'", "2"),
    ] {
        assert_eq!(shop.rows(sql).await, expected, "{sql}");
    }
    shop.refuses("SELECT count(*) FROM customers WHERE zip = '94107'", "generalized").await;
    let token = shop.rows("SELECT first_name FROM customers WHERE id = 1").await;
    assert_eq!(shop.rows(&format!("SELECT id FROM customers WHERE first_name = '{token}'")).await, "1");
    shop.refuses("SELECT id FROM customers WHERE first_name = 'Ann'", "tokenized").await;
}
on_every_engine!(a_cached_plan_follows_each_querys_literals);

/// Left to itself, MySQL 8.4 or MariaDB 10.11 gets each of these wrong, or crashes.
async fn an_engines_own_mistakes_are_avoided(engine: Engine) {
    let script =
        "CREATE TABLE t (id int PRIMARY KEY, parent int); INSERT INTO t VALUES (1, NULL), (2, NULL), (3, NULL)";
    let shop = Shop::under(engine, script, &policy("shop", r#"[{name: t, verbatim: ["*"]}]"#)).await;
    for (sql, expected) in [
        (
            "WITH RECURSIVE r(a, b) AS (SELECT 6, 0 UNION ALL SELECT (a * 7) % 5, b + 1 FROM r WHERE b < 4) \
             SELECT x.a FROM r x LEFT JOIN r y ON x.a = y.a ORDER BY 1 LIMIT 1",
            "1",
        ),
        (
            "SELECT count(*) FROM t WHERE id NOT IN (SELECT a FROM (SELECT DISTINCT id + 0 AS a FROM t) x WHERE t.id = 2)",
            "2",
        ),
        ("SELECT a + lead(a) OVER (ORDER BY a) FROM (SELECT id AS a FROM t) x ORDER BY a LIMIT 1", "3"),
        ("SELECT count(*) FROM (SELECT id FROM t EXCEPT SELECT parent FROM t) x", "3"),
        ("SELECT count(*) FROM (SELECT id FROM t INTERSECT SELECT parent FROM t) x", "0"),
        (
            "SELECT count(*) FROM t LEFT JOIN (SELECT id, 'lima' AS tag FROM t WHERE id = 3) d ON d.id = t.id \
             WHERE EXISTS (SELECT 1 FROM t x WHERE x.id >= t.id AND d.tag LIKE '%a%')",
            "1",
        ),
    ] {
        assert_eq!(shop.rows(sql).await, expected, "{sql}");
    }
    if engine == Engine::MariaDb {
        let sql = "(WITH w AS (SELECT id FROM t) SELECT id FROM w) ORDER BY id + lead(id) OVER (ORDER BY id), id";
        assert_eq!(shop.rows(sql).await, "3;1;2");
    }
}
on_every_engine!(an_engines_own_mistakes_are_avoided);
