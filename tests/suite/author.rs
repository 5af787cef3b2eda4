//! `init`, `check`, `explain`, `diff` and `risk`.

mod check;
mod check_database;
mod corpora;
mod diff;
mod explain;
mod init;
mod risk;

use serde_json::Value;

use crate::harness::{Database, Engine, Outcome, Program};

const SHOP_TOOL: &str = include_str!("../../examples/shop/tool.yaml");
const SHOP_POLICY: &str = include_str!("../../examples/shop/policy.yaml");

/// The example shop, and a user whose `m.yaml` holds its manifests.
async fn shop(engine: Engine) -> (Database, Program) {
    let db = Database::with(engine, include_str!("../../examples/shop/schema.sql")).await;
    db.run(include_str!("../../examples/shop/data.sql")).await;
    let user = user_with(&format!("{SHOP_TOOL}---\n{SHOP_POLICY}")).env("SHOP_URL", &db.url);
    (db, user)
}

fn user_with(manifests: &str) -> Program {
    let user = Program::new();
    user.write("m.yaml", manifests);
    user
}

/// Runs a command on `m.yaml`.
async fn run(user: &Program, command: &str, more: &[&str]) -> Outcome {
    user.run(&[&[command, "-f", "m.yaml"], more].concat()).await
}

#[track_caller]
fn json(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|error| panic!("{error} in {outcome:?}"))
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Each column of a draft as `table.column` in lower case, with its treatment, such as `tokenize email`.
fn treatments(draft: &str) -> std::collections::BTreeMap<String, String> {
    let manifests = rowveil_crds::manifest::Manifests::read([("draft", draft)]);
    assert_eq!(manifests.compile().1, [], "{draft}");
    let mut all = Vec::new();
    for rule in &manifests.policies[0].spec.roles[0].tables {
        let mut add = |column: &str, how: String| all.push((format!("{}.{column}", rule.name).to_lowercase(), how));
        for (list, how) in
            [(&rule.allow, "allow"), (&rule.verbatim, "verbatim"), (&rule.hide, "hide"), (&rule.redact, "redact")]
        {
            list.iter().for_each(|column| add(column, how.to_owned()));
        }
        rule.tokenize.iter().for_each(|it| add(&it.column, format!("tokenize {}", it.class())));
        rule.generalize.iter().for_each(|it| add(&it.column, it.generalization().unwrap().to_string()));
    }
    all.into_iter().collect()
}
