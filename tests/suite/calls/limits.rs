//! A result that hit a limit says so, and the limits hold while rows stream.

use serde_json::json;

use super::{EVERYTHING, NUMBERS, batch, on_each_kind, on_servers, serve};
use crate::harness::{Database, Engine, Server};

async fn truncation_is_exact(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let (_server, client) = serve(&db, "limits: {rows: 10}", EVERYTHING).await;
    for (sql, limit, rows, truncated) in [
        ("SELECT i FROM n WHERE i < 10", 100, 10, false),
        ("SELECT i FROM n WHERE i < 11", 100, 10, true),
        ("SELECT i FROM n LIMIT 10", 100, 10, false),
        ("SELECT i FROM n LIMIT 11", 100, 10, true),
        ("SELECT i FROM n LIMIT 3", 3, 3, false),
        ("SELECT i FROM n LIMIT 4", 3, 3, true),
        ("SELECT i FROM d UNION ALL SELECT 10", 100, 10, true),
    ] {
        let reply = client.execute(json!({"queries": [{"name": "q", "sql": sql}], "limit": limit})).await;
        let result = reply.only();
        assert_eq!(
            (reply.rows().len(), &result["rows"], &result["truncated"]),
            (rows, &json!(rows), &json!(truncated)),
            "{sql}"
        );
        assert_eq!(result["next_offset"], json!(truncated.then_some(rows)), "{sql}");
        assert_eq!(reply.result["evidence"]["complete"], !truncated, "{sql}");
        assert_eq!(reply.envelope()["result"]["q"]["truncated_by"], json!(truncated.then_some("rows")), "{sql}");
    }
}
on_each_kind!(truncation_is_exact);

async fn pages_cut_by_bytes_add_up_to_the_whole(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let (_server, client) = serve(&db, "limits: {bytes: 300}", EVERYTHING).await;
    let sql = "SELECT i FROM n ORDER BY i LIMIT 200 OFFSET 50";
    for format in ["tsv", "json"] {
        let (mut offset, mut seen) = (json!(0), Vec::<u64>::new());
        while !offset.is_null() {
            let reply = client
                .execute(json!({"queries": [{"name": "q", "sql": sql}], "offset": offset, "format": format}))
                .await;
            match reply.only()["data"].as_array() {
                Some(rows) => seen.extend(rows.iter().map(|row| row["i"].as_u64().unwrap())),
                None => seen.extend(reply.data().lines().skip(1).map(|line| line.parse::<u64>().unwrap())),
            }
            offset = reply.only()["next_offset"].clone();
            let outcome = &reply.envelope()["result"]["q"];
            assert!(outcome["bytes"].as_u64().unwrap() <= 300);
            assert_eq!(outcome["truncated_by"], json!((!offset.is_null()).then_some("bytes")));
        }
        assert_eq!(seen, (50..250).collect::<Vec<_>>());
    }
}
on_each_kind!(pages_cut_by_bytes_add_up_to_the_whole);

fn peak_megabytes(server: &Server) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
}

async fn huge_results_stay_out_of_memory(engine: Engine) {
    let db = Database::with(engine, NUMBERS).await;
    let text = |length: u32| match engine {
        Engine::Sqlite => format!("replace(hex(zeroblob({length} / 2 + i * 0)), '0', 'x')"),
        _ => format!("repeat('x', {length} + i * 0)"),
    };
    let views = format!(
        "CREATE VIEW many AS SELECT a.i, b.i AS j, d.i AS k FROM n a, n b, d;
         CREATE VIEW wide AS SELECT i, {} AS v FROM n; CREATE VIEW huge AS SELECT i, {} AS v FROM n WHERE i = 0",
        text(200_000),
        text(500_000_000),
    );
    db.run(&views).await;
    let tables = r#"tables: [{name: many, allow: ["*"]}, {name: wide, allow: ["*"]}, {name: huge, allow: ["*"]}]"#;
    let (server, client) = serve(&db, "limits: {timeout: 50s}", tables).await;
    assert_eq!(client.query("SELECT 1 AS a").await.data(), "a\n1");
    let before = peak_megabytes(&server);

    let reply = client.query("SELECT * FROM many").await;
    assert_eq!((&reply.only()["rows"], &reply.only()["truncated"]), (&json!(1000), &json!(true)));
    let reply = client.query("SELECT * FROM wide").await;
    assert_eq!((&reply.only()["rows"], &reply.only()["truncated"]), (&json!(5), &json!(true)));
    let reply = batch(&client, &["SELECT * FROM wide", "SELECT v FROM huge", "SELECT 1 AS a"]).await;
    let results = &reply.result["results"];
    assert_eq!(results["q0"]["rows"], 5);
    assert_eq!(results["q1"]["error"]["class"], "query_exceeded_policy", "{}", results["q1"]);
    assert_eq!(results["q2"]["data"], "a\n1");

    // A debug build's own code takes tens of megabytes.
    if let (Some(before), Some(after)) = (before, peak_megabytes(&server)) {
        assert!(after - before < 60, "from {before} MB to {after} MB");
    }
}
on_each_kind!(huge_results_stay_out_of_memory);

async fn cost_applies_only_where_no_rows_are_hidden(engine: Engine) {
    let analyze = if engine.is_postgres() { "ANALYZE" } else { "ANALYZE TABLE n, m" };
    let db = Database::with(engine, &format!("{NUMBERS} CREATE TABLE m AS SELECT i FROM n; {analyze}")).await;
    let tables = r#"tables: [{name: n, allow: [i]}, {name: m, allow: [i], rows: "i < 100 AND i <> :tenant"}]"#;
    let (_server, client) = serve(&db, "limits: {cost: 2000}", tables).await;
    let product = |table| format!("SELECT count(*) AS c FROM {table} a, {table} b WHERE a.i + b.i >= 0");
    let reply = batch(&client, &[&product("n"), "SELECT i FROM n WHERE i = 7", &product("m")]).await;
    let results = &reply.result["results"];
    let error = &results["q0"]["error"];
    assert_eq!((&error["class"], &error["completion"]), (&json!("query_exceeded_policy"), &json!("not_started")));
    assert_eq!((&results["q1"]["data"], &results["q2"]["data"]), (&json!("i\n7"), &json!("c\n9801")));
}
on_servers!(cost_applies_only_where_no_rows_are_hidden);
