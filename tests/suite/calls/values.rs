//! Values come out exactly, in TSV and in JSON.

use serde_json::{Value, json};

use super::{EVERYTHING, on_each_kind, role, serve};
use crate::harness::{Client, Database, Engine, KEY, Server, on_engines};

async fn as_json(client: &Client, sql: &str) -> Value {
    client.execute(json!({"queries": [{"name": "q", "sql": sql}], "format": "json"})).await.only().clone()
}

/// Stores each `(type, literal)` in a column of its own, and expects its text in TSV and its value in JSON.
async fn round_trip(engine: Engine, setup: &str, cases: &[(&str, &str, &str, Value)]) {
    let columns: Vec<_> = cases.iter().enumerate().map(|(at, case)| format!("c{at} {}", case.0)).collect();
    let literals: Vec<_> = cases.iter().map(|case| case.1).collect();
    let script =
        format!("{setup} CREATE TABLE t ({}); INSERT INTO t VALUES ({})", columns.join(", "), literals.join(", "));
    let db = Database::with(engine, &script).await;
    let manifests = db.tool("shop") + &role(r#"tables: [{name: t, allow: ["*"]}]"#);
    let server = Server::prepare(&manifests).env("TZ", "Pacific/Chatham").start().await;
    let client = server.client(KEY);
    let (tsv, json) = (client.query("SELECT * FROM t").await.rows(), as_json(&client, "SELECT * FROM t").await);
    for (at, (column_type, _, text, value)) in cases.iter().enumerate() {
        assert_eq!(tsv[0][at].as_deref(), Some(*text), "{column_type}");
        let value = if value.is_null() { &json!(text) } else { value };
        assert_eq!(&json["data"][0][format!("c{at}")], value, "{column_type}");
    }
}

/// In JSON, the same text as a string.
const TEXT: Value = Value::Null;

async fn postgres_types(engine: Engine) {
    // The database's own settings would round floats and respell the rest.
    let setup = "CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN age AS int CHECK (VALUE >= 0);
        CREATE TYPE pair AS (a int, b text); CREATE EXTENSION citext; CREATE EXTENSION hstore;
        DO $$ DECLARE s text; BEGIN
          FOREACH s IN ARRAY ARRAY['extra_float_digits = -5', 'bytea_output = escape', 'IntervalStyle = iso_8601',
            'DateStyle = German', 'TimeZone = ''Asia/Tokyo''', 'standard_conforming_strings = off']
          LOOP EXECUTE format('ALTER DATABASE %I SET %s', current_database(), s); END LOOP; END $$;";
    let long = "12345678901234567890.123456789012345678901";
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let cases = [
        ("int8", "9007199254740991", "9007199254740991", json!(9_007_199_254_740_991_i64)),
        ("int8", "-9223372036854775807", "-9223372036854775807", TEXT),
        ("numeric", long, long, TEXT),
        ("numeric(6, 2)", "12.5", "12.50", json!(12.5)),
        ("numeric", "'NaN'", "NaN", TEXT),
        ("float8", "0.1::float8 + 0.2", "0.30000000000000004", json!(0.1 + 0.2)),
        ("float8", "'-Infinity'", "-Infinity", TEXT),
        ("bool", "true", "t", json!(true)),
        ("timestamp", "'2024-03-31 02:30:00.123456'", "2024-03-31 02:30:00.123456", TEXT),
        ("timestamptz", "'2024-03-31 02:30:00.000001+02'", "2024-03-31 00:30:00.000001+00", TEXT),
        ("date", "'infinity'", "infinity", TEXT),
        ("interval", "'1 year 2 days 0.000003 s'", "1 year 2 days 00:00:00.000003", TEXT),
        ("uuid", &format!("'{uuid}'"), uuid, TEXT),
        ("bytea", r"'\x00ff0a'", r"\x00ff0a", TEXT),
        ("int[]", "'{{1,2},{3,NULL}}'", "{{1,2},{3,NULL}}", TEXT),
        ("text[]", r#"ARRAY['a,b', 'NULL', NULL]"#, r#"{"a,b","NULL",NULL}"#, TEXT),
        ("jsonb", r#"'{"a": [1, "x y"]}'"#, r#"{"a": [1, "x y"]}"#, json!({"a": [1, "x y"]})),
        ("json", r#"'{"n": 123456789012345678901234567890}'"#, r#"{"n": 123456789012345678901234567890}"#, TEXT),
        ("jsonb", "'null'", "null", TEXT),
        ("mood", "'sad'", "sad", TEXT),
        ("age", "41", "41", json!(41)),
        ("int4range", "'[1,5]'", "[1,6)", TEXT),
        ("pair", "(1, 'a b')", r#"(1,"a b")"#, TEXT),
        ("citext", "'MiXed'", "MiXed", TEXT),
        ("hstore", "'k=>v'", r#""k"=>"v""#, TEXT),
    ];
    round_trip(engine, setup, &cases).await;
}
on_engines!(postgres_types: postgres = Postgres, postgres_newest = PostgresNewest);

async fn mysql_types(engine: Engine) {
    let long = "12345678901234567890.123456789012345678901";
    let document = if engine == Engine::MySql { json!({"a": [1, 2]}) } else { TEXT };
    let cases = [
        ("bigint unsigned", "18446744073709551615", "18446744073709551615", TEXT),
        ("tinyint(1)", "7", "7", json!(7)),
        ("decimal(41, 21)", long, long, TEXT),
        ("double", "0.30000000000000004", "0.30000000000000004", json!(0.1 + 0.2)),
        ("datetime(6)", "'2024-03-31 02:30:00.123456'", "2024-03-31 02:30:00.123456", TEXT),
        ("timestamp(6) NULL", "'2024-03-31 02:30:00.000001'", "2024-03-31 02:30:00.000001", TEXT),
        ("date", "'0000-00-00'", "0000-00-00", TEXT),
        ("time(6)", "'-838:59:58.000001'", "-838:59:58.000001", TEXT),
        ("varbinary(8)", "x'00ff0a'", r"\x00ff0a", TEXT),
        ("blob", "'ab'", r"\x6162", TEXT),
        ("varchar(8) COLLATE utf8mb4_bin", "'é😀'", "é😀", TEXT),
        ("text CHARACTER SET latin1", "'é'", "é", TEXT),
        ("enum('ok', 'sad')", "'sad'", "sad", TEXT),
        ("set('a', 'b')", "'a,b'", "a,b", TEXT),
        ("json", r#"'{"a": [1, 2]}'"#, r#"{"a": [1, 2]}"#, document),
        ("json", r#"'{"n": 18446744073709551615}'"#, r#"{"n": 18446744073709551615}"#, TEXT),
    ];
    round_trip(engine, "SET sql_mode = '';", &cases).await;
}
on_engines!(mysql_types: mariadb = MariaDb, mysql = MySql);

#[tokio::test]
async fn sqlite_types() {
    let cases = [
        ("integer", "9223372036854775807", "9223372036854775807", TEXT),
        ("integer", "'not a number'", "not a number", TEXT),
        ("real", "0.1 + 0.2", "0.30000000000000004", json!(0.1 + 0.2)),
        ("real", "2", "2.0", json!(2.0)),
        ("real", "9e999", "Inf", TEXT),
        ("text", "'12345678901234567.89'", "12345678901234567.89", TEXT),
        ("datetime", "'2024-03-31 02:30:00.123456'", "2024-03-31 02:30:00.123456", TEXT),
        ("boolean", "1", "1", json!(1)),
        ("blob", "x'00ff0a'", r"\x00ff0a", TEXT),
        ("blob", "x''", r"\x", TEXT),
        ("text", "CAST(x'61ff' AS text)", r"\x61ff", TEXT),
    ];
    round_trip(Engine::Sqlite, "", &cases).await;
}

async fn nulls_escapes_and_names(engine: Engine) {
    let odd = if engine.is_mysql() { "'a\tb\nc\rd\\\\N\"'" } else { "'a\tb\nc\rd\\N\"'" };
    let rows = format!("(1, NULL), (2, ''), (3, 'NULL'), (4, {odd})");
    let db = Database::with(engine, &format!("CREATE TABLE t (id int, v text); INSERT INTO t VALUES {rows}")).await;
    let (_server, client) = serve(&db, "{}", EVERYTHING).await;

    let sql = "SELECT v FROM t ORDER BY id";
    assert_eq!(client.query(sql).await.data(), "v\n\\N\n\nNULL\na\\tb\\nc\\rd\\\\N\"");
    assert_eq!(
        as_json(&client, sql).await["data"],
        json!([{"v": null}, {"v": ""}, {"v": "NULL"}, {"v": "a\tb\nc\rd\\N\""}])
    );

    let sql = "SELECT v AS z, id AS a, id + 1 AS a FROM t WHERE id = 3";
    assert_eq!(client.query(sql).await.data(), "z\ta\ta\nNULL\t3\t4");
    let result = as_json(&client, sql).await;
    assert_eq!(
        (&result["data"], &result["columns"]),
        (&json!([{"z": "NULL", "a": 3, "a_2": 4}]), &json!(["z", "a", "a_2"]))
    );

    let sql = "SELECT id, v FROM t WHERE id = 9";
    assert_eq!(client.query(sql).await.data(), "id\tv");
    let result = as_json(&client, sql).await;
    assert_eq!((&result["data"], &result["columns"]), (&json!([]), &json!(["id", "v"])));
}
on_each_kind!(nulls_escapes_and_names);

async fn answers_in_the_sources_time_zone(engine: Engine) {
    let column = if engine.is_postgres() { "timestamptz" } else { "timestamp" };
    let script = format!("CREATE TABLE t (at {column}); INSERT INTO t VALUES ('2024-01-01 23:00:00')");
    let db = Database::with(engine, &script).await;
    let (_server, client) = serve(&db, r#"source: {timeZone: "+05:30"}"#, EVERYTHING).await;
    let reply = client.query("SELECT at FROM t WHERE at = '2024-01-02 04:30:00'").await;
    assert!(reply.data().starts_with("at\n2024-01-02 04:30:00"), "{}", reply.text);
}
super::on_servers!(answers_in_the_sources_time_zone);

async fn mysql_cuts_nothing_in_silence(engine: Engine) {
    let db = Database::with(engine, super::NUMBERS).await;
    let (_server, client) = serve(&db, "{}", EVERYTHING).await;
    assert_eq!(client.query("SELECT length(group_concat(i)) AS l FROM n").await.data(), "l\n3889");
    let deep =
        "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 2000) SELECT max(i) AS m FROM r";
    let reply = client.query(deep).await;
    match engine {
        Engine::MariaDb => assert_eq!(reply.data(), "m\n2000"),
        _ => assert_eq!(reply.class(), "query_exceeded_policy"),
    }
}
on_engines!(mysql_cuts_nothing_in_silence: mariadb = MariaDb, mysql = MySql);

#[tokio::test]
async fn sqlite_has_its_math_functions() {
    let db = Database::with(Engine::Sqlite, "CREATE TABLE t (i int)").await;
    let (_server, client) = serve(&db, "{}", EVERYTHING).await;
    let sql = "SELECT floor(-1.5), ceil(7), pow(2, '10'), sqrt(-1), ln(0), log(100), log(2, 8), mod(7, 2), floor('x')";
    let cells: Vec<_> = client.query(sql).await.rows().remove(0).into_iter().map(Option::unwrap_or_default).collect();
    assert_eq!(cells, ["-2.0", "7", "1024.0", "", "", "2.0", "3.0", "1.0", ""]);
}
