//! Joining disclosed results across connections.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{assert_says, id, shop};
use crate::harness::{Client, Database, Engine, KEY, Reply, Server, on_engines, policy};

const EVERYTHING: &str = r#"[{name: "*", verbatim: ["*"]}]"#;

async fn merge(client: &Client, input: &str, merge: &str) -> Reply {
    client.execute(json!({"queries": [{"name": "a", "sql": input}], "merge": merge})).await
}

#[track_caller]
fn merged(reply: &Reply) -> &str {
    reply.result["results"]["merge"]["data"]
        .as_str()
        .unwrap_or_else(|| panic!("no merged data: {} in {:.500}", refusal(reply), reply.text))
}

fn refusal(reply: &Reply) -> &Value {
    &reply.result["results"]["merge"]["error"]
}

async fn serve(db: &Database, tool: &str) -> (Server, Client) {
    let server = Server::start(&(db.tool_with("shop", tool) + &policy("shop", EVERYTHING))).await;
    let client = server.client(KEY);
    (server, client)
}

async fn postgres_and_mysql_join_on_tokens(engine: Engine) {
    if !Engine::Postgres.is_available() {
        return;
    }
    let crm = "CREATE TABLE people (email text, city text);
        INSERT INTO people VALUES ('ada@example.com', 'Oslo'), ('bob@example.com', 'Lima'), ('cy@example.com', 'Oslo')";
    let billing = "CREATE TABLE invoices (payer varchar(90), total decimal(20, 2));
        INSERT INTO invoices VALUES ('ada@example.com', 0.10), ('cy@example.com', 0.20), ('bob@example.com', 10.25)";
    let (crm, billing) = (Database::with(Engine::Postgres, crm).await, Database::with(engine, billing).await);
    let manifests = [
        crm.tool("crm"),
        policy("crm", "[{name: people, allow: [city], tokenize: [{column: email}]}]"),
        billing.tool("billing"),
        policy("billing", "[{name: invoices, allow: [total], tokenize: [{column: payer, class: email}]}]"),
    ];
    let server = Server::start(&manifests.concat()).await;
    let sql = "SELECT city, sum(total) AS total FROM people JOIN paid ON payer = email GROUP BY city ORDER BY 2";
    let queries = json!({
        "people": {"connection": "crm", "sql": "SELECT email, city FROM people"},
        "paid": {"connection": "billing", "sql": "SELECT payer, total FROM invoices"},
    });
    let reply = server.client(KEY).execute(json!({"queries": queries, "merge": sql})).await;
    assert_eq!(merged(&reply), "city\ttotal\nOslo\t0.30\nLima\t10.25");
    assert!(!reply.body.contains("@example.com"));

    let envelope = reply.envelope();
    let engines = ["people", "paid", "merge"].map(|name| envelope["source"][name]["engine"].clone());
    assert_eq!(engines, ["postgres", "mysql", "merge"]);
    assert_eq!(envelope["source"]["paid"]["relations"], json!(["invoices"]));
    assert_eq!(envelope["source"]["merge"]["relations"].as_array().unwrap().len(), 2);
    assert!(envelope["source"]["merge"]["merge_rule"].is_string());
    assert_eq!(envelope["handling"]["merge"]["columns"][1]["from"], json!(["paid.total"]));
    assert_eq!(envelope["policy"]["version"].as_str().unwrap().split(',').count(), 2);
    assert_eq!(reply.result["evidence"]["complete"], true);
    assert_says(&server.command(&["audit", "show", id(&reply)]).await.success(), &[sql, "merged in the gateway"]);
}
on_engines!(postgres_and_mysql_join_on_tokens: mysql = MySql, mariadb = MariaDb);

