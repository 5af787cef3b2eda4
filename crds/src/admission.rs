//! The API server's validation, offline. It reads the generated CRD, so each rule is written once.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::CustomResourceExt;
use kube::core::cel::{CompiledSchema, Validator, compile_schema};
use regex::Regex;
use serde_json::{Map, Value};

pub(crate) struct Admission {
    spec_schema: Value,
    rules: CompiledSchema,
}

/// A field's path, and what is wrong with it.
pub(crate) type Violation = (String, String);

impl Admission {
    pub(crate) fn of<K: CustomResourceExt>() -> Self {
        let crd = serde_json::to_value(K::crd()).unwrap_or_default();
        let spec_schema = crd.pointer("/spec/versions/0/schema/openAPIV3Schema/properties/spec").cloned();
        let spec_schema = spec_schema.unwrap_or_default();
        Self { rules: compile_schema(&spec_schema), spec_schema }
    }

    /// Checks `spec`, and tidies it as `kubectl` and the API server would: nulls go, and `yes` becomes true.
    pub(crate) fn admit(&self, spec: &mut Value) -> Vec<Violation> {
        let mut violations = Vec::new();
        check(&self.spec_schema, spec, "spec", &mut violations);
        if violations.is_empty()
            && let Err(errors) = Validator::new().validate_compiled(&self.rules, spec, None)
        {
            violations.extend(errors.into_vec().into_iter().map(|error| match error.field_path.as_str() {
                "" => ("spec".to_owned(), error.message),
                path => (format!("spec.{path}"), error.message),
            }));
        }
        violations
    }
}

fn check(schema: &Value, value: &mut Value, path: &str, violations: &mut Vec<Violation>) {
    let expected = schema.get("type").and_then(Value::as_str);
    match (expected, value.as_str().and_then(boolean_word), value.as_f64()) {
        (Some("boolean"), Some(boolean), _) => *value = boolean.into(),
        (Some("integer"), _, Some(number)) if value.is_f64() && number.fract() == 0.0 => {
            *value = (number as i64).into()
        }
        _ => {}
    }
    if let Some(message) = type_fault(expected, value).or_else(|| bound_fault(schema, value)) {
        return violations.push((path.to_owned(), message));
    }
    match value {
        Value::Object(fields) => check_fields(schema, fields, path, violations),
        Value::Array(items) => check_items(schema, items, path, violations),
        _ => {}
    }
}

/// What `kubectl`, which reads YAML 1.1, makes of this word when it has no quotes.
pub(crate) fn boolean_word(word: &str) -> Option<bool> {
    let is_among = |words: [&str; 3]| words.iter().any(|known| known.eq_ignore_ascii_case(word));
    is_among(["yes", "y", "on"]).then_some(true).or(is_among(["no", "n", "off"]).then_some(false))
}

/// Names that `ObjectMeta` lacks, which would otherwise be dropped without a word.
pub(crate) fn metadata_violations(metadata: &Value) -> Vec<Violation> {
    let schema = schemars::schema_for!(ObjectMeta);
    let Some((known, fields)) = schema.get("properties").and_then(Value::as_object).zip(metadata.as_object()) else {
        return Vec::new();
    };
    let unknown = fields.keys().filter(|name| !known.contains_key(*name));
    unknown.map(|name| (format!("metadata.{name}"), unknown_field(name, known))).collect()
}

fn unknown_field(name: &str, known: &Map<String, Value>) -> String {
    let names = || known.keys().map(String::as_str);
    match crate::closest(name, names()) {
        Some(closest) => format!("unknown field {name:?}; did you mean {closest:?}?"),
        None => format!("unknown field {name:?}; the fields here are {}", names().collect::<Vec<_>>().join(", ")),
    }
}

fn type_fault(expected: Option<&str>, value: &Value) -> Option<String> {
    let wanted = match expected? {
        "string" if value.is_number() || value.is_boolean() => {
            return Some(format!("expected text; put it in quotes: \"{value}\""));
        }
        "string" if !value.is_string() => "text",
        "integer" if !value.is_i64() => "a whole number",
        "number" if !value.is_number() => "a number",
        "boolean" if !value.is_boolean() => "true or false",
        "array" if !value.is_array() => "a list, such as [a, b]",
        "object" if !value.is_object() => "a map of fields",
        _ => return None,
    };
    Some(format!("expected {wanted}"))
}

fn bound_fault(schema: &Value, value: &Value) -> Option<String> {
    let (size, least, most, unit) = match value {
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters"),
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems", " entries"),
        Value::Object(fields) => (fields.len() as f64, "minProperties", "maxProperties", " entries"),
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum", ""),
        Value::Null | Value::Bool(_) => return None,
    };
    let bound = |key| schema.get(key).and_then(Value::as_f64);
    if let Some(least) = bound(least).filter(|least| size < *least) {
        return Some(format!("expected at least {least}{unit}"));
    }
    if let Some(most) = bound(most).filter(|most| size > *most) {
        return Some(format!("expected at most {most}{unit}"));
    }
    if let Some(choices) = schema.get("enum").and_then(Value::as_array).filter(|choices| !choices.contains(value)) {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).collect();
        return Some(format!("expected one of {}", choices.join(", ")));
    }
    let pattern = schema.get("pattern")?.as_str()?;
    (!Regex::new(pattern).ok()?.is_match(value.as_str()?)).then(|| format!("expected text that matches {pattern}"))
}

fn check_fields(schema: &Value, fields: &mut Map<String, Value>, path: &str, violations: &mut Vec<Violation>) {
    let properties = schema.get("properties").and_then(Value::as_object);
    let required = |schema| strings(schema, "required");
    let known = |name: &str| properties.and_then(|all| all.get(name)).or_else(|| schema.get("additionalProperties"));
    fields.retain(|name, value| !value.is_null() || known(name).is_none());
    for (name, value) in fields.iter_mut() {
        let path = format!("{path}.{name}");
        match (known(name), properties) {
            (Some(schema), _) => check(schema, value, &path, violations),
            (None, Some(properties)) if schema.get("x-kubernetes-preserve-unknown-fields").is_none() => {
                violations.push((path, unknown_field(name, properties)));
            }
            (None, _) => {}
        }
    }
    for name in required(schema).filter(|name| !fields.contains_key(*name)) {
        violations.push((path.to_owned(), format!("the field {name:?} is missing")));
    }
    if let Some(choices) = schema.get("oneOf").and_then(Value::as_array) {
        let names: Vec<_> = choices.iter().flat_map(required).collect();
        if names.iter().filter(|name| fields.contains_key(**name)).count() != 1 {
            violations.push((path.to_owned(), format!("set exactly one of {}", names.join(", "))));
        }
    }
}

fn check_items(schema: &Value, items: &mut [Value], path: &str, violations: &mut Vec<Violation>) {
    let mut seen = BTreeSet::new();
    for (index, item) in items.iter_mut().enumerate() {
        let path = format!("{path}[{index}]");
        if let Some(schema) = schema.get("items") {
            check(schema, item, &path, violations);
        }
        let keys = strings(schema, "x-kubernetes-list-map-keys");
        let key: Vec<_> = keys.filter_map(|key| Some(format!("{key} {}", item.get(key)?))).collect();
        if !key.is_empty() && !seen.insert(key.clone()) {
            violations.push((path, format!("an earlier entry has the {} too", key.join(" and "))));
        }
    }
}

fn strings<'a>(schema: &'a Value, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    schema.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}
