//! The Contract: everything that a namespace's gateway enforces, as canonical JSON with no secrets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::policy::{DisclosurePolicySpec, Role, TableRule};
use crate::tool::DatabaseToolSpec;

const FORMAT: u32 = 1;

/// The tools that a namespace serves, and the policies that govern them. Withdrawn tools are absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    format: u32,
    pub namespace: String,
    /// By resource name.
    pub tools: BTreeMap<String, Tool>,
    /// By resource name. Every tool's `policyRef` is here.
    pub policies: BTreeMap<String, Policy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// The name that agents use.
    pub connection: String,
    pub generation: i64,
    pub spec: DatabaseToolSpec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// The stamp that replies carry.
    pub version: String,
    pub generation: i64,
    /// Every ServiceAccount subject has its namespace, and every key digest is in lower case.
    pub spec: DisclosurePolicySpec,
}

#[derive(Debug, thiserror::Error)]
pub enum ContractError {
    #[error("the Contract is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the Contract has format {0}, and this program reads format {FORMAT}; upgrade it")]
    Format(u32),
    #[error("the Contract holds {0}, which this program cannot enforce; upgrade it")]
    Unknown(String),
}

impl Contract {
    pub fn empty(namespace: &str) -> Self {
        Self { format: FORMAT, namespace: namespace.to_owned(), tools: BTreeMap::new(), policies: BTreeMap::new() }
    }

    pub fn from_json(json: &str) -> Result<Self, ContractError> {
        let written: serde_json::Value = serde_json::from_str(json)?;
        let contract = Self::deserialize(&written)?;
        if contract.format != FORMAT {
            return Err(ContractError::Format(contract.format));
        }
        // A newer operator may write a rule that this program would skip, and so show too much.
        match first_dropped(&written, &serde_json::to_value(&contract)?) {
            Some(field) => Err(ContractError::Unknown(format!("the field {field:?}"))),
            None => Ok(contract),
        }
    }

    pub fn to_json(&self) -> String {
        canonical_json(self)
    }

    /// The Contract's name: the SHA-256 of its JSON, in hex.
    pub fn digest(&self) -> String {
        digest(self)
    }

    pub fn policy_of(&self, tool: &Tool) -> Option<&Policy> {
        self.policies.get(&tool.spec.policy_ref.name)
    }
}

impl Policy {
    pub fn role(&self, name: &str) -> Option<&Role> {
        self.spec.roles.iter().find(|role| role.name == name)
    }

    /// The rules that `role` takes from table sets, in the order of its `include`.
    pub fn included_rules<'a>(&'a self, role: &'a Role) -> impl Iterator<Item = &'a TableRule> {
        let sets = role.include.iter().filter_map(|name| self.spec.table_sets.iter().find(|set| set.name == *name));
        sets.flat_map(|set| &set.tables)
    }
}

pub(crate) fn digest(value: &impl Serialize) -> String {
    hex::encode(Sha256::digest(canonical_json(value)))
}

/// Sorted keys, so that a digest does not depend on the order of a struct's fields.
fn canonical_json(value: &impl Serialize) -> String {
    // Only a map with keys that are not strings fails to serialize, and these types have none.
    let mut value = serde_json::to_value(value).unwrap_or_default();
    value.sort_all_objects();
    value.to_string()
}

fn first_dropped<'a>(written: &'a serde_json::Value, kept: &serde_json::Value) -> Option<&'a str> {
    use serde_json::Value::{Array, Object};
    match (written, kept) {
        (Object(written), Object(kept)) => written.iter().find_map(|(key, value)| match kept.get(key) {
            Some(kept) => first_dropped(value, kept),
            None => Some(key.as_str()),
        }),
        (Array(written), Array(kept)) => written.iter().zip(kept).find_map(|(value, kept)| first_dropped(value, kept)),
        _ => None,
    }
}
