use super::{SHOP_POLICY, SHOP_TOOL, assert_holds, json, user_with};
use crate::harness::{Database, Engine, Outcome, policy, policy_with, resource};

async fn diff(old: &str, new: &str, more: &[&str]) -> Outcome {
    let user = user_with(old);
    user.write("new.yaml", new);
    user.run(&[&["diff", "m.yaml", "new.yaml"], more].concat()).await
}

/// Going from `narrow` to `wide` widens with these words, and going back does not.
async fn assert_widens(narrow: &str, wide: &str, words: &str) {
    let (forth, back) = tokio::join!(diff(narrow, wide, &[]), diff(wide, narrow, &[]));
    assert_eq!((forth.code, back.code), (Some(3), Some(0)), "{words}: {forth:#?}\n{back:#?}");
    assert_holds(&forth.stdout, &[words]);
    assert_holds(&back.stdout, &["Access narrows"]);
}

fn shop() -> String {
    format!("{SHOP_TOOL}---\n{SHOP_POLICY}")
}

#[tokio::test]
async fn each_way_to_widen_is_named_and_its_reverse_narrows() {
    for (from, to, words) in [
        ("allow: [id, city, plan]", "allow: [id, city, plan, ssn]", "+ gains the column customers.ssn, plain"),
        ("allow: [code, percent]", "allow: [\"*\"]", "gains any other column of coupons"),
        ("allow: [code, percent]", "verbatim: [code, percent]", "coupons.code verbatim, which was plain"),
        ("{column: dob, to: year}", "{column: dob, to: month}", "generalized to month, which was generalized to year"),
        ("prefix: 3", "prefix: 4", "customers.zip generalized to prefix 4"),
        ("bucket: 1000", "bucket: 100", "Role analyst on shop/prod/main, held by ServiceAccount default/analyst-agent"),
        ("{column: name}", "{column: name, lookup: true}", "with lookup"),
        (
            "          rows: tenant_id = :tenant\n",
            "",
            "gains rows of orders: it no longer needs tenant_id = :tenant (in customers)",
        ),
        ("          through: {column: customer_id, table: customers}\n", "", "gains all rows of orders"),
        (
            "- name: products",
            "- {name: staff, allow: [id]}\n        - name: products",
            "gains the table staff, all rows: id",
        ),
        ("- name: products", "- {name: \"hr.*\", allow: [\"*\"]}\n        - name: products", "tables that match hr.*"),
        ("query: true", "query: true\n      functions: [{name: f, trusted: true}]", "gains the trusted function f"),
        ("subjects:", "subjects:\n        - serviceAccount: {name: x, namespace: z}", "is given to ServiceAccount z/x"),
        ("query: true", "query: true\n      tokenScope: analyst", "shares its tokens with the role analyst"),
        ("  roles:", "  roles:\n    - {name: new, query: true}", "gains the right to send its own SQL"),
        (
            "  policyRef:",
            "  limits: {lookupsPerMinute: 99}\n  policyRef:",
            "limits.lookupsPerMinute goes from 30 to 99",
        ),
    ] {
        assert!(shop().contains(from), "{from}");
        assert_widens(&shop(), &shop().replacen(from, to, 1), words).await;
    }
    assert_widens(SHOP_TOOL, &shop(), "gains the table customers, where tenant_id = :tenant").await;
}

#[tokio::test]
async fn what_cannot_be_ordered_widens_both_ways() {
    for (from, to) in [
        ("tenant: \"42\"", "tenant: \"7\""),
        ("tenant_id = :tenant", "tenant_id = :tenant AND plan = 'a' OR true"),
        ("bucket: 1000", "bucket: 1500"),
        ("suffix: 4", "prefix: 4"),
        ("key: url", "key: admin-url"),
    ] {
        let changed = shop().replacen(from, to, 1);
        assert_eq!(
            (diff(&shop(), &changed, &[]).await.code, diff(&changed, &shop(), &[]).await.code),
            (Some(3), Some(3)),
            "{to}"
        );
    }
}

#[tokio::test]
async fn layout_and_labels_change_nothing() {
    let rewritten = shop()
        .replace("version: \"1\"", "version: \"2\"")
        .replace("[id, city, plan]", "[plan, id, city]")
        .replace("tenant_id = :tenant", "(tenant_id=:tenant)")
        .replace("{column: name}", "{column: name, class: name}")
        .replace(
            "include: [catalog]\n      tables:",
            "tables:\n        - {name: products, verbatim: [id, name, category, price]}",
        );
    assert_eq!(diff(&shop(), &rewritten, &[]).await.success(), "Access does not change.\n");
}

