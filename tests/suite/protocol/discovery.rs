use serde_json::{Value, json};

use super::{OTHER_KEY, shop};
use crate::harness::{Client, Database, Engine, KEY, Server, on_every_engine, policy};

async fn search(client: &Client, arguments: Value) -> Value {
    let reply = client.call("search_objects", arguments).await;
    assert!(!reply.is_error && reply.envelope().is_object(), "{}", reply.body);
    reply.result
}

async fn find(client: &Client, mut arguments: Value) -> Value {
    arguments["detail_level"] = "names".into();
    search(client, arguments).await["objects"].take()
}

async fn describes_types_keys_joins_and_treatments(engine: Engine) {
    let db = Database::with(
        engine,
        "CREATE TABLE people (id int PRIMARY KEY, email varchar(40) NOT NULL UNIQUE, ssn varchar(11) UNIQUE, born date);
         CREATE TABLE vaults (id int PRIMARY KEY);
         CREATE TABLE visits (id int PRIMARY KEY, person int, vault int,
             FOREIGN KEY (person) REFERENCES people (id), FOREIGN KEY (vault) REFERENCES vaults (id));
         CREATE VIEW recent AS SELECT id FROM visits",
    )
    .await;
    let tables = "[{name: people, allow: [id], tokenize: [{column: email, lookup: true}],
                    generalize: [{column: born, to: year}]},
                   {name: visits, allow: ['*'], rows: 'id = :tenant'}, {name: recent, allow: [id]}]";
    let server = Server::start(&(db.tool("db") + &policy("db", tables))).await;
    let client = server.client(KEY);

    assert_eq!(find(&client, json!({})).await, json!(["people", "recent", "visits"]));
    assert_eq!(find(&client, json!({"object_type": "views"})).await, json!(["recent"]));
    assert_eq!(find(&client, json!({"object_type": "schema"})).await.as_array().unwrap().len(), 1);
    assert_eq!(
        search(&client, json!({"pattern": "people"})).await["objects"],
        json!([{"name": "people", "columns": ["id", "email", "born"], "handling": {"born": "year", "email": "tokenized"}}])
    );

    let full = search(&client, json!({"detail_level": "full"})).await;
    let (people, visits) = (&full["objects"][0], &full["objects"][2]);
    assert_eq!((&people["primary_key"], &people["unique_keys"]), (&json!(["id"]), &json!([["email"]])));
    let email = &people["columns"][1];
    assert!(email["type"].as_str().unwrap().ends_with("(40)"), "{email}");
    assert_eq!(
        (&email["treatment"], &email["lookup"], email.get("nullable")),
        (&json!("tokenized"), &json!(true), None)
    );
    assert_eq!((&visits["joins"], &visits["filtered"]), (&json!(["visits.person = people.id"]), &json!(true)));
    assert_eq!(full["objects"][1]["view"], true);
    assert!(full["usage"]["tokenized"].as_str().unwrap().contains("GROUP BY"));
    assert!(full["usage"]["year"].as_str().unwrap().contains("first day"));
    assert!(!full.to_string().contains("ssn") && !full.to_string().contains("vaults"), "{full}");

    let columns = search(&client, json!({"table": "VISITS", "pattern": "person", "detail_level": "full"})).await;
    assert_eq!(columns["objects"][0]["joins"], json!(["visits.person = people.id"]));
}
on_every_engine!(describes_types_keys_joins_and_treatments);

async fn gives_comments_and_other_schemas(engine: Engine) {
    let db = Database::with(
        engine,
        "CREATE SCHEMA sales; CREATE SCHEMA vault; CREATE TABLE sales.deals (id int); CREATE TABLE vault.deals (id int);
         CREATE TABLE deals (n int); COMMENT ON TABLE sales.deals IS 'Closed deals'; COMMENT ON COLUMN sales.deals.id IS '№'",
    )
    .await;
    let tables = "[{name: 'sales.*', allow: ['*']}, {name: deals, allow: [n]}]";
    let server = Server::start(&(db.tool("db") + &policy("db", tables))).await;
    let client = server.client(KEY);
    assert_eq!(find(&client, json!({"object_type": "schema"})).await, json!(["public", "sales"]));
    assert_eq!(find(&client, json!({"pattern": "sales.%"})).await, json!(["sales.deals"]));
    assert_eq!(find(&client, json!({"table": "sales.deals"})).await, json!(["sales.deals.id"]));
    assert_eq!(find(&client, json!({"schema": "vault"})).await, json!([]));
    let deals = &search(&client, json!({"schema": "sales", "detail_level": "full"})).await["objects"][0];
    assert_eq!((&deals["comment"], &deals["columns"][0]["comment"]), (&json!("Closed deals"), &json!("№")));
}
crate::harness::on_engines!(gives_comments_and_other_schemas: postgres = Postgres);

