//! What each treatment shows, and what it may be used for.

use serde_json::json;

use super::shop::Shop;
use crate::harness::{Engine, api_key, on_every_engine, policy_with};

async fn generalized_columns_lose_their_detail(engine: Engine) {
    let shop = Shop::open(engine).await;
    let rows = shop.rows("SELECT dob, zip, phone, balance, site FROM customers ORDER BY id").await;
    assert_eq!(rows, r"1990-01-01|941|0100|1000|one.example;1990-01-01|941|\N|-1000|\N");
    assert_eq!(
        shop.rows("SELECT count(*), count(DISTINCT zip) FROM customers WHERE dob = '1990-01-01' AND zip IN ('941')")
            .await,
        "2|1"
    );
    assert_eq!(
        shop.rows("SELECT count(*) FROM customers WHERE dob > '1990-03-01' OR balance > 1500 OR zip LIKE '9410%'")
            .await,
        "0"
    );
    assert_eq!(
        shop.rows("SELECT zip, count(*) FROM customers GROUP BY zip, dob HAVING zip = '941' AND dob > '1980-01-01'")
            .await,
        "941|2"
    );
    for (test, hint) in [
        ("dob = '1990-06-15'", "a year's first day"),
        ("'94107' <> zip", "the first 3 characters"),
        ("phone IN ('0100', '555-0100')", "the last 4 characters"),
        ("balance = 1999.99", "a multiple of 1000"),
        ("site = 'b@two.example'", "the part after the @"),
    ] {
        shop.refuses(&format!("SELECT id FROM customers WHERE {test}"), hint).await;
        shop.refuses(&format!("WITH c AS (SELECT * FROM customers) SELECT id FROM c WHERE {test}"), hint).await;
    }
}
on_every_engine!(generalized_columns_lose_their_detail);

async fn a_null_bucket_is_its_own_group(engine: Engine) {
    let script =
        "CREATE TABLE t (id int PRIMARY KEY, cost int); INSERT INTO t VALUES (1, 5), (2, NULL), (3, 7), (4, 150)";
    let shop = Shop::with(engine, script, "[{name: t, allow: [id], generalize: [{column: cost, bucket: 100}]}]").await;
    let sql = "SELECT cost, count(id), count(DISTINCT cost), min(id) FROM t GROUP BY cost ORDER BY 4";
    assert_eq!(shop.rows(sql).await, r"0|2|1|1;\N|1|0|2;100|1|1|4");
}
on_every_engine!(a_null_bucket_is_its_own_group);