async fn values_pass_through_unchanged(engine: Engine) {
    let table = r#"CREATE TABLE t (id int, big bigint, exact numeric, loose float8, flag bool, words text, doc jsonb,
            raw bytea, at timestamptz, span interval, list int[]);
        INSERT INTO t VALUES
            (1, 9223372036854775807, 12345678901234567.89, 0.1, true, '007', '{"n": [1.50]}', '\x00ff', '2027-01-02 10:00:00.123456Z', '1 day', '{1,NULL}'),
            (2, -9007199254740993, 12345678901234567.88, 1e308, false, '', '"text"', '\x', 'infinity', '-1 hour', '{}'),
            (3, 0, 9.50, 'NaN', NULL, E'tab\there\\N', '7', NULL, NULL, NULL, NULL),
            (4, NULL, 'NaN', '-Infinity', true, 'NULL', NULL, NULL, NULL, NULL, NULL),
            (5, 1, 100000000000000000000000000000001, 0.30000000000000004, true, '1e5', NULL, NULL, NULL, NULL, NULL),
            (6, 2, 7, 5e-324, true, 't', NULL, NULL, NULL, NULL, NULL)"#;
    let db = Database::with(engine, table).await;
    let (_server, client) = serve(&db, "{}").await;
    let input = "SELECT * FROM t ORDER BY id";
    for format in ["tsv", "json"] {
        let direct = client.execute(json!({"sql": input, "format": format})).await;
        for sql in [
            "SELECT * FROM a ORDER BY id",
            "WITH b AS (SELECT * FROM a) SELECT b.* FROM b JOIN a USING (id) ORDER BY id",
        ] {
            let reply = client.execute(json!({"queries": {"a": {"sql": input}}, "merge": sql, "format": format})).await;
            assert_eq!(reply.result["results"]["merge"]["data"], direct.only()["data"], "{}", reply.text);
        }
    }
    for (sql, ids) in [
        ("ORDER BY exact", "6 3 2 1 5 4"),
        ("WHERE exact = 12345678901234567.89", "1"),
        ("WHERE exact BETWEEN 9.5 AND 10", "3"),
        ("WHERE nullif(exact, 'NaN') - 0.01 = 12345678901234567.88", "1"),
        ("WHERE big = 9223372036854775807", "1"),
        ("WHERE words = '007' OR id = '2' ORDER BY id", "1 2"),
        ("WHERE NOT flag", "2"),
        ("WHERE flag = 'f' OR flag IS NULL ORDER BY id", "2 3"),
        ("WHERE CASE flag WHEN 'f' THEN 1 END = 1", "2"),
        ("WHERE id IN (SELECT id FROM (SELECT id, flag AS act FROM a) WHERE act = 't') ORDER BY id", "1 4 5 6"),
        ("WHERE id IN (SELECT id FROM (SELECT id, words AS flag FROM a) WHERE flag = 't')", "6"),
        ("WHERE 'false' = flag OR words IN ('t') ORDER BY id", "2 6"),
        ("WHERE exact = '12345678901234567.89'", "1"),
        ("WHERE exact IN ('12345678901234567.88', '9.5') ORDER BY id", "2 3"),
        ("WHERE exact BETWEEN '12345678901234567.885' AND '12345678901234567.9'", "1"),
        ("WHERE exact = CAST('12345678901234567.89' AS numeric)", "1"),
        ("WHERE words = '7' OR id + 1 = '3'", "2"),
        ("WHERE at = '2027-01-02T11:00:00.123456+01:00'", "1"),
    ] {
        let reply = merge(&client, input, &format!("SELECT id FROM a {sql}")).await;
        assert_eq!(merged(&reply).lines().skip(1).collect::<Vec<_>>().join(" "), ids, "{sql}");
    }
    for (condition, hint) in [
        ("coalesce(flag, 'f') = 'f'", "TRUE or FALSE"),
        ("flag LIKE 't'", "TRUE or FALSE"),
        ("exact IN (SELECT '12345678901234567.89')", "Remove the quotes"),
    ] {
        let reply = merge(&client, input, &format!("SELECT id FROM a WHERE {condition}")).await;
        assert_says(refusal(&reply)["message"].as_str().unwrap_or(&reply.text), &[hint]);
    }
}
on_engines!(values_pass_through_unchanged: postgres = Postgres);