#[tokio::test]
async fn a_pattern_is_text_and_finds_only_what_the_role_sees() {
    let (_db, server) = shop().await;
    let client = server.client(KEY);
    for (pattern, expected) in [
        ("CUST", json!(["customers"])),
        ("%ers", json!(["customers", "orders"])),
        ("o*", json!(["orders"])),
        ("_rders", json!(["orders"])),
        ("\\_rders", json!([])),
        ("products", json!([])),
        ("'; DROP TABLE orders; --", json!([])),
        ("(.+)[", json!([])),
    ] {
        assert_eq!(find(&client, json!({"pattern": pattern})).await, expected, "{pattern}");
    }
    assert_eq!(find(&client, json!({"object_type": "column", "pattern": "ssn"})).await, json!([]));
    assert_eq!(
        find(&client, json!({"object_type": "column", "pattern": "customers.e%"})).await,
        json!(["customers.email"])
    );
    assert_eq!(client.call("search_objects", json!({"pattern": "%".repeat(9000)})).await.class(), "invalid_input");

    let refusal = async |key: &str, name: &str| {
        let reply = client.call("search_objects", json!({key: name})).await;
        (reply.class().to_owned(), reply.message().replace(name, "?"))
    };
    assert_eq!(refusal("table", "products").await, refusal("table", "zeppelins").await);
    assert!(refusal("table", "ordrs").await.1.contains("orders"));
    assert_eq!(refusal("connection", "nowhere").await.0, "not_permitted");
}

#[tokio::test]
async fn pages_cover_five_thousand_tables_once() {
    let script: String = (0..5000).map(|n| format!("CREATE TABLE t{n:04} (id int, name text);")).collect();
    let db = Database::with(Engine::Sqlite, &format!("BEGIN; {script} COMMIT")).await;
    let server = Server::start(&(db.tool("db") + &policy("db", "[{name: '*', allow: ['*']}]"))).await;
    let client = server.client(KEY);
    let (mut found, mut offset) = (Vec::new(), json!(0));
    while !offset.is_null() {
        let mut page = search(&client, json!({"detail_level": "names", "limit": "900", "offset": offset})).await;
        offset = page["next_offset"].take();
        assert_eq!((&page["total"], &page["truncated"]), (&json!(5000), &json!(!offset.is_null())));
        assert_eq!(page["evidence"]["complete"], offset.is_null());
        found.append(page["objects"].as_array_mut().unwrap());
    }
    assert_eq!(found, (0..5000).map(|n| json!(format!("t{n:04}"))).collect::<Vec<_>>());
}

#[tokio::test]
async fn operations_connections_and_instructions_are_the_callers_own() {
    let (_db, server) = shop().await;
    let (support, catalog) = (server.client(KEY), server.client(OTHER_KEY).role("catalog"));
    let operations = search(&support, json!({"object_type": "operation", "detail_level": "full"})).await;
    assert_eq!(operations["objects"][0]["name"], "orders_of");
    assert_eq!(operations["objects"][0]["parameters"]["properties"]["customer"]["type"], "integer");
    assert_eq!(find(&catalog, json!({"object_type": "operation"})).await, json!([]));

    assert_eq!(
        support.call("list_connections", json!({})).await.result["connections"],
        json!([{"name": "shop/prod/main", "description": "A shop.", "engine": "SQLite", "time_zone": "UTC",
                "role": "support", "query": true, "operations": ["orders_of"]}])
    );
    let greeting = support.request("server/discover", json!({})).await;
    let instructions = greeting.rpc["result"]["instructions"].as_str().unwrap();
    for taught in ["shop/prod/main", "SQLite", "UTC", "one execute call", "tok_"] {
        assert!(instructions.contains(taught), "{instructions}");
    }
}
