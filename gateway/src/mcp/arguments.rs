//! Reads a built-in tool's arguments in every form whose meaning is plain, whatever the advertised schema says.
//! Each error is a message that shows the right form.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::mending::NOT_AN_OBJECT;
use crate::{
    call::{Batch, Format, Query},
    discovery::{Detail, ObjectType, Search},
    receipt::excerpt,
};

const EXECUTE_FORM: &str = r#"Send {"queries":[{"name":"total","sql":"SELECT count(*) FROM orders"}]}."#;
const SEARCH_FORM: &str = r#"Send {"object_type":"table","pattern":"cust%","detail_level":"full"}, or no arguments."#;

const QUERY_KEYS: [&str; 4] = ["name", "sql", "query", "connection"];

type Parsed<T> = Result<T, String>;

pub(super) fn execute(arguments: &Map<String, Value>) -> Parsed<Batch> {
    let read = |arguments: Arguments| {
        arguments.only(&["queries", "sql", "query", "connection", "format", "limit", "offset", "merge"])?;
        let mut given = ["queries", "sql", "query"].into_iter().filter_map(|name| arguments.get(name));
        let queries = match (given.next(), given.next()) {
            (Some(value), None) => queries(value)?,
            (None, _) => return Err("There is no query.".to_owned()),
            (Some(_), Some(_)) => return Err("Give either \"queries\" or \"sql\", not both.".to_owned()),
        };
        let mut names = HashSet::new();
        if let Some(query) = queries.iter().find(|query| !names.insert(&query.name)) {
            return Err(format!("Two queries are named {}.", quote(&query.name)));
        }
        Ok(Batch {
            queries,
            connection: arguments.connection()?,
            format: arguments.choice("format", &[("tsv", Format::Tsv), ("json", Format::Json)])?.unwrap_or(Format::Tsv),
            limit: arguments.number("limit", 1)?,
            offset: arguments.number("offset", 0)?.unwrap_or_default(),
            merge: arguments.get("merge").map(|merge| query(merge, "merge").map(|query| query.sql)).transpose()?,
        })
    };
    read(Arguments(arguments)).map_err(|problem| format!("{problem} {EXECUTE_FORM}"))
}

pub(super) fn search(arguments: &Map<String, Value>) -> Parsed<Search> {
    let read = |arguments: Arguments| {
        arguments.only(&[
            "connection",
            "object_type",
            "pattern",
            "schema",
            "table",
            "detail_level",
            "limit",
            "offset",
        ])?;
        Ok(Search {
            connection: arguments.connection()?,
            object_type: arguments.choice("object_type", &ObjectType::NAMES)?,
            pattern: arguments.text("pattern")?,
            schema: arguments.text("schema")?,
            table: arguments.text("table")?,
            detail: arguments.choice("detail_level", &Detail::NAMES)?,
            limit: arguments.number("limit", 1)?,
            offset: arguments.number("offset", 0)?.unwrap_or_default(),
        })
    };
    read(Arguments(arguments)).map_err(|problem: String| format!("{problem} {SEARCH_FORM}"))
}

/// An argument that is null or blank counts as absent: many clients fill in every property.
struct Arguments<'a>(&'a Map<String, Value>);

