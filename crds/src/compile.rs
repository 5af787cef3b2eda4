//! From a namespace's resources to its Contract. The operator, `serve` and `check` all come through here.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;

use crate::contract::{self, Contract};
use crate::policy::{DisclosurePolicy, DisclosurePolicySpec, TableRule};
use crate::tool::DatabaseTool;

/// A Contract, and why any resource is not in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Compiled {
    pub contract: Contract,
    pub faults: Vec<Fault>,
    /// The stamp of every valid policy by name, also of those that no tool uses.
    pub policy_versions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind:?} {name}: {path}: {message}")]
pub struct Fault {
    pub kind: ResourceKind,
    pub name: String,
    pub reason: Reason,
    /// The field at fault, such as `spec.roles[0].include[1]`.
    pub path: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResourceKind {
    DatabaseTool,
    DisclosurePolicy,
}

/// Each variant's name is a condition's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    InvalidSpec,
    PolicyMissing,
    PolicyInvalid,
    NameConflict,
}

/// Compiles one namespace. A faulty resource is left out, and the others go on.
pub fn compile<'a>(
    namespace: &str,
    tools: impl IntoIterator<Item = &'a DatabaseTool>,
    policies: impl IntoIterator<Item = &'a DisclosurePolicy>,
) -> Compiled {
    let mut faults = Vec::new();
    let mut policies: Vec<_> = policies.into_iter().collect();
    policies.sort_by_key(|policy| &policy.metadata.name);
    let mut valid = BTreeMap::new();
    for policy in &policies {
        let found = policy_faults(&policy.spec);
        if found.is_empty() {
            valid.insert(policy.name_any(), compile_policy(namespace, policy));
        }
        faults.extend(found.into_iter().map(|(path, message)| Fault {
            kind: ResourceKind::DisclosurePolicy,
            name: policy.name_any(),
            reason: Reason::InvalidSpec,
            path,
            message,
        }));
    }

    // The older tool keeps a disputed name, so that a newcomer cannot take over what agents already call.
    let mut tools: Vec<_> = tools.into_iter().collect();
    tools.sort_by_key(|tool| (&tool.metadata.creation_timestamp, &tool.metadata.name));
    let mut contract = Contract::empty(namespace);
    let mut claims = Claims::default();
    for tool in tools {
        let name = tool.name_any();
        let connection = tool.spec.connection.clone().unwrap_or_else(|| name.clone());
        let policy_name = &tool.spec.policy_ref.name;
        let mut found: Vec<_> =
            tool.spec.faults().into_iter().map(|(path, message)| (Reason::InvalidSpec, path, message)).collect();
        found.extend(claims.stake(tool, &connection));
        let policy = valid.get(policy_name);
        if policy.is_none() {
            let (reason, state) = match policies.iter().any(|policy| policy.name_any() == *policy_name) {
                true => (Reason::PolicyInvalid, "is invalid"),
                false => (Reason::PolicyMissing, "does not exist"),
            };
            let message = format!("the DisclosurePolicy {policy_name:?} {state}, so the tool is withdrawn");
            found.push((reason, "spec.policyRef.name".to_owned(), message));
        }
        if let (Some(policy), true) = (policy, found.is_empty()) {
            contract.policies.entry(policy_name.clone()).or_insert_with(|| policy.clone());
            let generation = tool.metadata.generation.unwrap_or_default();
            contract.tools.insert(name.clone(), contract::Tool { connection, generation, spec: tool.spec.clone() });
        }
        let kind = ResourceKind::DatabaseTool;
        faults.extend(found.into_iter().map(|(reason, path, message)| Fault {
            kind,
            name: name.clone(),
            reason,
            path,
            message,
        }));
    }
    let policy_versions = valid.into_iter().map(|(name, policy)| (name, policy.version)).collect();
    Compiled { contract, faults, policy_versions }
}

