//! What the manifests alone show.

use std::collections::BTreeSet;

use rowveil_crds::closest;
use rowveil_crds::compile::{Reason, ResourceKind};
use rowveil_crds::contract::Policy;
use rowveil_crds::policy::Role;
use rowveil_crds::tool::{DatabaseToolSpec, Operation};
use rowveil_sql::NamePattern;

use super::finding::{Draft, Findings};
use crate::author::project::{Project, role_path, rules};
use crate::author::text;
use crate::engine::Family;

pub fn check(project: &Project, findings: &mut Findings<'_>) {
    let manifests = &project.manifests;
    for diagnostic in &manifests.diagnostics {
        findings.add_at(diagnostic, None, rejection(&diagnostic.message));
    }
    // A resource that was rejected counts as missing, and its own error says more.
    let is_echo = |reason| {
        reason == Reason::PolicyInvalid || reason == Reason::PolicyMissing && !manifests.diagnostics.is_empty()
    };
    for fault in project.compiled.faults.iter().filter(|fault| !is_echo(fault.reason)) {
        let help = match fault.reason {
            Reason::PolicyMissing => "correct the name, or give the policy's file with another -f",
            _ => "correct the field",
        };
        findings.add(fault.kind, &fault.name, None, Draft::error("invalid", &fault.message).help(help).at(&fault.path));
    }
    for tool in &manifests.tools {
        let name = tool.metadata.name.as_deref().unwrap_or_default();
        source(&tool.spec).into_iter().for_each(|draft| findings.add(ResourceKind::DatabaseTool, name, None, draft));
    }
    for (name, policy) in project.policies() {
        let tools: Vec<_> = manifests.tools.iter().filter(|tool| tool.spec.policy_ref.name == name).collect();
        let operations: Vec<_> = tools.iter().flat_map(|tool| &tool.spec.operations).collect();
        if tools.is_empty() && manifests.diagnostics.is_empty() {
            let draft = Draft::note("unused-policy", "no DatabaseTool here refers to this policy");
            let draft =
                draft.help("give the tool's file with another -f, to check the two together").at("metadata.name");
            findings.add(ResourceKind::DisclosurePolicy, name, None, draft);
        }
        for role in &policy.spec.roles {
            let mut drafts = rule_names(&policy, role);
            drafts.extend(attributes(&policy, role, &operations));
            drafts.extend(abilities(&policy, role, Some(operations.as_slice()).filter(|_| !tools.is_empty())));
            drafts
                .into_iter()
                .for_each(|draft| findings.add(ResourceKind::DisclosurePolicy, name, Some(&role.name), draft));
        }
    }
}

fn rejection(message: &str) -> Draft {
    let draft = Draft::error("invalid", message);
    match message.strip_prefix("expected ") {
        Some(wanted) => draft.help(format!("write {wanted}")),
        None if message.contains("duplicate entry") => {
            draft.help("write each field once, and put --- between resources")
        }
        None if message.starts_with("not valid YAML") => {
            draft.help("indent with spaces, and put quotes round * and round text that holds \": \"")
        }
        None if message.ends_with("is missing") => draft.help("add it"),
        None => draft.help("correct the field"),
    }
}

fn source(tool: &DatabaseToolSpec) -> Vec<Draft> {
    let replicas = tool.source.replicas.iter().flat_map(|replicas| replicas.urls.iter().enumerate());
    let urls = replicas.map(|(index, url)| (format!("spec.source.replicas.urls[{index}]"), url));
    let mut drafts = Vec::new();
    for (path, url) in urls.chain([("spec.source.url".to_owned(), &tool.source.url)]) {
        if let (Err(message), false) = (Family::of(&url.0), url.0.trim_start().starts_with('$')) {
            drafts.push(Draft::error("invalid-source", message).help("correct the source").at(&path));
        }
        for name in text::variables(&url.0).into_iter().filter(|name| tool.source.env.iter().all(|it| it.name != *name))
        {
            let draft = Draft::note(
                "unlisted-variable",
                format!("source.env does not list {name}, so this works only outside a cluster"),
            );
            drafts.push(
                draft
                    .help(format!("add {{name: {name}, secretKeyRef: {{name: SECRET, key: KEY}}}} to source.env"))
                    .at(&path),
            );
        }
    }
    drafts
}

/// Worded as the gateway words it, so that a check against the database does not say it twice.
fn rule_names(policy: &Policy, role: &Role) -> Vec<Draft> {
    let malformed = rules(policy, role).into_iter().filter(|(_, rule)| NamePattern::parse(&rule.name).is_none());
    let draft = |(path, rule): (String, &rowveil_crds::policy::TableRule)| {
        Draft::error("mismatch", format!("there is no table {:?}", rule.name))
            .help("write it as table or schema.table")
            .at(path)
    };
    malformed.map(draft).collect()
}

fn attributes(policy: &Policy, role: &Role, operations: &[&Operation]) -> Vec<Draft> {
    let rules = rules(policy, role);
    let mut needed: BTreeSet<_> =
        rules.iter().filter_map(|(_, rule)| rule.rows.as_deref()).flat_map(text::attributes).collect();
    let granted = operations.iter().filter(|operation| role.operations.contains(&operation.name));
    needed.extend(granted.flat_map(|operation| &operation.parameters).filter_map(|it| it.from_caller.clone()));
    let mut drafts = Vec::new();
    for (index, subject) in role.subjects.iter().enumerate() {
        let path = format!("{}.subjects[{index}]", role_path(policy, role));
        let own = || subject.attributes.keys().chain(subject.attributes_from_claims.keys()).map(String::as_str);
        for name in &needed {
            let (message, help) = match subject.attributes.get(name) {
                Some(value) if value == crate::author::init::UNSET => {
                    (format!("{name} is still {value}"), "set it".to_owned())
                }
                _ if own().any(|it| it == name) => continue,
                _ => match closest(name, own()) {
                    Some(typo) => (format!("this subject has no {name}"), format!("is {typo:?} meant to be {name:?}?")),
                    None => (format!("this subject has no {name}"), format!("add attributes: {{{name}: VALUE}}")),
                },
            };
            drafts.push(
                Draft::warning("missing-attribute", format!("{message}, so :{name} matches nothing"))
                    .help(help)
                    .at(&path),
            );
        }
    }
    drafts
}

/// `declared` is `None` where no tool is at hand.
fn abilities(policy: &Policy, role: &Role, declared: Option<&[&Operation]>) -> Vec<Draft> {
    let (path, mut drafts) = (role_path(policy, role), Vec::new());
    if !role.query && role.operations.is_empty() {
        let draft = Draft::warning("idle-role", "it can neither send SQL nor call an operation");
        drafts.push(draft.help("add query: true, or list operations").at(&path));
    }
    let Some(declared) = declared else { return drafts };
    let names = || declared.iter().map(|operation| operation.name.as_str());
    for (index, name) in role.operations.iter().enumerate().filter(|(_, name)| names().all(|it| it != *name)) {
        let help = closest(name, names())
            .map_or("declare it in the DatabaseTool".to_owned(), |it| format!("did you mean {it:?}?"));
        let draft = Draft::warning("unknown-operation", format!("no tool declares the operation {name:?}"));
        drafts.push(draft.help(help).at(format!("{path}.operations[{index}]")));
    }
    drafts
}
