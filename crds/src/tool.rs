//! `DatabaseTool`: a database, its limits and its declared operations.

mod operation;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::operation::{IDEMPOTENCY_KEY, Operation, Parameter, ParameterType};
use crate::quantity::{Bytes, Duration};
use crate::status::Status;

/// A database that agents may call through the namespace's MCP gateway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(group = "rowveil.dev", version = "v1alpha1", kind = "DatabaseTool", namespaced, status = "Status")]
#[kube(shortname = "dbtool", category = "rowveil", derive = "PartialEq")]
#[kube(doc = "A database that agents may call through the namespace's MCP gateway.")]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Policy", type_ = "string", json_path = ".spec.policyRef.name"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.policyVersion"))]
#[kube(printcolumn(name = "Endpoint", type_ = "string", json_path = ".status.endpoint"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct DatabaseToolSpec {
    /// A label for this version of the tool's contract. It appears in every envelope.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub version: Option<String>,
    /// What the database holds, in words for an agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub description: Option<String>,
    /// The name that agents use, such as `shop/prod/main`. Defaults to the resource's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = "^[A-Za-z0-9_][A-Za-z0-9_./-]*$"))]
    pub connection: Option<String>,
    /// A label such as `prod`. It appears in every envelope.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub environment: Option<String>,
    /// How to reach the database.
    pub source: Source,
    /// The `DisclosurePolicy` in this namespace that governs every call. Without it the tool is withdrawn.
    pub policy_ref: PolicyRef,
    /// Bounds on each query and each caller.
    #[serde(default)]
    pub limits: Limits,
    /// How failures that may pass are retried.
    #[serde(default)]
    pub retry: Retry,
    /// How many failures a caller may cause.
    #[serde(default)]
    pub errors: ErrorBudgets,
    /// Fixed statements, each offered as an MCP tool of its own. Only these ever write.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub operations: Vec<Operation>,
    /// A table in the database that remembers writes. With it, an `idempotency_key` makes a write happen once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<Ledger>,
    /// `full` puts the whole envelope in the text that the model reads, for hosts that drop `_meta`.
    #[serde(default)]
    pub evidence: EvidenceDetail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ledger {
    /// `[schema.]table`, with the columns `id` (text, the primary key), `arguments` and `outcome` (text).
    #[schemars(length(max = 128), regex(pattern = "^([A-Za-z_][A-Za-z0-9_]*[.])?[A-Za-z_][A-Za-z0-9_]*$"))]
    pub table: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EvidenceDetail {
    #[default]
    Brief,
    Full,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyRef {
    /// The policy's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// A `postgres://`, `mysql://` or, outside a cluster, `sqlite:` URL. `$(NAME)` stands for an entry of `env`.
    pub url: SourceUrl,
    /// The values behind `$(NAME)`. Outside a cluster they are read from the environment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub env: Vec<Variable>,
    /// Copies of the database that serve reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Replicas>,
    /// Certificates for the connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// The time zone in which queries are answered.
    #[serde(default = "utc")]
    #[schemars(length(max = 64), regex(pattern = "^[A-Za-z0-9_+:/-]+$"))]
    pub time_zone: String,
    /// The most connections that each replica of the gateway opens.
    #[serde(default = "number::<16>")]
    #[schemars(range(min = 1, max = 1024))]
    pub max_connections: u32,
}

/// A database URL that holds no password.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, extend("minLength" = 1, "maxLength" = 2048, "x-kubernetes-validations" = [{
    "rule": "(!self.matches('^[^:/]+://[^:/?]*:.+@') \
             || self.matches('^[^:/]+://[^:/?]*:[$][({][A-Za-z_][A-Za-z0-9_]*[)}]@[^@]*$')) \
             && !self.matches('[?&]password=([^$]|[$][^({])')",
    "message": "the URL holds a password; write $(PASSWORD) in its place and name a Secret under source.env",
}]))]
pub struct SourceUrl(pub String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Variable {
    /// The name that URLs use as `$(NAME)`.
    #[schemars(length(max = 128), regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// The Secret's entry that holds the value.
    pub secret_key_ref: KeyRef,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct KeyRef {
    /// The object's name, in this namespace.
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub name: String,
    /// The entry's key.
    #[schemars(length(max = 253), regex(pattern = "^[.]?[A-Za-z0-9_-][A-Za-z0-9_.-]*$"))]
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    /// One URL for each replica.
    #[schemars(length(min = 1, max = 8))]
    pub urls: Vec<SourceUrl>,
    /// How far behind the primary a replica may be.
    #[serde(default = "millis::<30_000>")]
    pub max_lag: Duration,
    /// What a read does when no replica is reachable and within `maxLag`: go to the `primary`, or `refuse`.
    #[serde(default)]
    pub when_lagging: WhenLagging,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WhenLagging {
    #[default]
    Primary,
    Refuse,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// The authority that signed the server's certificate, in PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<PemSource>,
    /// The certificate that the gateway presents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_cert: Option<ClientCert>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.secretKeyRef) != has(self.configMapKeyRef)")
    .message("set either secretKeyRef or configMapKeyRef"))]
#[serde(rename_all = "camelCase")]
pub struct PemSource {
    /// A Secret's entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
    /// A ConfigMap's entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientCert {
    /// A Secret of type `kubernetes.io/tls`, with the entries `tls.crt` and `tls.key`.
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub secret_name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Limits {
    /// The most rows in one query's result.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub rows: u32,
    /// The most bytes in one query's result.
    pub bytes: Bytes,
    /// The time that a call may take, retries included.
    pub timeout: Duration,
    /// How many plain values each caller may look up in tokenized columns in a minute.
    #[schemars(range(max = 1_000_000_000))]
    pub lookups_per_minute: u32,
    /// How many queries and operations each caller may run in a minute. Unlimited when unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub calls_per_minute: Option<u32>,
    /// The highest planner estimate that a query may have, if it reads no filtered table and no view.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub cost: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            rows: 1000,
            bytes: Bytes(1 << 20),
            timeout: millis::<10_000>(),
            lookups_per_minute: 30,
            calls_per_minute: None,
            cost: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Retry {
    /// The most attempts at one call, the first included.
    #[schemars(range(min = 1, max = 10))]
    pub attempts: u32,
    /// The wait before the second attempt. It doubles each time, with jitter.
    pub backoff: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 3, backoff: millis::<50>() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ErrorBudgets {
    /// How many refusals each caller may cause in a minute.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub refusals_per_minute: u32,
    /// How many conflicts each caller may cause in a minute.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub conflicts_per_minute: u32,
}

impl Default for ErrorBudgets {
    fn default() -> Self {
        Self { refusals_per_minute: 60, conflicts_per_minute: 5 }
    }
}

impl DatabaseToolSpec {
    /// How long a call may run. A write's `COMMIT` gets a timeout of its own.
    pub fn longest_call(&self) -> std::time::Duration {
        let writes = self.operations.iter().any(|operation| operation.writes);
        self.limits.timeout.0.saturating_mul(1 + u32::from(writes))
    }

    /// Faults that the API server's validation cannot see, each with the path of its field.
    pub(crate) fn faults(&self) -> Vec<(String, String)> {
        let mut faults = Vec::new();
        if !(1..=86_400_000).contains(&self.limits.timeout.0.as_millis()) {
            faults.push(("spec.limits.timeout".to_owned(), "the timeout must be between 1ms and 1d".to_owned()));
        }
        for (index, operation) in self.operations.iter().enumerate() {
            let name = &operation.name;
            let path = format!("spec.operations[{index}].name");
            if ["execute", "search_objects", "list_connections"].contains(&name.as_str()) {
                faults.push((path, format!("{name:?} is a built-in tool; give the operation another name")));
            } else if self.operations.iter().take(index).any(|earlier| earlier.name == *name) {
                faults.push((path, format!("two operations are named {name:?}")));
            }
            let found = operation.faults().into_iter();
            faults.extend(found.map(|(field, message)| (format!("spec.operations[{index}].{field}"), message)));
        }
        faults
    }
}

fn utc() -> String {
    "UTC".to_owned()
}

fn number<const N: u32>() -> u32 {
    N
}

fn millis<const N: u64>() -> Duration {
    Duration::from_millis(N)
}
