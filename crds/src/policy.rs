//! `DisclosurePolicy`: who may see which tables, columns and rows.

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::status::Status;

/// Who may see what. Whatever a role does not list does not exist for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(group = "rowveil.dev", version = "v1alpha1", kind = "DisclosurePolicy", namespaced, status = "Status")]
#[kube(shortname = "dpolicy", category = "rowveil", derive = "PartialEq")]
#[kube(doc = "Who may see which tables, columns and rows of a DatabaseTool.")]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.policyVersion"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct DisclosurePolicySpec {
    /// A label for this version. Replies carry it, followed by `+` and the start of the spec's digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = "^[^,\\s]+$"))]
    pub version: Option<String>,
    /// Table rules that several roles share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub table_sets: Vec<TableSet>,
    /// One role applies to a call: the caller's first match, or the match named in `/mcp/<role>`.
    #[schemars(length(max = 256))]
    pub roles: Vec<Role>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TableSet {
    /// The name that roles use in `include`.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// The rules.
    #[schemars(length(max = 10_000))]
    pub tables: Vec<TableRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Role {
    /// The role's name, as it appears in `/mcp/<role>` and in envelopes.
    #[schemars(length(max = 63), regex(pattern = "^[A-Za-z0-9][A-Za-z0-9_.-]*$"))]
    pub name: String,
    /// The callers who hold this role.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub subjects: Vec<Subject>,
    /// Whether the role may send its own `SELECT` statements.
    #[serde(default)]
    pub query: bool,
    /// The tool's declared operations that the role may call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operations: Vec<String>,
    /// Functions that the role may call, beyond the engine's pure built-ins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub functions: Vec<FunctionRule>,
    /// Table sets whose rules the role takes. Its own rules win.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    /// Roles that name the same scope get the same tokens. By default each role has its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub token_scope: Option<String>,
    /// The tables and views that the role sees. The most specific rule applies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10_000))]
    pub tables: Vec<TableRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.serviceAccount) ? !has(self.oidc) && !has(self.apiKey) : has(self.oidc) != has(self.apiKey)")
    .message("set exactly one of serviceAccount, oidc and apiKey"))]