async fn arithmetic_agrees_with_postgres(engine: Engine) {
    let mut random = StdRng::seed_from_u64(7);
    let mut amount = |digits: u32| {
        let bound = 10_i128.pow(random.random_range(1..=digits));
        format!("{} / 100.0", random.random_range(-bound..bound))
    };
    let rows: Vec<_> = (0..200).map(|id| format!("({id}, {}, {}, {})", id % 7, amount(6), amount(12))).collect();
    let table = "CREATE TABLE a (id int, part int, x numeric(30, 2), y numeric(30, 2)); INSERT INTO a VALUES ";
    let db = Database::with(engine, &(table.to_owned() + &rows.join(", "))).await;
    let (_server, client) = serve(&db, "{}").await;
    // Equal numbers may differ in trailing zeros.
    let plain = |cell: &str| {
        if cell.contains('.') { cell.trim_end_matches('0').trim_end_matches('.') } else { cell }.to_owned()
    };
    for sql in [
        "SELECT x + y, x - 0.1, x * y, -y, abs(y), x % 3, x / 8, id / 7 FROM a ORDER BY id",
        "SELECT round(x / 3, 4), round(y, 1), round(x), floor(x), ceil(x), '$' || y FROM a ORDER BY id",
        "SELECT part, sum(x), sum(y), min(y), max(x), round(avg(x), 6), sum(DISTINCT id), count(x) FROM a GROUP BY part ORDER BY sum(y)",
        "SELECT id, sum(x) OVER (ORDER BY id ROWS 3 PRECEDING), rank() OVER (ORDER BY x) FROM a ORDER BY y, id",
        "SELECT part FROM a GROUP BY part HAVING sum(x) > 10.5 OR max(x) < 100 ORDER BY part",
        "SELECT id, CASE WHEN x > y THEN x ELSE coalesce(y, 0) END FROM a WHERE x + 0.1 + 0.2 = x + 0.3 AND x / 3 < 50 ORDER BY id",
        "SELECT 9223372036854775807 + 0.0 + id, 'it''s ''''' AS \"a\"\"`b\" FROM a WHERE id = 1",
    ] {
        let reply = merge(&client, "SELECT * FROM a", sql).await;
        let ours: Vec<Vec<_>> =
            merged(&reply).lines().skip(1).map(|row| row.split('\t').map(plain).collect()).collect();
        let theirs: Vec<Vec<_>> =
            db.rows(sql).await.iter().map(|row| row.iter().flatten().map(|cell| plain(cell)).collect()).collect();
        assert_eq!(ours.len(), theirs.len(), "{sql}");
        ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{sql}"));
    }
}
on_engines!(arithmetic_agrees_with_postgres: postgres = Postgres);

const NUMBERS: &str = "CREATE TABLE n (i int PRIMARY KEY); INSERT INTO n VALUES (1), (2), (3), (4), (5), (6), (7)";

