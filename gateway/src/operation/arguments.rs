//! An operation's arguments: the schema that advertises them, and the check that they meet it.

use std::collections::BTreeMap;

use rowveil_crds::tool::{self, IDEMPOTENCY_KEY, Parameter, ParameterType};
use rowveil_sql::{Argument, Scalar};
use serde_json::{Map, Value, json};

use super::Operation;
use crate::identity::Attributes;
use crate::receipt::{Failure, excerpt};

const OFFSET: &str = "offset";
const MAX_KEY_BYTES: usize = 256;

pub(super) struct Arguments {
    pub values: BTreeMap<String, Argument>,
    pub idempotency_key: Option<String>,
    /// For the next page of a read.
    pub offset: u64,
}

impl Arguments {
    pub fn read(operation: &Operation, given: &Map<String, Value>, attributes: &Attributes) -> Result<Self, Failure> {
        let mut arguments = Self { values: BTreeMap::new(), idempotency_key: None, offset: 0 };
        let open = || operation.declared.parameters.iter().filter(|parameter| parameter.from_caller.is_none());
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        for (name, value) in given.iter().filter(|(name, _)| !open().any(|parameter| parameter.name == **name)) {
            match (name.as_str(), value) {
                (IDEMPOTENCY_KEY | OFFSET, Value::Null) => {}
                (IDEMPOTENCY_KEY, _) if operation.ledger.is_some() => {
                    let key = Some(text(value)).filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
                    let message =
                        || Failure::invalid(format!("{name} must be a string of 1 to {MAX_KEY_BYTES} bytes."));
                    arguments.idempotency_key = Some(key.ok_or_else(message)?);
                }
                (OFFSET, _) if !operation.declared.writes => {
                    arguments.offset =
                        text(value).parse().map_err(|_| Failure::invalid("offset must be 0 or more."))?;
                }
                _ => {
                    let names = open().map(|parameter| parameter.name.as_str()).collect::<Vec<_>>().join(", ");
                    let names = if names.is_empty() { "none" } else { &names };
                    return Err(Failure::invalid(format!(
                        "There is no parameter {:?}. Parameters: {names}.",
                        excerpt(name)
                    )));
                }
            }
        }
        for parameter in &operation.declared.parameters {
            let name = &parameter.name;
            let pattern = operation.patterns.get(name);
            if let Some(attribute) = &parameter.from_caller {
                let values = attributes.get(attribute).map_or(&[][..], Vec::as_slice);
                let value = match values {
                    [one] => one.as_str().into(),
                    values => Value::from(values),
                };
                // A read with such a value matches nothing, but a write might store it.
                if operation.declared.writes && (values.is_empty() || parameter.check(&value, pattern).is_err()) {
                    return Err(Failure::not_permitted(format!(
                        "Your identity has no usable {attribute:?} attribute."
                    )));
                }
                continue;
            }
            let argument = match given.get(name).filter(|value| !value.is_null()).or(parameter.default.as_ref()) {
                Some(value) => {
                    let texts =
                        parameter.check(value, pattern).map_err(|rule| Failure::invalid(format!("{name} {rule}.")))?;
                    argument(parameter, texts)
                }
                None if parameter.optional => Argument::Null,
                None => return Err(Failure::invalid(format!("{name} is required."))),
            };
            arguments.values.insert(name.clone(), argument);
        }
        Ok(arguments)
    }

    /// The same for every way of sending the same values.
    pub fn to_json(&self) -> Value {
        let scalar = |scalar: &Scalar| match scalar {
            Scalar::Boolean(value) => Value::from(*value),
            Scalar::Number(text) | Scalar::Text(text) => text.as_str().into(),
        };
        let value = |argument: &Argument| match argument {
            Argument::Null => Value::Null,
            Argument::One(one) => scalar(one),
            Argument::List(list) => list.iter().map(scalar).collect(),
        };
        let mut all: Map<_, _> = self.values.iter().map(|(name, argument)| (name.clone(), value(argument))).collect();
        all.extend(self.idempotency_key.as_deref().map(|key| (IDEMPOTENCY_KEY.to_owned(), key.into())));
        all.extend((self.offset > 0).then(|| (OFFSET.to_owned(), self.offset.into())));
        all.into()
    }
}

fn argument(parameter: &Parameter, texts: Vec<String>) -> Argument {
    let mut scalars = texts.into_iter().map(|text| match parameter.value_type {
        ParameterType::String => Scalar::Text(text),
        ParameterType::Integer | ParameterType::Number => Scalar::Number(text),
        ParameterType::Boolean => Scalar::Boolean(text == "true"),
    });
    if parameter.list {
        Argument::List(scalars.collect())
    } else {
        scalars.next().map_or(Argument::Null, Argument::One)
    }
}

pub(super) fn schema(operation: &tool::Operation, takes_key: bool) -> Map<String, Value> {
    let open = || operation.parameters.iter().filter(|parameter| parameter.from_caller.is_none());
    let mut properties: Map<_, _> = open().map(|parameter| (parameter.name.clone(), property(parameter))).collect();
    if takes_key {
        let description = "A unique text. Calls that repeat it write only once.";
        properties.insert(IDEMPOTENCY_KEY.to_owned(), json!({"type": "string", "description": description}));
    }
    let required: Vec<_> = open().filter(|it| it.default.is_none() && !it.optional).map(|it| &it.name).collect();
    let required = Some(required).filter(|names| !names.is_empty());
    present(json!({"type": "object", "properties": properties, "required": required}))
}

fn property(parameter: &Parameter) -> Value {
    let mut property = present(json!({
        "type": parameter.value_type,
        "minimum": parameter.minimum,
        "maximum": parameter.maximum,
        "minLength": parameter.min_length,
        "maxLength": parameter.max_length,
        "pattern": parameter.anchored_pattern(),
        "enum": Some(&parameter.choices).filter(|choices| !choices.is_empty()),
    }));
    if parameter.list {
        property = present(json!({"type": "array", "items": property, "maxItems": parameter.max_items}));
    }
    property.extend(present(json!({"description": parameter.description, "default": parameter.default})));
    property.into()
}

/// The members that are not null.
fn present(object: Value) -> Map<String, Value> {
    let Value::Object(mut members) = object else { return Map::new() };
    members.retain(|_, value| !value.is_null());
    members
}
