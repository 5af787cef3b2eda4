use super::*;
use crate::Contract;
use crate::compile::Reason;

const TOOL: &str = "apiVersion: rowveil.dev/v1alpha1
kind: DatabaseTool
metadata: {name: shop}
spec:
  source: {url: 'postgres://agent:$(PASSWORD)@db/shop'}
  policyRef: {name: shop}
";
const POLICY: &str = "apiVersion: rowveil.dev/v1alpha1
kind: DisclosurePolicy
metadata: {name: shop}
spec:
  roles:
    - name: support
      query: true
      tables:
        - name: customers
          allow: [id]
          generalize: [{column: zip, prefix: 3}]
";

fn compiled(text: &str) -> (Compiled, Vec<String>) {
    let (compiled, diagnostics) = Manifests::read([("f", text)]).compile();
    (compiled, diagnostics.iter().map(ToString::to_string).collect())
}

#[test]
fn every_way_of_saving_gives_one_contract() {
    let clean = format!("{TOOL}---\n{POLICY}");
    let json = |yaml| serde_yaml::from_str::<Value>(yaml).unwrap().to_string();
    let (expected, _) = compiled(&clean);
    assert_eq!(expected.contract.tools.len(), 1);
    for text in [
        format!("\u{feff}{POLICY}---\n\u{feff}{TOOL}---\n# nothing\n").replace('\n', "\r\n"),
        format!("{clean}status: {{}}\n---\n{{apiVersion: v1, kind: Secret, metadata: {{name: s}}}}"),
        clean.replace("query: true", "query: yes\n      subjects:").replace("prefix: 3", "prefix: 3.0"),
        format!(
            "{}\n{}",
            json(TOOL),
            json(POLICY).replace("\"shop\"}", r#""shop", "annotations": {"a": "\ud83d\ude00"}}"#)
        ),
        format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{}, {}]}}"#, json(TOOL), json(POLICY)),
    ] {
        assert_eq!(compiled(&text), (expected.clone(), Vec::new()), "{text}");
    }
}

#[test]
fn a_fault_is_placed_and_withdraws_the_tool() {
    for (from, to, expected) in [
        ("allow:", "alow:", r#"f:17: spec.roles[0].tables[0].alow: unknown field "alow"; did you mean "allow"?"#),
        (
            "[id]",
            "[id, no]",
            r#"f:17: spec.roles[0].tables[0].allow[1]: kubectl reads no as true or false; put it in quotes: "no""#,
        ),
        (
            "[id]",
            "[zip]",
            r#"f:18: spec.roles[0].tables[0].generalize: "zip" is under allow and again under generalize"#,
        ),
        ("allow: [id]", "hide: [secret_*]", r#"f:17: spec.roles[0].tables[0].hide: "secret_*" is a pattern"#),
        ("allow: [id]", "hide: [a]\n          hide: [b]", "f:16: not valid YAML"),
        ("prefix: 3", "prefix: 3, to: year", "f:18: spec.roles[0].tables[0].generalize[0]: set exactly one of"),
        ("$(PASSWORD)", "hunter2", "f:5: spec.source.url: the URL holds a password"),
        ("  policyRef", "  limits: {bytes: 1MB}\n  policyRef", "f:6: spec.limits.bytes: write a size like"),
        (
            "{name: shop}",
            "{name: shop, namspace: a}",
            r#"f:3: metadata.namspace: unknown field "namspace"; did you mean "namespace"?"#,
        ),
    ] {
        let (compiled, diagnostics) = compiled(&format!("{TOOL}---\n{POLICY}").replacen(from, to, 1));
        assert!(diagnostics[0].starts_with(expected), "{diagnostics:?}");
        assert!(compiled.contract.tools.is_empty(), "{to}");
    }
    assert_eq!(compiled(&format!("{TOOL}---\n{}", POLICY.replace("[id]", "['no']"))).1, [""; 0]);
}

#[test]
fn a_faulty_tool_fails_alone() {
    let named = |name: &str, more: &str| TOOL.replacen("shop", name, 1) + more + "---\n";
    let tools = [
        named("a", ""),
        named("b", "  connection: a\n"),
        named("c", "").replace("Ref: {name: shop", "Ref: {name: gone"),
    ];
    let (compiled, _) = compiled(&(tools.concat() + POLICY));
    assert_eq!(compiled.contract.tools.keys().collect::<Vec<_>>(), ["a"]);
    let faults: Vec<_> = compiled.faults.iter().map(|fault| (fault.name.as_str(), fault.reason)).collect();
    assert_eq!(faults, [("b", Reason::NameConflict), ("c", Reason::PolicyMissing)]);
}

#[test]
fn a_contract_with_a_rule_that_is_not_understood_is_refused() {
    let contract = compiled(&format!("{TOOL}---\n{POLICY}")).0.contract;
    assert_eq!(Contract::from_json(&contract.to_json()).unwrap(), contract);
    let newer = contract.to_json().replace(r#""allow":"#, r#""mask":["id"],"allow":"#);
    assert!(Contract::from_json(&newer).unwrap_err().to_string().contains(r#"the field "mask""#));
}