#[tokio::test]
async fn what_is_unsafe_or_inexact_is_refused() {
    let db = Database::with(Engine::Sqlite, NUMBERS).await;
    let (_server, client) = serve(&db, "{}").await;
    let long_sum = format!("SELECT {}1", "1+".repeat(8000));
    for (sql, class, words) in [
        ("SELECT 1.0 / i FROM a", "invalid_input", "round("),
        ("SELECT avg(i * i * i * i) + sqrt(2) FROM a", "invalid_input", "round("),
        ("SELECT printf('%f', i) FROM a", "invalid_input", "printf"),
        ("SELECT i / 0 FROM a", "invalid_input", "zero"),
        ("SELECT sum('tok_' || i) FROM a", "invalid_input", "not a finite number"),
        ("SELECT * FROM n", "not_permitted", "n"),
        ("SELECT * FROM sqlite_master", "not_permitted", "sqlite_master"),
        ("SELECT load_extension('x')", "not_permitted", "load_extension"),
        ("SELECT 1; DROP TABLE a", "", ""),
        ("DELETE FROM a", "not_permitted", ""),
        (&long_sum, "", ""),
        ("SELECT round(sqrt(2) * 3, 20)", "invalid_input", "15 digits"),
        ("SELECT count(*) OVER (ORDER BY i / 4.0 RANGE 1 PRECEDING) FROM a", "invalid_input", "RANGE"),
        ("SELECT count(*) OVER (ORDER BY i RANGE 0.75 PRECEDING) FROM a", "invalid_input", "RANGE"),
        ("SELECT date('infinity')", "invalid_input", "infinity"),
    ] {
        let reply = merge(&client, "SELECT i FROM n", sql).await;
        assert_says(refusal(&reply)["class"].as_str().unwrap_or_else(|| panic!("{sql:.80}: {}", reply.text)), &[class]);
        assert_says(refusal(&reply)["message"].as_str().unwrap(), &[words]);
        assert_eq!(reply.result["evidence"]["complete"], false);
    }
    let thirds = "SELECT floor(1.0 / 3 * 3) AS a, 1.0 / 3 * 3 = 1 AS b";
    assert_eq!(merged(&merge(&client, "SELECT i FROM n", thirds).await), "a\tb\n1.0\t1");
    let deepest = merge(&client, "SELECT i FROM n", &format!("SELECT {}0x31 AS x", "1+".repeat(990))).await;
    assert!(
        deepest.result["results"]["merge"]["data"] == "x\n1039" || !refusal(&deepest).is_null(),
        "{}",
        deepest.text
    );
    assert_eq!(merged(&merge(&client, "SELECT i FROM n", "SELECT 0x31 + 1 AS x").await), "x\n50");
    let failed = merge(&client, "SELECT missing FROM n", "SELECT count(*) FROM a").await;
    assert!(failed.is_error && !refusal(&failed).is_null(), "{}", failed.text);
}

#[tokio::test]
async fn a_merge_over_a_partial_input_is_partial() {
    let db = Database::with(Engine::Sqlite, NUMBERS).await;
    let (_server, client) = serve(&db, "limits: {rows: 5}").await;
    let reply = merge(&client, "SELECT i FROM n", "SELECT count(*) AS n FROM a").await;
    assert_eq!((merged(&reply), &reply.result["results"]["merge"]["truncated"]), ("n\n5", &json!(true)));
    assert_eq!(
        (&reply.envelope()["result"]["merge"]["truncated_by"], &reply.result["evidence"]["complete"]),
        (&json!("input"), &json!(false))
    );

    let whole = "SELECT i, i + 10 AS I FROM n WHERE i <= 5";
    let reply = merge(&client, whole, "SELECT sum(i), sum(I_2) FROM a").await;
    assert_eq!((merged(&reply), &reply.result["evidence"]["complete"]), ("sum(i)\tsum(I_2)\n15\t65", &json!(true)));
    let reply = merge(&client, whole, "SELECT a.i FROM a, a AS b").await;
    assert_eq!(
        (merged(&reply).lines().count(), &reply.envelope()["result"]["merge"]["truncated_by"]),
        (6, &json!("rows"))
    );
    let page =
        json!({"queries": {"a": {"sql": whole}}, "merge": "SELECT i FROM a ORDER BY i DESC", "limit": 2, "offset": 2});
    assert_eq!(merged(&client.execute(page).await), "i\n3\n2");
    assert_eq!(merged(&merge(&client, "SELECT i FROM n WHERE i > 9", "SELECT i FROM a").await), "i");
}

