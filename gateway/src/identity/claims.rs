//! A token's claims, read by dotted path.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub(super) struct Claims(Map<String, Value>);

impl Claims {
    /// A top-level claim that is a string.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    /// The Unix time at which the token ends.
    pub(super) fn expiry(&self) -> Option<u64> {
        Some(self.0.get("exp")?.as_f64()? as u64)
    }

    /// Whether the claim equals `wanted`, or is a list that holds it.
    pub(super) fn holds(&self, path: &str, wanted: &str) -> bool {
        match (path, self.text(path)) {
            // OAuth writes its list of scopes as one string.
            ("scope" | "scp", Some(scopes)) => scopes == wanted || scopes.split(' ').any(|scope| scope == wanted),
            _ => self.scalars(path).any(|value| value == wanted),
        }
    }

    pub(super) fn values(&self, path: &str) -> Vec<String> {
        self.scalars(path).map(Cow::into_owned).collect()
    }

    fn scalars(&self, path: &str) -> impl Iterator<Item = Cow<'_, str>> {
        let values = match find(&self.0, path) {
            Some(Value::Array(values)) => values.as_slice(),
            Some(value) => std::slice::from_ref(value),
            None => &[],
        };
        values.iter().filter_map(|value| match value {
            Value::String(text) => Some(text.into()),
            Value::Bool(truth) => Some(truth.to_string().into()),
            // A float may have been rounded into another tenant's number.
            Value::Number(number) if !number.is_f64() => Some(number.to_string().into()),
            _ => None,
        })
    }
}

/// A claim's own name may hold dots, as `https://example.com/roles` does.
fn find<'a>(object: &'a Map<String, Value>, path: &str) -> Option<&'a Value> {
    object.get(path).or_else(|| {
        path.match_indices('.').find_map(|(at, _)| find(object.get(path.get(..at)?)?.as_object()?, path.get(at + 1..)?))
    })
}
