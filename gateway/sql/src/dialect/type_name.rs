//! A type as the caller named it, taken apart so that it can be looked up and printed afresh.

use sqlparser::ast::{ArrayElemTypeDef, DataType, ObjectNamePart};

use super::Dialect;
use crate::text::Sql;

#[derive(Debug, Default)]
pub(crate) struct TypeName {
    pub(crate) schema: Option<String>,
    /// Keywords are in lower case, such as `timestamp with time zone`.
    pub(crate) base: String,
    pub(crate) modifiers: Vec<u64>,
    pub(crate) is_array: bool,
}

impl TypeName {
    pub(crate) fn new(dialect: &dyn Dialect, mut data_type: &DataType) -> Option<Self> {
        let mut name = Self::default();
        while let DataType::Array(
            ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::Qualified(element, _),
        ) = data_type
        {
            name.is_array = true;
            data_type = element;
        }
        let modifiers = match data_type {
            DataType::Custom(path, modifiers) => {
                let mut parts = path.0.iter().rev().map(ObjectNamePart::as_ident);
                name.base = dialect.fold(parts.next()??);
                name.schema = parts.next().flatten().map(|schema| dialect.fold(schema));
                modifiers.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
            }
            keywords => {
                let text = keywords.to_string().to_lowercase();
                let (head, rest) = text.split_once('(').unwrap_or((&text, ""));
                let (modifiers, tail) = rest.split_once(')').unwrap_or_default();
                name.base = format!("{}{tail}", head.trim_end());
                modifiers.to_owned()
            }
        };
        name.modifiers =
            modifiers.split_terminator(',').map(|number| number.trim().parse().ok()).collect::<Option<_>>()?;
        Some(name)
    }

    /// `base` with this name's modifiers and brackets.
    pub(crate) fn print(&self, mut base: Sql) -> Sql {
        if !self.modifiers.is_empty() {
            base.push(sql!("({})", Sql::join(self.modifiers.iter().copied(), ", ")));
        }
        if self.is_array {
            base.push("[]");
        }
        base
    }
}
