use super::{assert_holds, json, run, shop};
use crate::harness::{Engine, on_every_engine};

async fn the_sql_shown_gives_what_the_role_gets(engine: Engine) {
    let (db, user) = shop(engine).await;
    let sql = "SELECT zip AS area FROM customers WHERE plan <> 'none' ORDER BY id";
    let explanation = json(&run(&user, "explain", &["--role", "support", "--format", "json", sql]).await);
    assert_eq!(explanation["decision"], "allowed");
    assert_eq!(explanation["tables"][0]["filter"], "tenant_id = :tenant");
    let source = serde_json::json!([{"table": "customers", "column": "zip", "treatment": "generalized to prefix 3"}]);
    assert_eq!((&explanation["outputs"][0]["name"], &explanation["outputs"][0]["sources"]), (&"area".into(), &source));

    let bare = db.rows(explanation["sql"].as_str().unwrap()).await;
    let served = run(&user, "query", &["--role", "support", "--attribute", "tenant=42", sql]).await.success();
    assert!(!bare.is_empty());
    assert_eq!(
        bare.iter().map(|row| row[0].as_deref().unwrap()).collect::<Vec<_>>(),
        served.lines().skip(1).collect::<Vec<_>>()
    );
}
on_every_engine!(the_sql_shown_gives_what_the_role_gets);

#[tokio::test]
async fn it_gives_the_decision_and_the_lineage_in_words() {
    let (_db, user) = shop(Engine::Sqlite).await;
    let sql = "SELECT name, count(*) FROM customers WHERE email = 'a@b.example' GROUP BY name";
    assert_holds(
        &run(&user, "explain", &["--role", "support", "--attribute", "tenant=7", sql]).await.success(),
        &[
            "Allowed for the role support (tenant=7)",
            "as a token, from customers.name",
            "customers.email (tokenized",
            "Lookups spent",
        ],
    );
    let refused = run(&user, "explain", &["--role", "analyst", "SELECT hex(ssn) AS x FROM customers"]).await;
    assert_eq!(refused.code, Some(3));
    assert_holds(&refused.stdout, &["Refused for the role analyst", "not_permitted: No column \"ssn\""]);
    assert_holds(&run(&user, "explain", &["--role", "nobody", "SELECT 1"]).await.stderr, &["analyst, support"]);
}

#[tokio::test]
async fn it_turns_no_token_back() {
    let (db, user) = shop(Engine::Sqlite).await;
    let tokens =
        run(&user, "query", &["--attribute", "tenant=42", "SELECT email FROM customers ORDER BY id"]).await.success();
    let token = tokens.lines().nth(1).unwrap();
    let explanation =
        run(&user, "explain", &[&format!("SELECT id FROM customers WHERE email = '{token}'")]).await.success();
    assert_holds(&explanation, &[token]);
    assert!(!explanation.contains(&db.value("SELECT email FROM customers WHERE tenant_id = 42 ORDER BY id").await));
}
