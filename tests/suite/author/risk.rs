use serde_json::json;

use super::{assert_holds, json, run, user_with};
use crate::harness::{Database, Engine, on_every_engine, policy, policy_with};

/// Tenant 1 has twelve people: six born in each of two years, in different months, and spread over three postal codes.
async fn clinic(engine: Engine) -> Database {
    let script = "
        CREATE TABLE addresses (id int PRIMARY KEY, zip varchar(5));
        INSERT INTO addresses VALUES (0, '94110'), (1, '94111'), (2, '94112');
        CREATE TABLE patients (id int PRIMARY KEY, tenant_id int, name varchar(20), dob date, gender varchar(1), shoe int,
                               address_id int, FOREIGN KEY (address_id) REFERENCES addresses (id));
        INSERT INTO patients VALUES (99, 2, 'other', '1950-01-01', 'm', 40, 0)";
    let db = Database::with(engine, script).await;
    let rows =
        (0..12).map(|n| format!("({n}, 1, 'p{n}', '198{}-{:02}-15', 'f', {}, {})", n % 2, n + 1, 36 + n / 11, n % 3));
    db.run(&format!("INSERT INTO patients VALUES {}", rows.collect::<Vec<_>>().join(", "))).await;
    db
}

fn manifests(db: &Database, patients: &str, addresses: &str) -> String {
    let patients =
        format!(r#"{{name: patients, rows: "tenant_id = :tenant", tokenize: [{{column: name}}], {patients}}}"#);
    db.tool("t") + &policy("t", &format!("[{patients}, {{name: addresses, {addresses}}}]"))
}

async fn the_advice_reaches_k_when_it_is_followed(engine: Engine) {
    let db = clinic(engine).await;
    let user = user_with(&manifests(&db, "allow: [id, dob, gender, address_id]", "allow: [id, zip]"));
    let outcome = run(&user, "risk", &["--format", "json", "--strict"]).await;
    let report = json(&outcome);
    let [found] = report["assessments"].as_array().unwrap().as_slice() else { panic!("{report}") };
    assert_eq!(outcome.code, Some(3));
    assert_eq!(found["quasi_identifiers"], json!(["dob", "gender", "addresses.zip"]));
    assert_eq!((&found["people"], &found["unique_percent"]), (&12.into(), &100.0.into()), "{report}");
    let steps =
        json!([{"column": "dob", "generalize": "to: year"}, {"column": "addresses.zip", "generalize": "prefix: 4"}]);
    assert_eq!(found["remedy"], json!({"steps": steps, "is_least": true}));

    let patients = "allow: [id, gender, address_id], generalize: [{column: dob, to: year}]";
    let user = user_with(&manifests(&db, patients, "allow: [id], generalize: [{column: zip, prefix: 4}]"));
    let report = json(&run(&user, "risk", &["--format", "json", "--strict"]).await);
    assert_eq!(
        (&report["passed"], &report["assessments"][0]["group_sizes"]),
        (&true.into(), &json!([{"size": 6, "groups": 2}]))
    );
    assert_holds(&run(&user, "risk", &["--k", "7"]).await.success(), &["k = 7: hide dob."]);
    assert_holds(&run(&user, "risk", &["--k", "13"]).await.success(), &["No generalization reaches k = 13"]);
}
on_every_engine!(the_advice_reaches_k_when_it_is_followed);

#[tokio::test]
async fn it_takes_chosen_columns_and_a_limit_on_the_unique_share() {
    let db = clinic(Engine::Sqlite).await;
    let user = user_with(&manifests(&db, "allow: [shoe, dob]", "allow: [id]"));
    let report = run(&user, "risk", &["--quasi", "patients.shoe,gender", "--max-unique", "10%"]).await.success();
    assert_holds(
        &report,
        &[
            "1 of 12 people (8.3%) are unique on shoe.",
            "despite the tokens for name.",
            "Tokenizing names is not de-identification",
        ],
    );
    assert_eq!(run(&user, "risk", &["--quasi", "shoe", "--max-unique", "8"]).await.code, Some(3));
    assert_holds(&run(&user, "risk", &["--attribute", "tenant=2"]).await.success(), &["(tenant=2)", "1 of 1 people"]);
    assert_holds(&run(&user, "risk", &["--quasi", "sheo"]).await.stderr, &["no such column"]);
}

#[tokio::test]
async fn what_was_not_measured_or_is_named_outright_does_not_pass() {
    let db = clinic(Engine::Sqlite).await;
    let role =
        |rule: &str| db.tool("t") + &policy_with("t", &format!("roles: [{{name: r, query: true, tables: [{rule}]}}]"));
    for (rule, code, words) in [
        (r#"{name: patients, rows: "tenant_id = :tenant", allow: [gender]}"#, 3, "--attribute tenant=VALUE"),
        ("{name: patients, allow: [name]}", 3, "identified outright by name"),
        ("{name: patients, rows: 'nothing = 1', allow: [dob]}", 1, "does not fit the schema"),
    ] {
        let outcome = run(&user_with(&role(rule)), "risk", &["--strict"]).await;
        assert_eq!(outcome.code, Some(code), "{outcome:?}");
        assert_holds(&(outcome.stdout + &outcome.stderr), &[words]);
    }
}

#[tokio::test]
async fn a_date_kept_as_text_and_a_second_address_count_too() {
    let script = "
        CREATE TABLE addresses (id int PRIMARY KEY, zip text);
        INSERT INTO addresses VALUES (1, '10115'), (2, '10117');
        CREATE TABLE users (id int, dob text, home int REFERENCES addresses, work int REFERENCES addresses, notes);
        INSERT INTO users VALUES (1, '1990-01-05', 1, 1, 'a'), (2, '1990-07-09', 1, 2, 'b')";
    let db = Database::with(Engine::Sqlite, script).await;
    let user = user_with(&(db.tool("t") + &policy("t", r#"[{name: "*", allow: ["*"]}]"#)));
    let report = run(&user, "risk", &["--k", "2"]).await.success();
    assert_holds(&report, &["generalize dob with to: year; generalize addresses.zip with prefix: 4."]);
    let draft = super::treatments(&user.run(&["init", &db.url]).await.success());
    assert_eq!((&*draft["users.dob"], &*draft["users.notes"]), ("year", "redact"));
}
