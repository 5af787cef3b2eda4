//! Everything between the outside world and a call: MCP, identity, discovery and the command line.

mod arguments;
mod clients;
mod commands;
mod discovery;
mod http;
mod issuer;
mod laptop;
mod lifecycle;
mod oidc;
mod stdio;

use crate::harness::{Database, Engine, KEY, Server, api_key, policy_with};

const SHOP: &str =
    concat!(include_str!("../../examples/shop/schema.sql"), include_str!("../../examples/shop/data.sql"));

/// Holds `support` as tenant 7, and `catalog`. [`KEY`] holds only `support`, as tenant 42.
const OTHER_KEY: &str = "other-key";

const TOOL: &str = "
    connection: shop/prod/main
    description: A shop.
    operations:
      - name: orders_of
        description: A customer's orders.
        parameters: [{name: customer, type: integer}]
        sql: SELECT id, status FROM orders WHERE customer_id = :customer ORDER BY id";

/// The example's data, in which the support role has `subjects`.
fn shop_manifests(db: &Database, subjects: &str) -> String {
    let other = api_key(OTHER_KEY, "");
    let roles = format!(
        "
        roles:
          - name: support
            subjects: [{subjects}]
            query: true
            operations: [orders_of]
            tables:
              - name: customers
                rows: tenant_id IN (:tenant)
                allow: [id, city]
                tokenize: [{{column: email, lookup: true}}]
                generalize: [{{column: dob, to: year}}]
                redact: [notes]
              - {{name: orders, through: {{column: customer_id, table: customers}}, allow: ['*']}}
          - name: catalog
            subjects: [{other}]
            query: true
            tables: [{{name: products, verbatim: [id, name]}}]"
    );
    db.tool_with("shop", TOOL) + &policy_with("shop", &roles)
}

async fn shop_database() -> (Database, String) {
    let db = Database::with(Engine::Sqlite, &format!("BEGIN; {SHOP} COMMIT")).await;
    let subjects = format!("{}, {}", api_key(KEY, "tenant: '42'"), api_key(OTHER_KEY, "tenant: '7'"));
    let manifests = shop_manifests(&db, &subjects);
    (db, manifests)
}

async fn shop() -> (Database, Server) {
    let (db, manifests) = shop_database().await;
    (db, Server::start(&manifests).await)
}

fn names(tools: &[serde_json::Value]) -> Vec<&str> {
    tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}
