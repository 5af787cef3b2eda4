//! Lengths of time and sizes, spelled as Kubernetes spells them.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const TIME_UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const SIZE_UNITS: [(&str, u64); 7] =
    [("Gi", 1 << 30), ("G", 1_000_000_000), ("Mi", 1 << 20), ("M", 1_000_000), ("Ki", 1 << 10), ("k", 1000), ("", 1)];

/// A length of time such as `50ms`, `1.5s` or `1m30s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(pub std::time::Duration);

impl Duration {
    pub const fn from_millis(millis: u64) -> Self {
        Self(std::time::Duration::from_millis(millis))
    }
}

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse(&text, &TIME_UNITS)
            .map(Self::from_millis)
            .ok_or_else(|| format!("{text:?} is not a length of time; write one like 500ms, 10s or 1m30s"))
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        spell(u64::try_from(duration.0.as_millis()).unwrap_or(u64::MAX), &TIME_UNITS)
    }
}

impl JsonSchema for Duration {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": "self.matches('^([0-9]{1,9}([.][0-9]{1,3})?(ms|s|m|h|d))+$')",
                "message": "write a length of time like 500ms, 10s or 1m30s",
            }],
        })
    }
}

/// A number of bytes such as `65536`, `512Ki` or `1Mi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub struct Bytes(pub u64);

impl TryFrom<IntOrString> for Bytes {
    type Error = String;

    fn try_from(value: IntOrString) -> Result<Self, String> {
        match &value {
            IntOrString::Int(number) => u64::try_from(*number).ok(),
            IntOrString::String(text) => parse(text, &SIZE_UNITS),
        }
        .filter(|bytes| *bytes > 0)
        .map(Self)
        .ok_or_else(|| "write a size like 65536, 512Ki or 1Mi".to_owned())
    }
}

impl From<Bytes> for IntOrString {
    fn from(bytes: Bytes) -> Self {
        Self::String(spell(bytes.0, &SIZE_UNITS))
    }
}

impl JsonSchema for Bytes {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Bytes".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 1,
            "maximum": i32::MAX,
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": "string(self).matches('^[1-9][0-9]{0,9}([.][0-9]{1,3})?(k|Ki|M|Mi|G|Gi)?$')",
                "message": "write a size like 65536, 512Ki or 1Mi",
            }],
        })
    }
}

/// Sums the `<number><unit>` terms of `text`.
fn parse(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let mut rest = text;
    let mut total = None;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at_checked(rest.find(char::is_alphabetic).unwrap_or(rest.len()))?;
        let (unit, tail) = tail.split_at_checked(tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len()))?;
        let (_, scale) = units.iter().find(|(name, _)| *name == unit)?;
        let amount = number.parse::<f64>().ok().filter(|amount| *amount >= 0.0)? * *scale as f64;
        total = Some(total.unwrap_or(0u64).checked_add(amount.round() as u64)?);
        rest = tail;
    }
    total
}

/// Spells `amount` in the largest unit that divides it.
fn spell(amount: u64, units: &[(&str, u64)]) -> String {
    let (unit, scale) = units.iter().find(|(_, scale)| amount.is_multiple_of(*scale)).unwrap_or(&("", 1));
    format!("{}{unit}", amount / scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_and_spell_exactly() {
        for (text, millis, spelled) in [("50ms", 50, "50ms"), ("1.5s", 1500, "1500ms"), ("1m30s", 90_000, "90s")] {
            let duration = Duration::try_from(text.to_owned()).unwrap();
            assert_eq!((duration, String::from(duration).as_str()), (Duration::from_millis(millis), spelled));
        }
        for text in ["", "10", "s", "-1s", "1 s", "1w"] {
            assert!(Duration::try_from(text.to_owned()).is_err(), "{text}");
        }
        assert_eq!(Bytes::try_from(IntOrString::String("1.5Ki".into())), Ok(Bytes(1536)));
        assert_eq!(IntOrString::from(Bytes(1 << 20)), IntOrString::String("1Mi".into()));
    }
}