impl Arguments<'_> {
    fn only(&self, known: &[&str]) -> Parsed<()> {
        let Some((name, _)) = self.0.iter().find(|(name, value)| !known.contains(&name.as_str()) && !is_blank(value))
        else {
            return Ok(());
        };
        if name == NOT_AN_OBJECT {
            return Err("The arguments must be a JSON object.".to_owned());
        }
        let hint = match rowveil_crds::closest(name, known.iter().copied()) {
            Some(near) => format!("did you mean {near:?}?"),
            None => format!("the keys are {}.", known.join(", ")),
        };
        Err(format!("{} is not a key here; {hint}", quote(name)))
    }

    fn get(&self, name: &str) -> Option<Value> {
        self.0.get(name).filter(|value| !is_blank(value)).cloned()
    }

    fn text(&self, name: &str) -> Parsed<Option<String>> {
        match self.get(name) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(Value::Number(number)) => Ok(Some(number.to_string())),
            Some(_) => Err(format!("{name:?} must be a string.")),
        }
    }

    fn number<N: TryFrom<u64>>(&self, name: &str, least: u32) -> Parsed<Option<N>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        let whole = number.filter(|number| number.fract() == 0.0 && *number >= f64::from(least));
        let number = whole.and_then(|number| N::try_from(number as u64).ok());
        number.map(Some).ok_or_else(|| format!("{name:?} must be a whole number from {least} up."))
    }

    /// Takes any case, and the plural.
    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Parsed<Option<T>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let word = value.as_str().unwrap_or_default().trim().to_lowercase();
        let found = choices.iter().find(|(choice, _)| choice.trim_end_matches('s') == word.trim_end_matches('s'));
        found.map(|(_, choice)| Some(*choice)).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            format!("{name:?} must be one of {}.", words.join(", "))
        })
    }

    fn connection(&self) -> Parsed<Option<String>> {
        let form = || r#""connection" must be a name such as "shop/prod/main", or {"project","env","db"}."#.to_owned();
        match self.get("connection").map(unwrap_json).transpose()? {
            None => Ok(None),
            Some(Value::String(name)) => Ok(Some(name.trim().to_owned())),
            Some(Value::Object(parts)) => {
                let keys: &[&str] = if parts.contains_key("name") { &["name"] } else { &["project", "env", "db"] };
                let found: Option<Vec<&str>> = keys.iter().map(|key| parts.get(*key)?.as_str()).collect();
                found.filter(|_| parts.len() == keys.len()).map(|found| Some(found.join("/"))).ok_or_else(form)
            }
            Some(_) => Err(form()),
        }
    }
}

fn queries(value: Value) -> Parsed<Vec<Query>> {
    let mut queries = Vec::new();
    match unwrap_json(value)? {
        Value::Array(items) => {
            for (index, item) in items.into_iter().enumerate() {
                match unwrap_json(item)? {
                    Value::Object(map) if !QUERY_KEYS.iter().any(|key| map.contains_key(*key)) => {
                        add(map, &mut queries)?
                    }
                    item => queries.push(query(item, &format!("q{}", index + 1))?),
                }
            }
        }
        Value::Object(map) if !is_one_query(&map) => add(map, &mut queries)?,
        only => queries.push(query(only, "q1")?),
    }
    if queries.is_empty() { Err("There is no query.".to_owned()) } else { Ok(queries) }
}

fn is_one_query(map: &Map<String, Value>) -> bool {
    let is_text = |key| map.get(key).is_some_and(Value::is_string);
    is_text("sql") || is_text("query") && map.keys().all(|key| QUERY_KEYS.contains(&key.as_str()))
}

/// Adds each query of a map from names to queries.
fn add(map: Map<String, Value>, queries: &mut Vec<Query>) -> Parsed<()> {
    for (name, value) in map {
        let query = query(value, &name)?;
        queries.push(Query { name, ..query });
    }
    Ok(())
}

fn query(value: Value, default_name: &str) -> Parsed<Query> {
    let lacks_sql = || format!("The query {} needs its SQL as a string.", quote(default_name));
    match unwrap_json(value)? {
        Value::String(sql) => Ok(Query { name: default_name.to_owned(), sql, connection: None }),
        Value::Object(fields) => {
            let fields = Arguments(&fields);
            fields.only(&QUERY_KEYS)?;
            let sql = match (fields.get("sql"), fields.get("query")) {
                (Some(Value::String(sql)), None) | (None, Some(Value::String(sql))) => sql,
                _ => return Err(lacks_sql()),
            };
            let name = fields.text("name")?.unwrap_or_else(|| default_name.to_owned());
            Ok(Query { name, sql, connection: fields.connection()? })
        }
        _ => Err(lacks_sql()),
    }
}

/// Some clients serialize a nested value once more. No statement and no name begins with a bracket or a quote.
fn unwrap_json(mut value: Value) -> Parsed<Value> {
    while let Some(text) = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[', '"'])) {
        value = serde_json::from_str(text).map_err(|error| format!("A string holds broken JSON: {error}."))?;
    }
    Ok(value)
}

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
        || value.as_str().is_some_and(|text| text.trim().is_empty())
}

fn quote(text: &str) -> String {
    format!("{:?}", excerpt(text))
}