async fn tokens_show_only_equality(engine: Engine) {
    let shop = Shop::open(engine).await;
    let (ann, cy) = (
        shop.rows("SELECT email FROM customers WHERE id = 1").await,
        shop.rows("SELECT email FROM customers WHERE id = 3").await,
    );
    assert!(ann.starts_with("tok_email_") && ann != cy);
    let member = shop.rows("SELECT member FROM customers WHERE id = 3").await;
    for (sql, expected) in [
        ("SELECT DISTINCT contact FROM orders".to_owned(), cy.as_str()),
        ("SELECT member FROM orders WHERE id = 1".to_owned(), &member),
        (format!("SELECT id FROM orders WHERE member = '{member}'"), "1"),
        (format!("SELECT id FROM customers WHERE email IN ('{ann}', '{cy}') ORDER BY id"), "1;3"),
        (format!("SELECT id FROM customers WHERE NOT email = '{ann}' AND email <> NULL IS NULL"), "3"),
        (format!("SELECT count(*) FROM orders GROUP BY contact HAVING contact = '{cy}'"), "2"),
        (format!("SELECT CASE email WHEN '{cy}' THEN 'hit' END FROM customers WHERE id = 3"), "hit"),
        (format!("SELECT email FROM customers EXCEPT SELECT '{ann}'"), &cy),
        ("SELECT o.id FROM orders o JOIN customers c ON c.email = o.contact AND c.member = o.member".to_owned(), "1"),
        ("SELECT id FROM customers WHERE email IN (SELECT contact FROM orders WHERE total = 5)".to_owned(), "3"),
        ("SELECT orders.id FROM orders JOIN customers USING (member) WHERE customers.id = 1".to_owned(), "3"),
        ("SELECT coalesce(NULL, lag(email) OVER (ORDER BY id), email) FROM customers WHERE id = 3".to_owned(), &cy),
        ("SELECT id FROM customers WHERE email = 'cy@example.com' OR email IN ('bob@example.com')".to_owned(), "3"),
    ] {
        assert_eq!(shop.rows(&sql).await, expected, "{sql}");
    }
    for sql in [
        "SELECT upper(email) FROM customers",
        "SELECT min(email) FROM customers",
        "SELECT CAST(member AS decimal) FROM customers",
        "SELECT id FROM customers ORDER BY email",
        "SELECT email FROM customers ORDER BY (1)",
        "SELECT email AS e FROM customers UNION SELECT contact FROM orders ORDER BY e",
        "SELECT rank() OVER (ORDER BY email) FROM customers",
        "SELECT id FROM customers WHERE email > 'b'",
        "SELECT id FROM customers WHERE email LIKE 'a%'",
        "SELECT id FROM customers WHERE member",
        "SELECT id FROM customers WHERE first_name = 'Ann'",
        "SELECT id FROM orders WHERE contact = 'cy@example.com'",
        "SELECT id FROM customers WHERE email = bio",
        "SELECT id FROM customers WHERE email = lower('A')",
        "SELECT id FROM customers WHERE email IN (SELECT 'ann@example.com')",
        "SELECT id FROM customers WHERE first_name = last_name",
        "SELECT email FROM customers UNION ALL SELECT 'ann@example.com'",
        "SELECT coalesce(email, 'ann@example.com') FROM customers",
        "SELECT nullif(email, 'ann@example.com') FROM customers",
        "SELECT CASE WHEN id = 1 THEN first_name ELSE last_name END FROM customers",
        "SELECT x FROM (SELECT email AS x FROM customers) t WHERE length(x) > 14",
        "WITH RECURSIVE r (a, b, n) AS (SELECT NULL, email, 0 FROM customers UNION ALL SELECT b, a, n + 1 FROM r WHERE n < 2) SELECT upper(a) FROM r",
    ] {
        shop.refuses(sql, "tokenized").await;
    }
    let forged = format!("{}x", ann.strip_suffix(|_| true).unwrap().trim_end_matches('x'));
    shop.refuses(&format!("SELECT id FROM customers WHERE email = '{forged}'"), "not one of your tokens").await;
    shop.refuses(&format!("SELECT id FROM customers WHERE first_name = '{ann}'"), "not one of your tokens").await;
}
on_every_engine!(tokens_show_only_equality);

/// Each of these reaches a column by a way other than its name.
async fn a_treatment_follows_its_column(engine: Engine) {
    let shop = Shop::open(engine).await;
    let cy = shop.rows("SELECT email FROM customers WHERE id = 3").await;
    let later = "WITH RECURSIVE a AS (SELECT e FROM b), b AS (SELECT email AS e FROM customers WHERE id = 3)";
    let mut answered = vec![
        "SELECT email FROM customers WHERE ROW(id, email) IN (SELECT customer_id, contact FROM orders)".to_owned(),
        "SELECT e FROM (SELECT contact AS e, id FROM orders UNION SELECT NULL, 0 ORDER BY -id LIMIT 1) t".to_owned(),
    ];
    let mut refused = vec![
        format!("{later} SELECT upper(e) FROM a"),
        "SELECT email FROM customers UNION SELECT contact FROM orders ORDER BY upper(email)".to_owned(),
        "SELECT id, email FROM customers UNION SELECT id, contact FROM orders ORDER BY -id, 2".to_owned(),
        "(SELECT id FROM customers) ORDER BY email".to_owned(),
        "SELECT id FROM customers WHERE ROW(id, email) > ROW(1, 'b')".to_owned(),
        "SELECT id FROM customers WHERE first_name = ANY ((SELECT 'Ann') UNION (SELECT 'Cy'))".to_owned(),
    ];
    if engine != Engine::MySql {
        answered.push(format!("{later} SELECT e FROM a"));
    }
    if engine.is_postgres() {
        answered.push("SELECT email FROM (SELECT (c).* FROM customers c) t WHERE id = 3".to_owned());
        answered.push("SELECT email FROM customers WHERE id = 3 GROUP BY id, ROLLUP (bio) LIMIT 1".to_owned());
        refused.extend(
            [
                "SELECT ROW(c.*) FROM customers c",
                "SELECT (c.*).* FROM customers c",
                "SELECT (SELECT email) FROM customers ORDER BY (SELECT email)",
                "SELECT pg_typeof(member) FROM customers",
                "SELECT id FROM customers WHERE email = ANY (VALUES ('ann@example.com'))",
                "SELECT 1 FROM customers, LATERAL unnest(ARRAY[1], email)",
            ]
            .map(str::to_owned),
        );
    }
    if engine.is_mysql() {
        answered.push("SELECT e FROM (SELECT email AS x, (SELECT x) AS e FROM customers WHERE id = 3) t".to_owned());
        assert_eq!(shop.rows("SELECT email AS x, (SELECT x) FROM customers WHERE id = 3").await, format!("{cy}|{cy}"));
        refused.extend(
            [
                "SELECT email AS x, (SELECT upper(x)) FROM customers",
                "SELECT email AS x, rank() OVER (ORDER BY x) FROM customers",
                "SELECT concat(first_name, ' ') AS x, (SELECT x) FROM customers",
                "SELECT CAST(email AS CHAR CHARACTER SET latin1) FROM customers",
                "SELECT INTERVAL(member, 7002) FROM customers",
            ]
            .map(str::to_owned),
        );
    }
    for sql in answered {
        assert_eq!(shop.rows(&sql).await, cy, "{sql}");
    }
    for sql in refused {
        shop.refuses(&sql, "tokenized").await;
    }
    // `b` would be resolved before a token arrives in the column of `a` that it reads.
    let mutual = "WITH RECURSIVE a (e) AS (SELECT NULL UNION SELECT email FROM customers, b), b AS (SELECT upper(e) AS u FROM a) SELECT u FROM b";
    shop.refuses(mutual, "used before it is defined").await;
}
on_every_engine!(a_treatment_follows_its_column);