#[x_kube(validation = Rule::new("has(self.oidc) || !has(self.attributesFromClaims)")
    .message("attributesFromClaims needs an oidc subject; write attributes instead"))]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    /// A Kubernetes ServiceAccount, whose token has the audience `rowveil:<namespace>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccountSubject>,
    /// The holders of tokens from an OpenID Connect issuer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oidc: Option<OidcSubject>,
    /// The holder of an API key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key: Option<ApiKeySubject>,
    /// Values that row filters use as `:name`. `tenant` and `purpose` also go into the envelope.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
    /// Attributes taken from the token, each with its claim's dotted path. A list claim serves `IN (:name)`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes_from_claims: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceAccountSubject {
    /// The account's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The account's namespace. Defaults to the policy's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OidcSubject {
    /// The issuer's URL, exactly as tokens state it.
    #[schemars(length(max = 2048), regex(pattern = "^https?://"))]
    pub issuer: String,
    /// The audience that tokens must have.
    #[schemars(length(min = 1, max = 2048))]
    pub audience: String,
    /// Claims, by dotted path, that must equal the value or be a list that holds it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub claims: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApiKeySubject {
    /// The name that the audit trail gives this key.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key's SHA-256 digest in hex, as `rowveil key new` prints it.
    #[schemars(regex(pattern = "^[0-9a-fA-F]{64}$"))]
    pub sha256: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FunctionRule {
    /// `[schema.]function`.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
    /// Required for a function that may read tables. What it returns is not governed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trusted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableRule {
    /// `[schema.]table`. `*` matches within a part, and only ordinary tables. Double quotes keep a part literal.
    #[schemars(length(min = 1, max = 512))]
    pub name: String,
    /// The rows that the role sees: a condition in the engine's dialect, with `:name` for the caller's attributes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16_384))]
    pub rows: Option<String>,
    /// Keeps the rows whose parent the role sees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through: Option<Through>,
    /// Columns shown after a scan for personal data. `"*"` takes every column that the rule does not name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    /// Columns shown with no scan. `"*"` takes every column that the rule does not name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verbatim: Vec<String>,
    /// Columns that do not exist for the role, despite `"*"`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hide: Vec<String>,
    /// Columns shown as tokens, which reveal only which values are equal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokenize: Vec<Tokenize>,
    /// Columns shown with less detail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub generalize: Vec<Generalize>,
    /// Free-text columns, shown with detected personal data replaced. SQL can only select or count them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redact: Vec<String>,
    /// Lets the table, or columns that the rule names, be missing, so that a policy can go ahead of a migration.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_absent: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Through {
    /// This table's column that refers to the parent, by a foreign key or by the parent's primary key.
    pub column: String,
    /// The parent, as `[schema.]table`.
    pub table: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tokenize {
    /// The column's name.
    pub column: String,
    /// Columns of one class share tokens and can be joined. Defaults to the column's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), regex(pattern = "^[a-z0-9_]+$"))]
    pub class: Option<String>,
    /// Permits `=` and `IN` with plain values, each of which spends from the lookup budget.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lookup: bool,
}

impl Tokenize {
    /// The class as tokens spell it: lower-case ASCII letters, digits and underscores.
    pub fn class(&self) -> String {
        let spell = |c: char| match c {
            c if c.is_ascii_alphanumeric() => c.to_ascii_lowercase().to_string(),
            c if c.is_ascii() => "_".to_owned(),
            c => format!("u{:x}", u32::from(c)),
        };
        self.class.clone().unwrap_or_else(|| self.column.chars().map(spell).collect())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("oneOf" = [
    {"required": ["to"]}, {"required": ["prefix"]}, {"required": ["suffix"]}, {"required": ["bucket"]},
]))]
pub struct Generalize {
    /// The column's name. Set exactly one of `to`, `prefix`, `suffix` and `bucket` beside it.
    pub column: String,
    /// `year`, `month` or `day` gives that period's first day; `domain` gives an e-mail address's domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Granularity>,
    /// Keeps this many characters from the start.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1024))]
    pub prefix: Option<u32>,
    /// Keeps this many characters from the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1024))]
    pub suffix: Option<u32>,
    /// Rounds down to a multiple of this number.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub bucket: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Granularity {
    Year,
    Month,
    Day,
    Domain,
}

/// The one way in which a [`Generalize`] entry drops detail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generalization {
    Year,
    Month,
    Day,
    Domain,
    Prefix(u32),
    Suffix(u32),
    Bucket(u32),
}

impl Generalize {
    /// `None` unless exactly one way is set.
    pub fn generalization(&self) -> Option<Generalization> {
        match (self.to, self.prefix, self.suffix, self.bucket) {
            (Some(Granularity::Year), None, None, None) => Some(Generalization::Year),
            (Some(Granularity::Month), None, None, None) => Some(Generalization::Month),
            (Some(Granularity::Day), None, None, None) => Some(Generalization::Day),
            (Some(Granularity::Domain), None, None, None) => Some(Generalization::Domain),
            (None, Some(length @ 1..), None, None) => Some(Generalization::Prefix(length)),
            (None, None, Some(length @ 1..), None) => Some(Generalization::Suffix(length)),
            (None, None, None, Some(width @ 1..)) => Some(Generalization::Bucket(width)),
            _ => None,
        }
    }
}

impl std::fmt::Display for Generalization {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Year => f.write_str("year"),
            Self::Month => f.write_str("month"),
            Self::Day => f.write_str("day"),
            Self::Domain => f.write_str("domain"),
            Self::Prefix(length) => write!(f, "prefix {length}"),
            Self::Suffix(length) => write!(f, "suffix {length}"),
            Self::Bucket(width) => write!(f, "bucket {width}"),
        }
    }
}
