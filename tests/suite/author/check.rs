//! `check` with no database.

use serde_json::Value;

use super::{SHOP_POLICY, SHOP_TOOL, assert_holds, json, run, user_with};
use crate::harness::{Program, policy_with};

fn shop() -> String {
    format!("{SHOP_TOOL}---\n{SHOP_POLICY}")
}

fn line_of(text: &str, part: &str) -> usize {
    text.lines().position(|line| line.contains(part)).unwrap() + 1
}

#[tokio::test]
async fn the_example_passes_and_says_that_no_database_was_seen() {
    let report = run(&user_with(&shop()), "check", &["--strict"]).await.success();
    assert_holds(&report, &["SHOP_URL is not set", "shop/prod/main offline: 0 errors, 0 warnings"]);
}

#[tokio::test]
async fn a_misspelt_field_is_an_error_with_its_line_in_each_format() {
    let text = shop().replace("redact: [notes]", "redcat: [notes]");
    let (user, line) = (user_with(&text), line_of(&text, "redcat"));
    let plain = run(&user, "check", &[]).await;
    assert_eq!(plain.code, Some(3));
    assert_holds(
        &plain.stdout,
        &[&format!("m.yaml:{line}: error"), "\"redcat\"", "help: did you mean \"redact\"?", "1 error,"],
    );
    let found = &json(&run(&user, "check", &["--format", "json"]).await)["diagnostics"][0];
    assert_eq!((&found["file"], &found["line"]), (&"m.yaml".into(), &line.into()));
    assert_eq!(
        (&found["message"], &found["suggestion"]),
        (&"unknown field \"redcat\"".into(), &"did you mean \"redact\"?".into())
    );

    user.write("a,b:%.yaml", text.replace("redcat", "\"x\\n::error::y\""));
    let annotations = user.run(&["check", "-f", "a,b:%.yaml", "--format", "github"]).await.stdout;
    assert!(annotations.starts_with(&format!("::error file=a%2Cb%3A%25.yaml,line={line},title=")), "{annotations}");
    assert_eq!(annotations.lines().filter(|line| line.starts_with("::")).count(), 1, "{annotations}");
}

#[tokio::test]
async fn manifests_read_as_kubectl_reads_them() {
    let [tool, policy] = [SHOP_TOOL, SHOP_POLICY].map(|text| serde_yaml::from_str::<Value>(text).unwrap());
    let stored = |resource: &Value| {
        let mut resource = resource.clone();
        resource["metadata"] = serde_json::json!({
            "name": "shop", "uid": "4c1d", "resourceVersion": "17", "generation": 2, "namespace": "default",
            "creationTimestamp": "2027-01-01T10:00:00Z", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"},
        });
        resource["status"] = serde_json::json!({"observedGeneration": 2});
        resource
    };
    let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [stored(&tool), stored(&policy)]});
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: shop-db}\nstringData: {url: x}\n";
    let user = user_with(&shop());
    for (form, text) in [
        ("CRLF and a byte-order mark", format!("\u{feff}{}", shop().replace('\n', "\r\n"))),
        ("other kinds and empty documents", format!("# start\n---\n{secret}---\n---\n{}---\n# end\n", shop())),
        ("kubectl get -o yaml", serde_yaml::to_string(&list).unwrap()),
        ("kubectl get -o json", serde_json::to_string_pretty(&list).unwrap()),
    ] {
        let report = user.run_with_input(&["check", "-f", "-", "--offline"], &text).await.success();
        assert_eq!(report, "Checked shop/prod/main offline: 0 errors, 0 warnings, 0 notes.\n", "{form}");
        user.write("other.yaml", &text);
        assert_eq!(user.run(&["diff", "m.yaml", "other.yaml"]).await.success(), "Access does not change.\n", "{form}");
    }
}

#[tokio::test]
async fn each_fault_has_a_line_a_cause_and_a_suggestion() {
    for (from, to, cause) in [
        ("url: $(SHOP_URL)", "url: postgres://me:hunter2@db/shop", "holds a password"),
        ("url: $(SHOP_URL)", "url: oracle://db/shop", "Oracle"),
        ("tenant: \"42\"", "tenant: 42", "expected text"),
        ("to: year", "to: decade", "expected one of"),
        ("include: [catalog]", "include: [catalogue]", "no table set"),
        ("redact: [notes]", "redact: [city]", "again under redact"),
        ("- name: coupons", "- name: a.b.c", "no table"),
        ("allow: [\"*\"]", "allow: [*]", "not valid YAML"),
    ] {
        let text = shop().replacen(from, to, 1);
        let outcome = run(&user_with(&text), "check", &["--format", "json", "--offline"]).await;
        let report = json(&outcome);
        let found = &report["diagnostics"][0];
        assert_eq!((outcome.code, &report["errors"]), (Some(3), &1.into()), "{report}");
        assert_eq!(found["line"], line_of(&text, to), "{report}");
        assert_holds(found["message"].as_str().unwrap(), &[cause]);
        assert_ne!(found["suggestion"], "");
        assert!(!outcome.stdout.contains("hunter2"));
    }
}

#[tokio::test]
async fn warnings_fail_only_a_strict_check() {
    let text = shop().replace("{tenant: \"42\"", "{tennant: \"42\"").replacen("query: true", "operations: [refund]", 1);
    let user = user_with(&text);
    assert_holds(
        &run(&user, "check", &[]).await.success(),
        &["is \"tennant\" meant to be \"tenant\"?", "operation \"refund\""],
    );
    assert_eq!(run(&user, "check", &["--strict"]).await.code, Some(3));
    run(&user, "check", &["--strict", "--ignore", "missing-attribute,unknown-operation"]).await.success();
}

#[tokio::test]
async fn nothing_to_check_is_no_success() {
    let user = Program::new();
    user.write("folder/secret.yaml", "apiVersion: v1\nkind: Secret\n");
    for (path, cause) in [("folder", "no DatabaseTool"), ("absent.yaml", "cannot read absent.yaml")] {
        let outcome = user.run(&["check", "-f", path]).await;
        assert_eq!(outcome.code, Some(1));
        assert_holds(&outcome.stderr, &[cause]);
    }
}

#[tokio::test]
async fn markup_in_a_policy_stays_text_on_the_page() {
    let tables = r#"[{name: "<b>t", rows: "a < '</td><script>x()</script>'", allow: ["<img src=x>"]}]"#;
    let user = user_with(&policy_with("p", &format!("roles: [{{name: r, query: true, tables: {tables}}}]")));
    let page = run(&user, "check", &["--html"]).await.success();
    assert_holds(&page, &["<!DOCTYPE html>", "&lt;b&gt;t", "&lt;script&gt;", "&lt;img src=x&gt;", "Not measured"]);
    assert!(["<script", "<img", "<link", "http"].iter().all(|part| !page.replace("http-equiv", "").contains(part)));
}