/// The tool that holds each name that agents call.
#[derive(Default)]
struct Claims(BTreeMap<(&'static str, String), String>);

impl Claims {
    fn stake(&mut self, tool: &DatabaseTool, connection: &str) -> Vec<(Reason, String, String)> {
        let operations =
            tool.spec.operations.iter().enumerate().map(|(index, operation)| {
                ("operation", operation.name.as_str(), format!("spec.operations[{index}].name"))
            });
        let wanted = [("connection", connection, "spec.connection".to_owned())].into_iter().chain(operations);
        wanted
            .filter_map(|(what, name, path)| {
                let holder = self.0.entry((what, name.to_owned())).or_insert_with(|| tool.name_any());
                let message =
                    format!("the DatabaseTool {holder:?} already has the {what} {name:?}; rename one of them");
                (*holder != tool.name_any()).then_some((Reason::NameConflict, path, message))
            })
            .collect()
    }
}

fn compile_policy(namespace: &str, policy: &DisclosurePolicy) -> contract::Policy {
    let digest: String = contract::digest(&policy.spec).chars().take(8).collect();
    let version = match &policy.spec.version {
        Some(label) => format!("{label}+{digest}"),
        None => digest,
    };
    let mut spec = policy.spec.clone();
    for subject in spec.roles.iter_mut().flat_map(|role| &mut role.subjects) {
        if let Some(account) = &mut subject.service_account {
            account.namespace.get_or_insert_with(|| namespace.to_owned());
        }
        if let Some(key) = &mut subject.api_key {
            key.sha256.make_ascii_lowercase();
        }
    }
    contract::Policy { version, generation: policy.metadata.generation.unwrap_or_default(), spec }
}

/// Faults that the API server's validation cannot see, each with the path of its field.
fn policy_faults(spec: &DisclosurePolicySpec) -> Vec<(String, String)> {
    let mut faults = Vec::new();
    for (index, set) in spec.table_sets.iter().enumerate() {
        rule_faults(&format!("spec.tableSets[{index}]"), &set.tables, &mut faults);
    }
    let mut names = BTreeSet::new();
    for (index, role) in spec.roles.iter().enumerate() {
        let path = format!("spec.roles[{index}]");
        if !names.insert(&role.name) {
            faults.push((format!("{path}.name"), format!("two roles are named {:?}", role.name)));
        }
        for (index, name) in role.include.iter().enumerate() {
            let sets = || spec.table_sets.iter().map(|set| set.name.as_str());
            if !sets().any(|set| set == name) {
                let hint =
                    crate::closest(name, sets()).map(|set| format!("; did you mean {set:?}?")).unwrap_or_default();
                faults.push((format!("{path}.include[{index}]"), format!("no table set is named {name:?}{hint}")));
            }
        }
        for (index, subject) in role.subjects.iter().enumerate() {
            for name in subject.attributes_from_claims.keys().filter(|name| subject.attributes.contains_key(*name)) {
                let message = format!("{name:?} is in both attributes and attributesFromClaims; keep one");
                faults.push((format!("{path}.subjects[{index}].attributes"), message));
            }
        }
        rule_faults(&path, &role.tables, &mut faults);
    }
    faults
}

fn rule_faults(parent: &str, rules: &[TableRule], faults: &mut Vec<(String, String)>) {
    let mut names = BTreeSet::new();
    for (index, rule) in rules.iter().enumerate() {
        let TableRule {
            name,
            rows: _,
            through: _,
            allow,
            verbatim,
            hide,
            tokenize,
            generalize,
            redact,
            may_be_absent: _,
        } = rule;
        let mut fault = |field: &str, message| faults.push((format!("{parent}.tables[{index}].{field}"), message));
        if !names.insert(name) {
            fault("name", format!("two rules are named {name:?}; merge them"));
        }
        let lists = [("allow", allow), ("verbatim", verbatim), ("hide", hide), ("redact", redact)];
        let columns = lists
            .into_iter()
            .flat_map(|(list, columns)| columns.iter().map(move |column| (list, column)))
            .chain(tokenize.iter().map(|entry| ("tokenize", &entry.column)))
            .chain(generalize.iter().map(|entry| ("generalize", &entry.column)));
        let mut seen = BTreeMap::new();
        for (list, column) in columns {
            match seen.insert(column, list) {
                Some(earlier) if earlier != list || matches!(list, "tokenize" | "generalize") => {
                    fault(
                        list,
                        format!("{column:?} is under {earlier} and again under {list}; a column has one treatment"),
                    );
                }
                _ if column == "*" && !matches!(list, "allow" | "verbatim" | "hide") => {
                    fault(list, format!("{list} takes no \"*\"; name each column"));
                }
                // Read as a literal name, `hide: ["secret_*"]` would hide nothing.
                _ if column != "*" && column.contains('*') => {
                    fault(list, format!("{column:?} is a pattern; name each column, or write \"*\" alone"));
                }
                _ => {}
            }
        }
        for (index, entry) in generalize.iter().enumerate() {
            if entry.generalization().is_none() {
                fault(&format!("generalize[{index}]"), "set exactly one of to, prefix, suffix and bucket".to_owned());
            }
        }
    }
}
