use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::shop;
use crate::harness::KEY;

const SQL: &str = "SELECT id FROM customers WHERE id < 3 ORDER BY id";
const ANSWER: &str = "id\n1\n2";

#[tokio::test]
async fn queries_are_read_in_every_form_and_as_json_strings() {
    let (_db, server) = shop().await;
    let client = server.client(KEY);
    for (queries, expected) in [
        (json!([{"name": "a", "sql": SQL}, {"name": "b", "sql": SQL}]), &["a", "b"][..]),
        (json!({"z": {"sql": SQL}, "a": {"sql": SQL, "connection": "shop/prod/main"}}), &["z", "a"]),
        (json!({"a": SQL, "b": SQL}), &["a", "b"]),
        (json!([SQL, {"sql": SQL}, {"c": SQL}]), &["q1", "q2", "c"]),
        (json!([json!({"name": "a", "sql": SQL}).to_string()]), &["a"]),
        (json!({"a": json!({"sql": SQL}).to_string()}), &["a"]),
        (json!({"name": "a", "sql": SQL, "connection": null}), &["a"]),
        (json!({"name": "n", "query": SQL}), &["n"]),
        (json!({"query": SQL, "b": SQL}), &["query", "b"]),
        (json!({"sql": {"sql": SQL}}), &["sql"]),
        (json!([{"name": 1, "query": SQL}]), &["1"]),
        (json!([{"name": "say \"hé\"\n", "sql": SQL}]), &["say \"hé\"\n"]),
        (json!(SQL), &["q1"]),
    ] {
        for queries in [queries.clone(), queries.to_string().into()] {
            let reply = client.execute(json!({"queries": queries})).await;
            let results = reply.result["results"].as_object().unwrap_or_else(|| panic!("{queries}: {}", reply.body));
            assert_eq!(results.keys().collect::<Vec<_>>(), expected, "{queries}");
            assert!(results.values().all(|result| result["data"] == ANSWER), "{queries}: {}", reply.text);
        }
    }
}

#[tokio::test]
async fn other_arguments_are_forgiving() {
    let (_db, server) = shop().await;
    let client = server.client(KEY);
    let parts = json!({"project": "shop", "env": "prod", "db": "main"});
    for (arguments, expected) in [
        (json!({"sql": SQL}), ANSWER),
        (json!({"sql": format!("{SQL};")}), ANSWER),
        (json!({"sql": format!("-- first\n{SQL}; -- last")}), ANSWER),
        (json!({"sql": format!("{SQL} /* last */ ;\r\n")}), ANSWER),
        (json!({"sql": SQL, "connection": "shop/prod/main"}), ANSWER),
        (json!({"sql": SQL, "connection": parts}), ANSWER),
        (json!({"sql": SQL, "connection": parts.to_string()}), ANSWER),
        (json!({"sql": SQL, "connection": "", "queries": null, "format": null, "limit": "", "merge": ""}), ANSWER),
        (json!({"sql": SQL, "queries": []}), ANSWER),
        (json!({"sql": SQL, "queries": {}, "connection": {}}), ANSWER),
        (json!({"sql": SQL, "limit": "1", "offset": " 1 ", "format": "TSV"}), "id\n2"),
        (json!({"sql": SQL, "limit": 1.0, "offset": 0}), "id\n1"),
        (json!({"sql": SQL, "limit": 99_999_999_999_u64}), ANSWER),
    ] {
        assert_eq!(client.execute(arguments.clone()).await.data(), expected, "{arguments}");
    }
}

#[tokio::test]
async fn arguments_may_be_absent_null_or_a_json_string() {
    let (_db, server) = shop().await;
    let client = server.client(KEY);
    for (tool, key) in [("list_connections", "connections"), ("search_objects", "objects")] {
        assert!(client.request("tools/call", json!({"name": tool})).await.result[key].is_array());
        assert!(client.call(tool, Value::Null).await.result[key].is_array());
    }
    assert_eq!(client.execute(json!({"sql": SQL}).to_string().into()).await.data(), ANSWER);
    assert_eq!(client.request("tools/call", json!({"name": "execute"})).await.class(), "invalid_input");
}

