//! The evidence envelope: how one reply came about. `docs/envelope.schema.json` is generated from these types.
//!
//! The caller reads it, and the audit trail stores it in the clear. So it holds no value from a row or an argument, no
//! host, and no name that the role cannot see.

mod by_query;
pub mod id;

use std::borrow::Cow;
use std::collections::BTreeMap;

pub use by_query::ByQuery;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The envelope's key in a result's `_meta`.
pub const META_KEY: &str = "rowveil.dev/evidence";

pub type Text<'a> = Cow<'a, str>;

/// How one reply of a Rowveil gateway came about.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Envelope<'a> {
    /// Names this call in the audit trail. Every attempt that the gateway made shares it.
    pub operation_id: Text<'a>,
    /// The W3C trace id: the caller's, when it sent a `traceparent`.
    pub trace_id: Text<'a>,
    pub identity: Identity<'a>,
    pub contract: Contract<'a>,
    pub policy: Policy<'a>,
    /// Where each query's data came from. A query that reached no database has no entry.
    pub source: ByQuery<'a, Source<'a>>,
    /// The bounds that each query ran within.
    pub scope: ByQuery<'a, Scope<'a>>,
    /// How each query ended.
    pub result: ByQuery<'a, Outcome<'a>>,
    /// What was done to each query's data.
    pub handling: ByQuery<'a, Handling<'a>>,
    pub integrity: Integrity<'a>,
}

impl Envelope<'_> {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// Who called. All of it comes from the authenticated context, none from arguments.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Identity<'a> {
    /// A keyed reference to the caller.
    pub subject_ref: Text<'a>,
    /// A keyed reference to the caller's `tenant` attribute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_ref: Option<Text<'a>>,
    /// The role that applied. Where a batch spans several, they are joined with commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Text<'a>>,
    /// The tool's `environment`, joined in the same way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<Text<'a>>,
    /// The caller's `purpose` attribute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purpose: Option<Text<'a>>,
}

/// What was called.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Contract<'a> {
    /// The MCP tool: `execute`, `search_objects`, `list_connections` or a declared operation.
    pub tool: Text<'a>,
    /// The operation's `version`, or else the `DatabaseTool`'s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Text<'a>>,
    /// Changes when the tool's input schema does.
    pub input_schema_version: Text<'a>,
    /// A keyed digest of the normalized arguments: equal for calls that ask the same.
    pub arguments_digest: Text<'a>,
    /// The digest of the Contract that was in force. The audit trail holds the Contract itself.
    pub digest: Text<'a>,
}

/// What allowed or refused the call.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Policy<'a> {
    /// The policy's stamp. Where a batch spans policies, the stamps are joined with commas.
    pub version: Text<'a>,
    pub decision_id: Text<'a>,
    pub decisions: ByQuery<'a, Decision<'a>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Decision<'a> {
    pub decision: Verdict,
    /// The rules that decided. A refusal names none, since hidden and absent things must look alike.
    pub rules: Cow<'a, [String]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    #[default]
    Deny,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Source<'a> {
    /// `postgres`, `mysql` or `sqlite`; `merge` for the query that joins a batch's results.
    pub engine: Text<'a>,
    /// The logical database: the connection's name.
    pub database: Text<'a>,
    /// The database user that the gateway connected as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database_role: Option<Text<'a>>,
    /// The tables and views read; for a merge, the queries.
    pub relations: Cow<'a, [String]>,
    /// A digest of the catalog as the role sees it.
    pub schema_version: Text<'a>,
    pub node: Node,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub observed_at: Timestamp,
    /// An opaque keyed reference. Queries that share it read the same state of the database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Text<'a>>,
    /// How far the replica was behind its primary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_lag_ms: Option<u64>,
    /// The merge rule: a keyed digest of its SQL, which the audit trail holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge_rule: Option<Text<'a>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    #[default]
    Primary,
    Replica,
    /// The gateway's own memory, for a merge.
    Gateway,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Scope<'a> {
    pub connection: Text<'a>,
    pub role: Text<'a>,
    /// The tables of which the role sees only some rows.
    pub filtered: Cow<'a, [String]>,
    pub limits: Limits,
    /// The rows skipped before this page.
    pub offset: u64,
}