async fn tokens_are_joined_in_the_outermost_select_list(engine: Engine) {
    let shop = Shop::open(engine).await;
    let parts = shop.rows("SELECT first_name, last_name FROM customers ORDER BY id").await;
    let (ann, cy) = parts.split_once(';').unwrap();
    let (full, first) = (ann.replace('|', " "), cy.split_once('|').unwrap().0);
    let name = if engine.is_mysql() { "concat(first_name, ' ', last_name)" } else { "first_name || ' ' || last_name" };
    assert_eq!(
        shop.rows(&format!("SELECT {name} AS who, id FROM customers ORDER BY 2")).await,
        format!(r"{full}|1;\N|3")
    );
    assert_eq!(
        shop.rows(&format!("SELECT {name} AS who, max(id) FROM customers GROUP BY who ORDER BY 2")).await,
        format!(r"{full}|1;\N|3")
    );
    assert_eq!(shop.rows(&format!("SELECT DISTINCT {name} FROM customers WHERE id = 1")).await, full);
    assert_eq!(
        shop.rows("SELECT concat_ws(' ', first_name, last_name) FROM customers ORDER BY id").await,
        format!("{full};{first}")
    );
    shop.refuses(&format!("SELECT * FROM (SELECT {name} AS who FROM customers) t"), "outermost select list").await;
    shop.refuses(&format!("SELECT {name} AS who FROM customers ORDER BY who"), "order by another column").await;
    shop.refuses(&format!("SELECT id FROM customers WHERE {name} = 'Ann Ash'"), "outermost select list").await;
}
on_every_engine!(tokens_are_joined_in_the_outermost_select_list);

async fn redacted_text_can_only_be_selected_and_counted(engine: Engine) {
    let shop = Shop::open(engine).await;
    let reply =
        shop.client.query("SELECT n, bio FROM (SELECT notes AS n, bio, id FROM customers) t WHERE n IS NOT NULL").await;
    assert_eq!(reply.data(), "n\tbio\nCall [redacted:email]\t[redacted:email]");
    assert_eq!(shop.rows("SELECT count(notes) FROM customers").await, "1");
    for sql in [
        "SELECT upper(notes) FROM customers",
        "SELECT DISTINCT notes FROM customers",
        "SELECT count(DISTINCT notes) FROM customers",
        "SELECT 1 FROM customers GROUP BY notes",
        "SELECT id FROM customers ORDER BY notes",
        "SELECT id FROM customers WHERE notes = 'private'",
        "SELECT coalesce(notes, '') FROM customers",
        "SELECT concat(notes, '') FROM customers",
        "SELECT notes FROM customers UNION SELECT notes FROM customers",
        "SELECT notes FROM customers UNION ALL SELECT bio FROM customers",
        "SELECT notes FROM customers UNION ALL SELECT CAST(NULL AS decimal)",
    ] {
        shop.refuses(sql, "customers.notes is redacted").await;
    }
    let cut = "SELECT CAST(NULL AS CHAR(3)) UNION ALL SELECT notes FROM customers WHERE id = 1";
    match engine {
        // A length means nothing there.
        Engine::Sqlite => assert_eq!(shop.rows(cut).await, r"\N;Call [redacted:email]"),
        _ => shop.refuses(cut, "customers.notes is redacted").await,
    }
    if engine.is_postgres() {
        shop.refuses("SELECT NULL::name UNION ALL SELECT notes FROM customers", "redacted").await;
    }
    // MySQL gives a stored NULL a binary type, which a union passes on.
    let sql = "SELECT notes FROM customers WHERE id = 1 UNION ALL SELECT x FROM (SELECT NULL AS x LIMIT 1) d";
    let rows = shop.rows(sql).await;
    assert!([r"Call [redacted:email];\N", r"[redacted:binary];\N"].contains(&rows.as_str()), "{rows}");
}
on_every_engine!(redacted_text_can_only_be_selected_and_counted);

