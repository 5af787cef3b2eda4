//! A declared operation and its parameters.

use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

/// The argument that makes a write happen once. No parameter may take its name.
pub const IDEMPOTENCY_KEY: &str = "idempotency_key";

const DEFAULT_MAX_ITEMS: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    /// The MCP tool's name.
    #[schemars(length(max = 64), regex(pattern = "^[A-Za-z][A-Za-z0-9_-]*$"))]
    pub name: String,
    /// A label for this version of the operation. It appears in every envelope.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub version: Option<String>,
    /// What the operation does, in words for an agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub description: Option<String>,
    /// Must be true for an `INSERT`, `UPDATE` or `DELETE`.
    #[serde(default)]
    pub writes: bool,
    /// The most rows that a write may change. Past it, the write is rolled back. Defaults to 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000))]
    pub max_rows: Option<u32>,
    /// Tells clients that repeating this write with the same arguments changes nothing more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub idempotent: bool,
    /// The values that `sql` refers to as `:name`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub parameters: Vec<Parameter>,
    /// One statement in the engine's dialect. It runs under the caller's policy.
    #[schemars(length(min = 1, max = 65_536))]
    pub sql: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Parameter {
    /// The name that `sql` uses as `:name`.
    #[schemars(length(max = 64), regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// The value's JSON type, or that of a list's items.
    #[serde(rename = "type")]
    pub value_type: ParameterType,
    /// What the value means, in words for an agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub description: Option<String>,
    /// The caller's attribute that fills this parameter. The agent cannot set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub from_caller: Option<String>,
    /// The value when the agent gives none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub default: Option<Value>,
    /// Lets the agent give no value, which is then NULL.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// Takes a list of values, for `IN (:name)`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub list: bool,
    /// The most values in a list. Defaults to 1000.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub max_items: Option<u32>,
    /// The least number allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minimum: Option<Number>,
    /// The greatest number allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maximum: Option<Number>,
    /// The fewest characters in a string.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000_000))]
    pub min_length: Option<u32>,
    /// The most characters in a string.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000_000))]
    pub max_length: Option<u32>,
    /// A regular expression that the whole of a string must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub pattern: Option<String>,
    /// The only values allowed.
    #[serde(default, rename = "enum", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "any_values")]
    pub choices: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ParameterType {
    String,
    Integer,
    Number,
    Boolean,
}

impl Operation {
    pub fn max_rows(&self) -> u64 {
        self.max_rows.map_or(100, u64::from)
    }

    /// Faults that the API server's validation cannot see, each with the path of its field.
    pub(super) fn faults(&self) -> Vec<(String, String)> {
        let mut faults = Vec::new();
        if !self.writes && self.max_rows.is_some() {
            faults.push(("maxRows".to_owned(), "maxRows is for writes; limits.rows bounds a read".to_owned()));
        }
        for (index, parameter) in self.parameters.iter().enumerate() {
            let fault = parameter.fault().map(|(field, message)| (format!("parameters[{index}].{field}"), message));
            faults.extend(fault);
        }
        faults
    }
}

impl Parameter {
    /// `pattern`, made to match whole strings only.
    pub fn anchored_pattern(&self) -> Option<String> {
        self.pattern.as_ref().map(|pattern| format!("^(?:{pattern})$"))
    }

    pub fn compiled_pattern(&self) -> Result<Option<Regex>, regex::Error> {
        // Alone too, since `a)|(b` would be valid only inside the anchors, and escape them.
        self.pattern.as_deref().map(Regex::new).transpose()?;
        self.anchored_pattern().as_deref().map(Regex::new).transpose()
    }

    /// The plain spelling of each value in `given`, or what it must be instead. `pattern` is the compiled one.
    pub fn check(&self, given: &Value, pattern: Option<&Regex>) -> Result<Vec<String>, String> {
        let most = self.max_items.unwrap_or(DEFAULT_MAX_ITEMS);
        match given {
            Value::Array(items) if self.list && items.len() > most as usize => {
                Err(format!("must have at most {most} items"))
            }
            Value::Array(items) if self.list => items.iter().map(|item| self.check_item(item, pattern)).collect(),
            // Some clients send a list as its JSON text.
            Value::String(text) if self.list && text.starts_with('[') => match serde_json::from_str(text) {
                Ok(items) => self.check(&items, pattern),
                Err(_) => Err("must be a list".to_owned()),
            },
            item => Ok(vec![self.check_item(item, pattern)?]),
        }
    }

    fn check_item(&self, item: &Value, pattern: Option<&Regex>) -> Result<String, String> {
        let text = self.value_type.spell(item)?;
        let order = |bound: &Number| match (text.parse::<i128>(), bound.as_i128()) {
            (Ok(whole), Some(bound)) => Some(whole.cmp(&bound)),
            _ => text.parse::<f64>().ok()?.partial_cmp(&bound.as_f64()?),
        };
        let length = text.chars().count();
        let same = |choice: &Value| match choice {
            Value::Number(number) if self.value_type == ParameterType::Number => {
                order(number).is_some_and(|o| o.is_eq())
            }
            _ => self.value_type.spell(choice).is_ok_and(|choice| choice == text),
        };
        if let Some(bound) = self.minimum.as_ref().filter(|bound| !order(bound).is_some_and(|order| order.is_ge())) {
            Err(format!("must be at least {bound}"))
        } else if let Some(bound) = self.maximum.as_ref().filter(|bound| !order(bound).is_some_and(|o| o.is_le())) {
            Err(format!("must be at most {bound}"))
        } else if let Some(fewest) = self.min_length.filter(|fewest| length < *fewest as usize) {
            Err(format!("must have at least {fewest} characters"))
        } else if let Some(most) = self.max_length.filter(|most| length > *most as usize) {
            Err(format!("must have at most {most} characters"))
        } else if pattern.is_some_and(|pattern| !pattern.is_match(&text)) {
            Err(format!("must match {}", self.pattern.as_deref().unwrap_or_default()))
        } else if !self.choices.is_empty() && !self.choices.iter().any(same) {
            Err(format!("must be one of {}", Value::from(self.choices.as_slice())))
        } else {
            Ok(text)
        }
    }

    fn fault(&self) -> Option<(&'static str, String)> {
        let numeric = matches!(self.value_type, ParameterType::Integer | ParameterType::Number);
        let textual = self.value_type == ParameterType::String;
        let bounds = [&self.minimum, &self.maximum].map(|bound| bound.as_ref().and_then(Number::as_f64));
        let has_length = self.min_length.is_some() || self.max_length.is_some();
        let rules = [
            ("name", self.name == IDEMPOTENCY_KEY, "this name is reserved; name a ledger in the tool to use it"),
            ("type", !numeric && bounds != [None; 2], "minimum and maximum need an integer or a number"),
            ("type", !textual && (has_length || self.pattern.is_some()), "pattern and lengths need a string"),
            ("minimum", matches!(bounds, [Some(low), Some(high)] if low > high), "minimum is above maximum"),
            ("maxItems", !self.list && self.max_items.is_some(), "maxItems needs list: true"),
            ("optional", self.list && self.optional, "a list cannot be NULL; write default: [] instead"),
            (
                "fromCaller",
                self.from_caller.is_some() && (self.default.is_some() || self.optional),
                "a parameter from the caller has no default and is never optional",
            ),
        ];
        if let Some((field, _, message)) = rules.into_iter().find(|(_, broken, _)| *broken) {
            return Some((field, message.to_owned()));
        }
        let pattern = match self.compiled_pattern() {
            Ok(pattern) => pattern,
            Err(error) => return Some(("pattern", error.to_string())),
        };
        let bad_choice = self.choices.iter().find_map(|choice| self.check_item(choice, pattern.as_ref()).err());
        let bad_default = || self.check(self.default.as_ref()?, pattern.as_ref()).err();
        bad_choice
            .map(|rule| ("enum", format!("each value {rule}")))
            .or_else(|| bad_default().map(|rule| ("default", format!("the default {rule}"))))
    }
}

impl ParameterType {
    /// Numbers and booleans may come as strings, which also keeps every digit of a long decimal.
    fn spell(self, value: &Value) -> Result<String, String> {
        let text = match value {
            Value::String(text) if self == Self::String => Some(text.clone()),
            Value::String(text) => Some(text.trim().to_owned()),
            // A double has already lost digits past 2^53, and the spelling of `1.10`.
            Value::Number(number) if number.is_f64() => number
                .as_f64()
                .filter(|float| self == Self::Number || self == Self::Integer && float.abs() < 2f64.powi(53))
                .map(|float| float.to_string()),
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            Value::Null | Value::Array(_) | Value::Object(_) => None,
        };
        let is_decimal = |text: &String| {
            let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
            text.len() <= 400 && text.strip_prefix('-').unwrap_or(text).splitn(2, '.').all(digits)
        };
        let (spelled, wanted) = match self {
            Self::String => (text.filter(|text| !value.is_boolean() && !text.contains('\0')), "a string with no NUL"),
            Self::Integer => (text.and_then(|text| text.parse::<i128>().ok()).map(|n| n.to_string()), "an integer"),
            Self::Number => (text.filter(is_decimal), "a number"),
            Self::Boolean => (text.filter(|text| text == "true" || text == "false"), "true or false"),
        };
        spelled.ok_or_else(|| format!("must be {wanted}"))
    }
}

fn any_value(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

fn any_values(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "maxItems": 256, "items": any_value(generator)})
}