/// The limits in force.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    pub rows: u64,
    pub bytes: u64,
    pub timeout_ms: u64,
    /// The highest planner's estimate that is accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Outcome<'a> {
    pub rows: u64,
    /// The size of `data` as delivered.
    pub bytes: u64,
    /// Whether the same data is sure to come in the same order again.
    pub deterministic_order: bool,
    /// Whether the query has more to give than was delivered.
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated_by: Option<Cut>,
    /// The `offset` that gets the next page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<u64>,
    pub timed_out: bool,
    /// How many times the gateway ran the query.
    pub attempts: u32,
    /// The error's class, when the query failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Text<'a>>,
    /// For a write or a failure: `not_started`, `rolled_back`, `committed` or `unknown`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion: Option<Text<'a>>,
    /// The rows that a write changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_affected: Option<u64>,
}

/// What cut a result short.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    /// The row limit.
    Rows,
    /// The byte limit.
    Bytes,
    /// One value was too large.
    Cell,
    /// A merge read a partial result.
    Input,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Handling<'a> {
    /// The output columns, in order.
    pub columns: Vec<Column<'a>>,
    /// Each treated column that the query used anywhere, with its treatment: the reply's `handling`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub treated: Cow<'a, BTreeMap<String, String>>,
    /// The source columns that the query used without returning them: to filter, join, group or sort.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub predicates: Vec<Text<'a>>,
    /// The classes of value that the detector replaced.
    pub redacted: Vec<Text<'a>>,
    pub aggregation: Aggregation,
    /// Always false: results are never cached.
    pub cached: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Column<'a> {
    pub name: Text<'a>,
    /// The source columns, each as `table.column`.
    pub from: Vec<Text<'a>>,
    /// The treatment and the version of its algorithm, such as `allow/1`, `tokenized/1` or `year/1`.
    pub treatment: Text<'a>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Aggregation {
    /// A row of the result stands for rows of the source, one by one.
    #[default]
    Rows,
    /// A row of the result sums up a group of rows.
    Groups,
    /// The result sums up all the rows.
    Total,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Integrity<'a> {
    /// Whether every query succeeded and none was truncated.
    pub complete: bool,
    /// The error's class, when the call failed as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Text<'a>>,
    pub covers: Coverage,
    /// `sha256:` and the digest of the compact JSON object that maps each answered query's name to its `data`. The audit
    /// trail holds it keyed, as `data_…`, since a small result could be guessed from its plain digest.
    // The audit trail relies on this being the envelope's last field.
    pub digest: Text<'a>,
}

/// What the envelope vouches for.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub enum Coverage {
    #[default]
    #[serde(rename = "the gateway's deterministic work, not the model's prose")]
    Gateway,
}

/// Computes [`Integrity::digest`].
#[derive(Default)]
pub struct DataDigest {
    hash: Sha256,
    started: bool,
}

impl DataDigest {
    /// Adds an answered query. `data` is the JSON of its `data` exactly as it stands in the reply, quotes included.
    pub fn add(&mut self, query: &str, data: &[u8]) {
        self.hash.update(if std::mem::replace(&mut self.started, true) { "," } else { "{" });
        self.hash.update(serde_json::to_vec(query).unwrap_or_default());
        self.hash.update(":");
        self.hash.update(data);
    }

    pub fn finish(mut self) -> String {
        self.hash.update(if self.started { "}" } else { "{}" });
        ["sha256:", &id::prefixed("", &self.hash.finalize())].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_schema_matches_the_types() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/envelope.schema.json");
        let schema = serde_json::to_string_pretty(&schemars::schema_for!(Envelope)).unwrap() + "\n";
        if std::env::var_os("ROWVEIL_REGENERATE").is_some() {
            std::fs::write(path, &schema).unwrap();
        }
        let published = std::fs::read_to_string(path).unwrap_or_default();
        assert!(published == schema, "run this test with ROWVEIL_REGENERATE=1 to update docs/envelope.schema.json");
    }
}
