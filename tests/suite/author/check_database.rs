//! `check` against a database.

use super::{assert_holds, json, run, shop, user_with};
use crate::harness::{Database, Engine, on_engines, on_every_engine, policy, policy_with};

/// Each finding as `severity code: message`, but for those about the administrator's rights.
async fn findings(manifests: &str) -> Vec<String> {
    findings_with(manifests, &["--ignore", "excess-rights"]).await
}

async fn findings_with(manifests: &str, more: &[&str]) -> Vec<String> {
    let arguments = [&["--format", "json", "--ignore", "unlisted-variable"], more].concat();
    let report = json(&run(&user_with(manifests), "check", &arguments).await);
    assert!(report["connections"][0]["engine"].is_string(), "{report}");
    let each = report["diagnostics"].as_array().unwrap().iter().map(|found| {
        assert_ne!(found["suggestion"], "");
        let [severity, code, message] = ["severity", "code", "message"].map(|key| found[key].as_str().unwrap());
        format!("{severity} {code}: {message}")
    });
    each.collect()
}

/// The findings are exactly these, each given by some of its parts.
#[track_caller]
fn assert_found(findings: &[String], expected: &[&[&str]]) {
    for parts in expected {
        assert!(findings.iter().any(|it| parts.iter().all(|part| it.contains(part))), "no {parts:?} in {findings:#?}");
    }
    assert_eq!(findings.len(), expected.len(), "{findings:#?}");
}

async fn the_example_is_clean_and_gets_a_page(engine: Engine) {
    let (_db, user) = shop(engine).await;
    let report = run(&user, "check", &["--strict", "--ignore", "excess-rights", "--html", "page.html"]).await.success();
    assert_holds(&report, &["against", "0 errors, 0 warnings"]);
    let page = std::fs::read_to_string(user.home().join("page.html")).unwrap();
    assert_holds(
        &page,
        &["ssn", "tenant_id = :tenant", "generalized to year", "<svg", "are unique on", "not de-identification"],
    );
}
on_every_engine!(the_example_is_clean_and_gets_a_page);

#[tokio::test]
async fn a_misfit_is_an_error_at_its_own_line() {
    let (_db, user) = shop(Engine::Sqlite).await;
    let original = std::fs::read_to_string(user.home().join("m.yaml")).unwrap();
    for (from, to, expected) in [
        ("{column: phone, suffix", "{column: phnoe, suffix", "did you mean \"phone\"?"),
        ("- name: coupons", "- name: cuopons", "did you mean \"coupons\"?"),
        ("through: {column: customer_id", "through: {column: buyer_id", "no column \"buyer_id\""),
    ] {
        let text = original.replace(from, to);
        user.write("m.yaml", &text);
        let outcome = run(&user, "check", &[]).await;
        let line = text.lines().position(|line| line.contains(to)).unwrap() + 1;
        assert_eq!(outcome.code, Some(3));
        assert_holds(&outcome.stdout, &[&format!("m.yaml:{line}: error[mismatch]: role support"), expected]);
        run(&user, "check", &["--offline"]).await.success();
    }
    user.write("m.yaml", original);
    assert_eq!(run(&user, "check", &["--url", "sqlite:absent.db"]).await.code, Some(4));
}

async fn keys_and_children_that_get_round_a_rule(engine: Engine) {
    let script = "
        CREATE TABLE members (code varchar(20) PRIMARY KEY, tenant_id int, api_token varchar(40));
        CREATE TABLE loans (id int, member_code varchar(20), FOREIGN KEY (member_code) REFERENCES members (code));
        CREATE TABLE fines (id int, member_code varchar(20), FOREIGN KEY (member_code) REFERENCES members (code));
        CREATE TABLE shelves (id int, tenant_id int)";
    let db = Database::with(engine, script).await;
    let tables = r#"[{name: members, rows: "tenant_id = :tenant", allow: ["*"], tokenize: [{column: code}]},
        {name: loans, allow: ["*"]}, {name: shelves, allow: [id]},
        {name: fines, through: {column: member_code, table: members}, tokenize: [{column: member_code}]}]"#;
    assert_found(
        &findings(&(db.tool("t") + &policy("t", tables))).await,
        &[
            &["warning exposed-key", "loans.member_code", "members.code"],
            &["warning token-classes", "fines.member_code", "members.code"],
            &["warning unfiltered-child", "loans", "members"],
            &["warning unfiltered-child", "shelves", "tenant_id"],
            &["warning plain-personal-data", "members.api_token"],
            &["note cross-tenant-unique", "members (code)"],
        ],
    );
}
on_every_engine!(keys_and_children_that_get_round_a_rule);

async fn a_view_is_followed_to_its_tables(engine: Engine) {
    let script = "
        CREATE TABLE t (id int PRIMARY KEY, tenant_id int, plan varchar(9), ssn varchar(11));
        CREATE TABLE prices (plan varchar(9), amount int, margin int);
        CREATE VIEW inner_view AS SELECT id, upper(ssn) AS x, plan FROM t;
        CREATE VIEW leaky AS SELECT x AS y FROM inner_view;
        CREATE VIEW trimmed AS SELECT id, x FROM inner_view;
        CREATE VIEW harmless AS SELECT plan, amount FROM prices";
    let db = Database::with(engine, script).await;
    let tables = r#"[{name: t, rows: "tenant_id = :tenant", allow: [id, plan]}, {name: prices, allow: [plan, amount]},
        {name: leaky, allow: ["*"]}, {name: harmless, allow: ["*"]},
        {name: trimmed, allow: [id], through: {column: id, table: t}}]"#;
    assert_found(
        &findings(&(db.tool("t") + &policy("t", tables))).await,
        &[&["warning view-reach", "leaky", "t.ssn (hidden)"], &["warning view-reach", "leaky", "rows of t"]],
    );
}
on_every_engine!(a_view_is_followed_to_its_tables);