#[tokio::test]
async fn a_merged_column_keeps_the_treatment_of_its_input() {
    let (_db, _server, client) = shop(Engine::Sqlite).await;
    let input = "SELECT id AS x, email AS x, dob, notes FROM customers";
    let reply = merge(&client, input, "SELECT x_2, dob, notes, x, x || x_2, 1 FROM a").await;
    let columns = reply.envelope()["handling"]["merge"]["columns"].as_array().unwrap();
    let treatments: Vec<_> = columns.iter().map(|column| column["treatment"].as_str().unwrap()).collect();
    assert_eq!(treatments, ["tokenized/1", "year/1", "redacted/1", "allow/1", "tokenized/1", "verbatim/1"]);
}

#[tokio::test]
async fn a_merge_is_held_to_its_time_and_memory() {
    let db = Database::with(Engine::Sqlite, NUMBERS).await;
    let (_server, client) = serve(&db, "limits: {timeout: 4s}").await;
    let endless = "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i FROM r) SELECT count(*) FROM r";
    assert_eq!(refusal(&merge(&client, "SELECT i FROM n", endless).await)["class"], "query_exceeded_policy");

    let (_server, client) = serve(&db, "limits: {timeout: 50s}").await;
    let input = "SELECT hex(zeroblob(450000)) AS s";
    let copies = |count| (0..count).map(|at| format!("s || '{at}'")).collect::<Vec<_>>().join(", ");
    for (count, class) in [(50, "query_exceeded_policy"), (400, "temporarily_unavailable")] {
        assert_eq!(refusal(&merge(&client, input, &format!("SELECT {} FROM a", copies(count))).await)["class"], class);
        assert_eq!(
            client.query(&format!("WITH a AS MATERIALIZED ({input}) SELECT {} FROM a", copies(count))).await.class(),
            class
        );
    }
    assert_eq!(merged(&merge(&client, input, "SELECT length(s) AS n FROM a").await), "n\n900000");
}

async fn times_and_booleans_keep_their_meaning(engine: Engine) {
    let db = Database::new(engine).await;
    let (_server, client) = serve(&db, "source: {timeZone: Asia/Tokyo}").await;
    let input = "SELECT i, at::timestamptz, at AS text, span::interval, i = 1 AS flag, 1.50 AS d FROM (VALUES
        (1, '2024-01-01T20:00:00Z', '10 days'), (0, '2024-01-02T05:00:00Z', '23:00'), (2, '2024-02-01T00:00:00Z', '-1 mon 32 days')
        ) v (i, at, span)";
    for (sql, expected) in [
        ("SELECT date(at) || ' ' || unixepoch(at) FROM a WHERE i = 1", "2024-01-01 1704139200"),
        ("SELECT count(*) FROM a JOIN a b ON a.text = b.at AND b.at = a.text", "3"),
        ("SELECT count(*) FROM (SELECT max(at) AS m FROM a) WHERE m = '2024-02-01 00:00:00'", "1"),
        ("SELECT count(*) FROM a WHERE coalesce(at, '') BETWEEN '2024-01' AND '2024-01-02 05:00'", "2"),
        ("SELECT count(*) FROM a WHERE (i, 'X' COLLATE NOCASE) = (1, 'x') AND 'a' = 'A' COLLATE NOCASE", "1"),
        ("SELECT i FROM a WHERE span > '1 hour' ORDER BY span", "0\n2\n1"),
        ("SELECT flag FROM a WHERE i = 2 UNION ALL SELECT i FROM a WHERE i = 1", "0\n1"),
        ("SELECT count(nullif(d, '1.50')) FROM a", "0"),
        ("SELECT sum(i) OVER (ORDER BY i RANGE 1 PRECEDING) FROM a ORDER BY i", "0\n1\n3"),
        ("SELECT round(sqrt(2), 5)", "1.41421"),
    ] {
        assert_eq!(merged(&merge(&client, input, sql).await).split_once('\n').unwrap().1, expected, "{sql}");
    }
}
on_engines!(times_and_booleans_keep_their_meaning: postgres = Postgres);
