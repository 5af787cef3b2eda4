//! What the operator reports on a resource, and what a gateway pod reports to the operator.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// Without this default, Flux would take a resource that no operator has seen for a healthy one.
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct Status {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is true when the gateway's pods serve this generation. `Reconciling` and `Stalled` appear while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The URL that agents call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The stamp that replies carry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_version: Option<String>,
}

/// What a gateway pod serves at `/report` on its admin port. It holds no SQL, rule or data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The digest of the Contract that `tools` describes.
    pub contract: String,
    /// What is wrong with the pod as a whole.
    pub problem: Option<Problem>,
    /// Each tool that has been checked against its database, with what is wrong with it.
    pub tools: BTreeMap<String, Option<Problem>>,
}

/// The reason and message of a `Ready` condition that is false.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub reason: String,
    pub message: String,
}

impl Problem {
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}
