//! `GatewaySettings`: how a namespace runs its gateway, and the names that the operator and the pods share.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Affinity, Toleration, TopologySpreadConstraint};
use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use k8s_openapi::apimachinery::pkg::api::resource;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::quantity::Duration;
use crate::status::Status;
use crate::tool::{KeyRef, Source};

/// The ConfigMap that the gateway's pods watch.
pub const CONTRACT_CONFIG_MAP: &str = "rowveil-contract";
/// Its entry that holds the Contract.
pub const CONTRACT_KEY: &str = "contract.json";
/// Its entry that holds the number of pods that share each caller's budgets.
pub const REPLICAS_KEY: &str = "replicas";
/// In a pod, a Secret's entry is the file `<secret>/<key>` in this folder.
pub const SECRETS_FOLDER: &str = "/var/run/rowveil/secrets";
/// In a pod, a ConfigMap's entry is the file `<name>/<key>` in this folder.
pub const CONFIG_MAPS_FOLDER: &str = "/var/run/rowveil/configmaps";

/// An object that the pods mount.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mount {
    Secret(String),
    ConfigMap(String),
}

impl Mount {
    /// The chart's admission policy must check each Secret that this returns.
    pub fn needed_by(source: &Source) -> impl Iterator<Item = Self> {
        let ca = source.tls.as_ref().and_then(|tls| tls.ca.as_ref());
        let entries = source.env.iter().map(|variable| &variable.secret_key_ref);
        let entries = entries.chain(ca.and_then(|ca| ca.secret_key_ref.as_ref())).map(|entry| &entry.name);
        let client_cert = source.tls.as_ref().and_then(|tls| tls.client_cert.as_ref()).map(|cert| &cert.secret_name);
        let config_map = ca.and_then(|ca| ca.config_map_key_ref.as_ref()).map(|entry| entry.name.clone());
        entries.chain(client_cert).cloned().map(Self::Secret).chain(config_map.map(Self::ConfigMap))
    }

    pub fn folder(&self) -> String {
        match self {
            Self::Secret(name) => format!("{SECRETS_FOLDER}/{name}"),
            Self::ConfigMap(name) => format!("{CONFIG_MAPS_FOLDER}/{name}"),
        }
    }
}

/// How the namespace's gateway runs. A field that is set replaces the chart's default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(group = "rowveil.dev", version = "v1alpha1", kind = "GatewaySettings", namespaced, status = "Status")]
#[kube(plural = "gatewaysettings", category = "rowveil", derive = "PartialEq")]
#[kube(doc = "How a namespace's gateway runs. It is optional, and a namespace has at most one.")]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Endpoint", type_ = "string", json_path = ".status.endpoint"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct GatewaySettingsSpec {
    /// The number of pods. It is applied when it changes, so an autoscaler's count stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1000))]
    pub replicas: Option<i32>,
    /// Each pod's processor time and memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// The labels of the nodes that the pods may run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<BTreeMap<String, String>>,
    /// The taints that the pods tolerate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerations: Option<Vec<Toleration>>,
    /// The pods' affinity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Affinity>,
    /// How the pods spread. By default they prefer different nodes and zones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,
    /// The peers that the NetworkPolicy lets call the gateway. By default every peer may.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub allow_from: Option<Vec<NetworkPolicyPeer>>,
    /// Serves HTTPS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<ServerTls>,
    /// The URL at which clients outside the cluster reach the gateway, such as `https://data.example.com/mcp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_url: Option<HttpUrl>,
    /// A Secret with your own keys, in place of the generated `rowveil-keys`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys_secret_ref: Option<SecretRef>,
    /// Where audit records go. By default they go to each pod's standard output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit: Option<Audit>,
    /// Logs and traces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry: Option<Telemetry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// What the scheduler reserves, such as `{cpu: 100m, memory: 64Mi}`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Quantity>,
    /// The most that a pod may use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Quantity>,
}

/// An amount such as `2`, `100m` or `64Mi`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, extend("pattern" = "^[0-9]+([.][0-9]+)?(m|k|[KMGT]i|[MGT])?$"))]
pub struct Quantity(pub resource::Quantity);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, extend("maxLength" = 2048, "x-kubernetes-validations" = [{
    "rule": "self.matches('^https?://[^/@?#$ ]+(/[^?#$ ]*)?$') && isURL(self)",
    "message": "write a URL like https://host.example.com/path, with no user, password or query",
}]))]
pub struct HttpUrl(pub String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerTls {
    /// A Secret of type `kubernetes.io/tls`. A renewed certificate is picked up with no restart.
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub secret_name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name, in this namespace.
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    /// The Secret's entry that holds the `postgres://` URL of the database that takes the records.
    pub url_secret_key_ref: KeyRef,
    /// How long records are kept, such as `90d`. By default none is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Telemetry {
    /// The base URL of an OTLP collector that takes HTTP, such as `http://collector.monitoring:4318`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub otlp_endpoint: Option<HttpUrl>,
    /// The least severe level that is logged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_level: Option<LogLevel>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

impl GatewaySettingsSpec {
    /// These settings, with `defaults` for the fields that they leave out.
    pub fn or(self, defaults: Self) -> Self {
        let (telemetry, default_telemetry) =
            (self.telemetry.unwrap_or_default(), defaults.telemetry.unwrap_or_default());
        Self {
            replicas: self.replicas.or(defaults.replicas),
            resources: self.resources.or(defaults.resources),
            node_selector: self.node_selector.or(defaults.node_selector),
            tolerations: self.tolerations.or(defaults.tolerations),
            affinity: self.affinity.or(defaults.affinity),
            topology_spread_constraints: self.topology_spread_constraints.or(defaults.topology_spread_constraints),
            allow_from: self.allow_from.or(defaults.allow_from),
            tls: self.tls.or(defaults.tls),
            public_url: self.public_url.or(defaults.public_url),
            keys_secret_ref: self.keys_secret_ref.or(defaults.keys_secret_ref),
            audit: self.audit.or(defaults.audit),
            telemetry: Some(Telemetry {
                otlp_endpoint: telemetry.otlp_endpoint.or(default_telemetry.otlp_endpoint),
                log_level: telemetry.log_level.or(default_telemetry.log_level),
            }),
        }
    }
}
