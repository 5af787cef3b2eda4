//! What a model reads before its first call. Every word here is paid for in each conversation.
//!
//! The schemas are written out, since many clients reject the type lists, `anyOf` and `$ref` that derived ones hold.

use std::{collections::BTreeMap, sync::LazyLock};

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::{
    call::{Caller, Connection},
    discovery::{self, Detail, ObjectType},
    operation::Operation,
};

pub(super) const EXECUTE: &str = "execute";
pub(super) const SEARCH_OBJECTS: &str = "search_objects";
pub(super) const LIST_CONNECTIONS: &str = "list_connections";

/// With more than this, the instructions point to `list_connections`.
const NAMED_CONNECTIONS: usize = 8;

static BUILT_IN: LazyLock<[Tool; 3]> = LazyLock::new(|| {
    let (text, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let described = |description: &str| json!({"type": "string", "description": description});
    let query = json!({"name": text, "sql": text, "connection": text});
    let execute = json!({
        "queries": {"type": "array", "items": {"type": "object", "properties": query, "required": ["name", "sql"]}},
        "connection": described("Optional when there is one."),
        "format": {"type": "string", "enum": ["tsv", "json"]},
        "limit": {"type": "integer", "description": "Most rows for each query."},
        "offset": integer,
        "merge": described("SQLite SELECT over the queries' results, as tables by name. Joins connections."),
    });
    let search = json!({
        "connection": text,
        "object_type": {"type": "string", "enum": ObjectType::NAMES.map(|(name, _)| name)},
        "pattern": described("Part of a name, or a LIKE pattern."),
        "schema": text,
        "table": described("List this table's columns."),
        "detail_level": {"type": "string", "enum": Detail::NAMES.map(|(name, _)| name)},
        "limit": integer,
        "offset": integer,
    });
    [
        built_in(EXECUTE, "Run a batch of named, read-only SQL queries.", execute, &["queries"]),
        built_in(SEARCH_OBJECTS, "Find tables and columns. Full detail adds types, keys and joins.", search, &[]),
        built_in(LIST_CONNECTIONS, "List the databases, each with its SQL dialect.", json!({}), &[]),
    ]
});

fn built_in(name: &'static str, description: &'static str, properties: Value, required: &[&str]) -> Tool {
    let mut schema = Map::from_iter([("type".to_owned(), json!("object")), ("properties".to_owned(), properties)]);
    schema.extend((!required.is_empty()).then(|| ("required".to_owned(), json!(required))));
    Tool::new(name, description, schema).annotate(ToolAnnotations::new().read_only(true))
}

/// The start of the digest of a built-in tool's input schema. Empty for any other name.
pub fn schema_version(tool: &str) -> &'static str {
    static VERSIONS: LazyLock<BTreeMap<&str, String>> = LazyLock::new(|| {
        let digest = |tool: &Tool| hex::encode(Sha256::digest(tool.schema_as_json_value().to_string()));
        BUILT_IN.iter().map(|tool| (&*tool.name, format!("{:.16}", digest(tool)))).collect()
    });
    VERSIONS.get(tool).map_or("", String::as_str)
}

pub(super) fn list(caller: &Caller) -> Vec<Tool> {
    let built_in = BUILT_IN.iter().filter(|tool| tool.name != EXECUTE || may_query(caller)).cloned();
    built_in.chain(caller.operations().map(|(_, operation)| declared(operation))).collect()
}

fn declared(operation: &Operation) -> Tool {
    let hints = ToolAnnotations::new()
        .read_only(operation.is_read_only())
        .destructive(operation.is_destructive())
        .idempotent(operation.is_idempotent())
        .open_world(false);
    let description = operation.declared.description.clone().map(Into::into);
    Tool::new_with_raw(operation.declared.name.clone(), description, operation.input_schema.clone()).annotate(hints)
}

pub(super) async fn instructions(caller: &Caller) -> String {
    let mut lines = Vec::new();
    if caller.connections().len() > NAMED_CONNECTIONS {
        lines.push("list_connections gives each database's SQL dialect and time zone.".to_owned());
    } else {
        discovery::await_engines(caller).await;
        lines.extend(caller.connections().iter().map(|connection| {
            let engine = connection.engine().map_or("not reached yet", |engine| engine.name());
            let description = connection.spec().description.as_deref().unwrap_or_default();
            let line = format!(
                "{}: {engine}, time zone {}. {description}",
                connection.name(),
                connection.spec().source.time_zone
            );
            line.trim_end().to_owned()
        }));
    }
    if may_query(caller) {
        lines.push(
            "Find tables with search_objects. Put all the SELECTs that a question needs in one execute call, in the \
             database's own dialect. Rows come as TSV; \\N is NULL."
                .to_owned(),
        );
    }
    lines.push(
        "A value like tok_email_... is a token for a protected value. Equal values have equal tokens: count, group or \
         join on them, or pass one back whole as a string. They cannot be sorted, searched or decoded."
            .to_owned(),
    );
    lines.push(
        "In a result, `filtered` names tables of which you see only some rows, `handling` names columns that are \
         tokenized or made coarser, and `truncated` means there are more rows. Mention them when they bear on an answer."
            .to_owned(),
    );
    lines.join("\n")
}

fn may_query(caller: &Caller) -> bool {
    caller.connections().iter().any(Connection::may_query)
}