async fn replies_name_filters_and_treatments(engine: Engine) {
    let shop = Shop::open(engine).await;
    let reply = shop
        .client
        .query("SELECT count(email) FROM customers c JOIN orders o ON o.customer_id = c.id WHERE dob < '2000-01-01'")
        .await;
    assert_eq!(reply.only()["filtered"], json!(["customers", "orders"]));
    assert_eq!(reply.only()["handling"], json!({"customers.dob": "year", "customers.email": "tokenized"}));
    let reply = shop.client.query("SELECT 1").await;
    assert!(reply.only().get("filtered").is_none() && reply.only().get("handling").is_none(), "{}", reply.text);
}
on_every_engine!(replies_name_filters_and_treatments);

async fn tokenized_columns_keep_the_databases_equality(engine: Engine) {
    let (prepare, kind) = match engine {
        Engine::Postgres | Engine::PostgresNewest => ("CREATE EXTENSION citext;", "citext"),
        Engine::MariaDb | Engine::MySql => ("", "varchar(20)"),
        Engine::Sqlite => ("", "text COLLATE NOCASE"),
    };
    let script = format!(
        "{prepare} CREATE TABLE a (id int, mail {kind}, num decimal(8, 3)); CREATE TABLE b (mail {kind}, num int);
         INSERT INTO a VALUES (1, 'Ann@x.org', 10), (2, 'ann@X.org', 10.5); INSERT INTO b VALUES ('ANN@X.ORG', 10)"
    );
    let shop = Shop::with(
        engine,
        &script,
        r#"[{name: "*", allow: ["*"], tokenize: [{column: mail, lookup: true}, {column: num}]}]"#,
    )
    .await;
    assert_eq!(
        shop.rows("SELECT count(*), count(DISTINCT a.mail) FROM a JOIN b USING (mail) WHERE a.mail = 'ann@x.org'")
            .await,
        "2|1"
    );
    assert_eq!(shop.rows("SELECT id FROM a JOIN b USING (num)").await, "1");
    assert_eq!(shop.rows("SELECT num FROM a WHERE id = 1").await, shop.rows("SELECT num FROM b").await);
}
on_every_engine!(tokenized_columns_keep_the_databases_equality);

#[tokio::test]
async fn tokens_differ_between_scopes() {
    let role = |name: &str, scope: &str, tenant: u8| {
        let subject = api_key(name, &format!("tenant: \"{tenant}\""));
        format!("{{name: {name}, query: true, {scope} subjects: [{subject}], include: [all]}}")
    };
    let roles = [
        role("a", "", 1),
        role("b", "", 1),
        role("c", "tokenScope: s,", 1),
        role("d", "tokenScope: s,", 1),
        role("e", "tokenScope: s,", 2),
    ];
    let sets = r#"[{name: all, tables: [{name: t, rows: "id <= :tenant", tokenize: [{column: v}]}]}]"#;
    let policy = policy_with("shop", &format!("{{tableSets: {sets}, roles: [{}]}}", roles.join(", ")));
    let shop =
        Shop::under(Engine::Sqlite, "CREATE TABLE t (id int, v text); INSERT INTO t VALUES (1, 'x')", &policy).await;
    let mut tokens = Vec::new();
    for key in ["a", "b", "c", "d", "e"] {
        tokens.push(shop.client_for(key).query("SELECT v FROM t").await.data().to_owned());
    }
    let first_equal: Vec<_> =
        tokens.iter().map(|token| tokens.iter().position(|other| other == token).unwrap()).collect();
    assert_eq!(first_equal, [0, 1, 2, 2, 4]);
}