async fn a_trusted_function_is_followed_to_its_tables(engine: Engine) {
    let db = Database::with(engine, "CREATE TABLE t (id int, tenant_id int, ssn varchar(11))").await;
    for (name, body) in [("peek", "(SELECT max(ssn) FROM t)"), ("wrapper", "peek()")] {
        db.run(&match engine.is_postgres() {
            true => format!("CREATE FUNCTION {name}() RETURNS text LANGUAGE sql AS 'SELECT {body}'"),
            false => format!("CREATE FUNCTION {name}() RETURNS text READS SQL DATA RETURN {body}"),
        })
        .await;
    }
    let role = r#"{name: r, query: true, functions: [{name: wrapper, trusted: true}, {name: peek}],
                   tables: [{name: t, rows: "tenant_id = 1", allow: [id]}]}"#;
    assert_found(
        &findings(&(db.tool("t") + &policy_with("t", &format!("roles: [{}]", role.replace('\n', " "))))).await,
        &[
            &["warning function-reach", "wrapper", "t.ssn"],
            &["warning function-reach", "wrapper", "rows of t"],
            &["error mismatch", "peek", "trusted: true"],
        ],
    );
}
on_engines!(a_trusted_function_is_followed_to_its_tables: postgres = Postgres, mariadb = MariaDb, mysql = MySql);

async fn keys_cascades_and_triggers_that_cross_tenants(engine: Engine) {
    let script = "
        CREATE TABLE teams (id int PRIMARY KEY, tenant_id int, slug varchar(20) UNIQUE, title varchar(20), UNIQUE (tenant_id, title));
        CREATE TABLE tasks (id int PRIMARY KEY, tenant_id int, team_id int, FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE CASCADE)";
    let db = Database::with(engine, script).await;
    db.run(match engine {
        Engine::Sqlite => "CREATE TRIGGER tidy AFTER DELETE ON teams BEGIN DELETE FROM tasks; END",
        Engine::MariaDb | Engine::MySql => "CREATE TRIGGER tidy AFTER DELETE ON teams FOR EACH ROW DELETE FROM tasks",
        Engine::Postgres | Engine::PostgresNewest => {
            "CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM tasks; RETURN NULL; END';
             CREATE TRIGGER tidy AFTER DELETE ON teams FOR EACH ROW EXECUTE FUNCTION tidy()"
        }
    })
    .await;
    let operations = r#"operations: [{name: drop_team, writes: true, sql: "DELETE FROM teams WHERE id = 1"},
                                     {name: broken, sql: "SELECT nothing FROM teams"}]"#;
    let rule = |name| format!(r#"{{name: {name}, rows: "tenant_id = :tenant", allow: ["*"]}}"#);
    let roles = format!(
        "roles: [{{name: r, operations: [drop_team, broken], tables: [{}, {}]}}]",
        rule("teams"),
        rule("tasks")
    );
    assert_found(
        &findings(&(db.tool_with("t", operations) + &policy_with("t", &roles))).await,
        &[
            &["warning cross-tenant-unique", "teams (slug)"],
            &["warning cross-tenant-cascade", "teams", "tasks"],
            &["warning cross-tenant-trigger", "tidy"],
            &["note cross-tenant-reference", "tasks (team_id)"],
            &["error operation", "broken", "nothing"],
        ],
    );
}
on_every_engine!(keys_cascades_and_triggers_that_cross_tenants);

async fn a_database_user_should_have_just_the_rights_that_the_tool_needs(engine: Engine) {
    let db = Database::with(engine, "CREATE TABLE shown (id int); CREATE TABLE payroll (id int)").await;
    let manifests = db.tool("t") + &policy("t", "[{name: shown, allow: [id]}]");
    assert_holds(&findings_with(&manifests, &[]).await.join("\n"), &["warning excess-rights", "that no tool needs"]);

    let name = &db.name;
    let password = if engine.is_postgres() { "PASSWORD" } else { "IDENTIFIED BY" };
    db.run(&format!("CREATE USER {name} {password} 'secret'; GRANT SELECT ON shown TO {name}")).await;
    let mut url = reqwest::Url::parse(&db.url).unwrap();
    url.set_username(name).and(url.set_password(Some("secret"))).unwrap();
    let least = findings_with(&manifests, &["--url", url.as_str()]).await;
    db.run(&format!("GRANT UPDATE, DELETE ON shown TO {name}; GRANT SELECT ON payroll TO {name}")).await;
    let more = findings_with(&manifests, &["--url", url.as_str()]).await;
    db.run(&format!("REVOKE SELECT ON shown FROM {name}")).await;
    let fewer = findings_with(&manifests, &["--url", url.as_str(), "--ignore", "excess-rights"]).await;
    db.run(&format!("DROP TABLE shown, payroll; DROP USER {name}")).await;
    assert_found(&least, &[]);
    assert_found(&more, &[&["excess-rights", "can read", "payroll"], &["excess-rights", "(DELETE, UPDATE) on shown"]]);
    assert_found(&fewer, &[&["missing-rights", "cannot read shown"]]);
}
on_engines!(a_database_user_should_have_just_the_rights_that_the_tool_needs: postgres = Postgres, postgres_newest = PostgresNewest, mariadb = MariaDb, mysql = MySql);