#[tokio::test]
async fn rules_are_compared_by_their_effect() {
    let all = r#"{name: "*", allow: ["*"]}"#;
    let filtered = |rows: &str| format!(r#"[{{name: t, rows: "{rows}", allow: [a]}}]"#);
    for (narrow, wide, words) in [
        (format!("[{all}, {{name: payroll, hide: ['*']}}]"), format!("[{all}]"), "gains the table payroll"),
        (format!("[{all}, {{name: 'hr_*', hide: ['*']}}]"), format!("[{all}]"), "gains the tables that match hr_*"),
        ("[{name: t, allow: ['*'], hide: [ssn]}]".into(), "[{name: t, allow: ['*']}]".into(), "gains the column t.ssn"),
        (
            "[{name: t, allow: ['*'], hide: [ssn]}]".into(),
            "[{name: t, allow: ['*'], hide: [ssn], mayBeAbsent: true}]".into(),
            "may see t unprotected after a rename",
        ),
        ("[{name: t, allow: [a]}]".into(), format!("[{all}]"), "gains the tables that match *"),
        (filtered("b = 1 and (a = 2 OR a = 3)"), filtered("a = 2 or a = 3"), "no longer needs b = 1"),
        (
            "[{name: 'audit_*', hide: ['*']}, {name: '*_log', allow: [a]}]".into(),
            "[{name: '*_log', allow: [a]}]".into(),
            "gains the tables that match audit_*_log",
        ),
    ] {
        assert_widens(&policy("p", &narrow), &policy("p", &wide), words).await;
    }
    let claims = |claims: &str| {
        let subject = format!("{{oidc: {{issuer: 'https://id.example', audience: a, claims: {{{claims}}}}}}}");
        policy_with("p", &format!("roles: [{{name: r, query: true, subjects: [{subject}]}}]"))
    };
    assert_widens(&claims("group: a, level: b"), &claims("group: a"), "is given to OIDC https://id.example").await;
}

#[tokio::test]
async fn operations_are_compared_with_their_definitions() {
    let manifests = |granted: &str, sql: &str, parameter: &str| {
        let operation = format!(
            "{{name: refund, writes: true, sql: '{sql}', parameters: [{{name: n, type: integer, {parameter}}}]}}"
        );
        let tool = format!("{{source: {{url: $(UNSET)}}, policyRef: {{name: p}}, operations: [{operation}]}}");
        resource("DatabaseTool", "t", &tool)
            + &policy_with("p", &format!("roles: [{{name: r, operations: [{granted}]}}]"))
    };
    let sql = "DELETE FROM t WHERE a = :n";
    let base = manifests("refund", sql, "maximum: 5");
    assert_widens(&manifests("", sql, "maximum: 5"), &base, "gains the operation refund, which writes: DELETE").await;
    assert_widens(&base, &manifests("refund", sql, "maximum: 50"), "may pass other values as n").await;
    assert_widens(
        &manifests("refund", sql, "fromCaller: tenant"),
        &manifests("refund", sql, ""),
        "came from its identity",
    )
    .await;
    assert_eq!(diff(&base, &manifests("refund", "DELETE FROM t WHERE a <> :n", "maximum: 5"), &[]).await.code, Some(3));
}

#[tokio::test]
async fn a_database_spells_out_wildcards_and_tells_views_from_tables() {
    let db =
        Database::with(Engine::Sqlite, "CREATE TABLE t (id int, ssn text); CREATE VIEW v AS SELECT ssn FROM t").await;
    let with = |tables: &str| db.tool("p") + &policy("p", tables);
    let all = with("[{name: '*', allow: ['*']}]");
    assert_widens(&with("[{name: t, allow: [id]}]"), &all, "gains the column t.ssn").await;
    let tightened = with("[{name: '*', allow: ['*']}, {name: t, allow: [id]}]");
    assert_widens(&tightened, &all, "gains the column t.ssn").await;
    assert_holds(&diff(&all, &tightened, &["--offline"]).await.stdout, &["gains t if it is a view"]);
    assert_widens(
        &all,
        &with("[{name: '*', allow: ['*']}, {name: v, allow: ['*']}]"),
        "gains the table v, all rows: ssn",
    )
    .await;
    assert_widens(&with("[]"), &with("[{name: next, allow: [a], mayBeAbsent: true}]"), "not in the database yet").await;
}

#[tokio::test]
async fn markdown_keeps_names_as_text() {
    let (old, new) =
        (policy("p", "[{name: t, allow: [a]}]"), policy("p", r#"[{name: t, allow: ["`<b>@all\n# x {}"]}]"#));
    let outcome = diff(&old, &new, &["--format", "markdown"]).await;
    assert_eq!(outcome.code, Some(3));
    assert_holds(
        &outcome.stdout,
        &[
            "## Access widens in 1 way, and narrows in 1\n",
            "\n- **Widens:** gains the column `` t.`<b>@all\\n# x {} ``, plain\n",
            "\n- Narrows: loses the column `t.a`",
        ],
    );
    let report = json(&diff(&old, &new, &["--format", "json"]).await);
    assert_eq!((&report["widens"], &report["changes"][1]["effect"]), (&true.into(), &"narrows".into()));
}

#[tokio::test]
async fn an_invalid_new_version_is_no_narrowing() {
    let broken = shop().replace("redact:", "redcat:");
    let outcome = diff(&shop(), &broken, &[]).await;
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""));
    assert_holds(&outcome.stderr, &["new.yaml:", "redcat"]);
    assert_eq!(diff(&broken, &shop(), &[]).await.code, Some(3));
    assert_eq!(diff(&shop(), "", &[]).await.code, Some(1));
}

#[tokio::test]
async fn the_order_of_roles_counts_when_they_share_a_subject() {
    let role = |name: &str, account: &str| {
        format!("{{name: {name}, query: true, subjects: [{{serviceAccount: {{name: {account}}}}}]}}")
    };
    let roles = |first: &str, second: &str| policy_with("p", &format!("roles: [{first}, {second}]"));
    let (low, high, apart) = (role("low", "bot"), role("high", "bot"), role("apart", "other"));
    let swapped = diff(&roles(&low, &high), &roles(&high, &low), &[]).await;
    assert_eq!(swapped.code, Some(3), "{swapped:?}");
    assert_holds(&swapped.stdout, &["in 1 way", "Role high", "before the role low as the default for ServiceAccount"]);
    assert_eq!(diff(&roles(&low, &apart), &roles(&apart, &low), &[]).await.success(), "Access does not change.\n");
}