#[tokio::test]
async fn anything_else_gets_a_receipt_that_shows_the_right_form() {
    let (_db, server) = shop().await;
    let client = server.client(KEY);
    for (arguments, cause) in [
        (json!(SQL), "must be a JSON object"),
        (json!([SQL]), "must be a JSON object"),
        (json!(5), "must be a JSON object"),
        (json!({}), "There is no query"),
        (json!({"queries": []}), "There is no query"),
        (json!({"queries": 7}), "needs its SQL as a string"),
        (json!({"queries": [{"name": "a"}]}), "needs its SQL as a string"),
        (json!({"queries": [{"name": "a", "statement": SQL}]}), "\"statement\" is not a key"),
        (json!({"queries": "[{\"sql\": "}), "broken JSON"),
        (json!({"queries": [{"name": "a", "sql": SQL}, {"name": "a", "sql": SQL}]}), "Two queries are named \"a\""),
        (json!({"queries": [{"sql": SQL, "limit": 1}]}), "\"limit\" is not a key"),
        (json!({"queries": [SQL], "sql": SQL}), "not both"),
        (json!({"querys": [SQL]}), "did you mean"),
        (json!({"sql": SQL, "limit": -1}), "whole number"),
        (json!({"sql": SQL, "limit": "NaN"}), "whole number"),
        (json!({"sql": SQL, "offset": 1.5}), "whole number"),
        (json!({"sql": SQL, "format": "xml"}), "one of tsv, json"),
        (json!({"sql": SQL, "connection": {"project": "shop"}}), "\"connection\" must be"),
    ] {
        let reply = client.execute(arguments.clone()).await;
        assert_eq!((reply.status, reply.is_error, reply.class()), (200, true, "invalid_input"), "{arguments}");
        assert!(reply.message().contains(cause), "{arguments}: {}", reply.message());
        assert!(reply.message().contains(r#"{"queries":[{"name":"#), "{}", reply.message());
        assert_eq!(reply.error()["operation_id"], reply.envelope()["operation_id"]);
    }
}

#[tokio::test]
async fn random_arguments_always_get_a_tool_result() {
    fn value(random: &mut StdRng, depth: u32) -> Value {
        const KEYS: [&str; 10] =
            ["queries", "sql", "name", "connection", "limit", "offset", "pattern", "table", "", "é"];
        let leaves =
            [json!(null), json!(true), json!(-1), json!(1e300), json!(SQL), json!("\""), json!("%\\"), json!("")];
        let length = random.random_range(0..3);
        let kinds = match depth {
            0 => 2..3,
            1..4 => 0..4,
            _ => 0..1,
        };
        match random.random_range(kinds) {
            0 => leaves[random.random_range(0..leaves.len())].clone(),
            1 => (0..length).map(|_| value(random, depth + 1)).collect(),
            2 => (0..=length).map(|_| (KEYS[random.random_range(0..KEYS.len())], value(random, depth + 1))).collect(),
            _ => value(random, depth + 1).to_string().into(),
        }
    }
    let (_db, server) = shop().await;
    let client = server.client(KEY);
    let mut random = StdRng::seed_from_u64(6);
    for tool in ["execute", "search_objects"].into_iter().cycle().take(300) {
        let arguments = value(&mut random, 0);
        let reply = client.call(tool, arguments.clone()).await;
        assert!(reply.result["evidence"]["operation_id"].is_string(), "{arguments}: {}", reply.body);
        assert!(!reply.text.contains(r#""class":"internal""#), "{arguments}: {}", reply.text);
    }
}

#[tokio::test]
async fn advertised_schemas_are_plain() {
    fn check(schema: &Value) {
        let fields = schema.as_object().unwrap();
        assert!(schema["type"].is_string(), "{schema}");
        assert!(["anyOf", "oneOf", "allOf", "$ref", "$defs"].iter().all(|key| !fields.contains_key(*key)), "{schema}");
        match schema["type"].as_str().unwrap() {
            "array" => check(&schema["items"]),
            "object" => schema["properties"].as_object().unwrap().values().for_each(check),
            _ => {}
        }
    }
    let (_db, server) = shop().await;
    let tools = server.client(KEY).tools().await;
    assert_eq!(super::names(&tools), ["execute", "search_objects", "list_connections", "orders_of"]);
    for tool in &tools {
        check(&tool["inputSchema"]);
        assert_eq!(tool["annotations"]["readOnlyHint"], true, "{tool}");
    }
}

#[tokio::test]
async fn a_result_is_one_compact_object_and_json_is_also_structured() {
    let (_db, server) = shop().await;
    let client = server.client(KEY);
    let tsv = client.query(SQL).await;
    assert_eq!(tsv.rpc["result"]["content"].as_array().unwrap().len(), 1);
    assert_eq!(tsv.text, tsv.result.to_string());
    assert!(tsv.rpc["result"].get("structuredContent").is_none());

    let json = client.execute(json!({"sql": SQL, "format": "json"})).await;
    assert_eq!(json.only()["data"], json!([{"id": 1}, {"id": 2}]));
    assert_eq!(json.rpc["result"]["structuredContent"], json.result);

    let decoys = r#"SELECT '"structuredContent":{}' AS a, '"rowveil.dev/evidence":{}' AS b"#;
    let json = client.execute(json!({"queries": {"rowveil.dev/evidence": decoys}, "format": "json"})).await;
    assert_eq!(json.only()["data"][0]["a"], r#""structuredContent":{}"#);
    assert_eq!(json.rpc["result"]["structuredContent"], json.result);
    assert_eq!(json.envelope()["operation_id"], json.result["evidence"]["operation_id"]);
}
