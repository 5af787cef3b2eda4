//! `search_objects` and `list_connections`. They answer from the role's catalog, in which hidden things do not exist.

mod describe;
mod pattern;

use std::{collections::BTreeMap, time::Duration};

use rowveil_sql::{Catalog, Table};
use serde_json::{Map, Value, json};

use self::{
    describe::{Describer, present},
    pattern::Pattern,
};
use crate::{
    call::{Caller, Connection},
    receipt::{Failure, excerpt},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectType {
    Schema,
    /// Views too, since an agent that asks for tables wants all that it can query.
    Table,
    View,
    Column,
    Operation,
}

impl ObjectType {
    pub const NAMES: [(&str, Self); 5] = [
        ("schema", Self::Schema),
        ("table", Self::Table),
        ("view", Self::View),
        ("column", Self::Column),
        ("operation", Self::Operation),
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Names,
    Summary,
    Full,
}

impl Detail {
    pub const NAMES: [(&str, Self); 3] = [("names", Self::Names), ("summary", Self::Summary), ("full", Self::Full)];
}

/// The arguments of `search_objects`.
#[derive(Debug)]
pub struct Search {
    pub connection: Option<String>,
    pub object_type: Option<ObjectType>,
    pub pattern: Option<String>,
    pub schema: Option<String>,
    pub table: Option<String>,
    pub detail: Option<Detail>,
    pub limit: Option<usize>,
    pub offset: usize,
}

pub async fn connections(caller: &Caller) -> Map<String, Value> {
    await_engines(caller).await;
    let describe = |connection: &Connection| {
        let spec = connection.spec();
        present(json!({
            "name": connection.name(),
            "description": spec.description,
            "environment": spec.environment,
            "engine": connection.engine().map(|engine| engine.name()),
            "unreachable": connection.engine().is_none(),
            "time_zone": spec.source.time_zone,
            "role": connection.role(),
            "query": connection.may_query(),
            "operations": connection.operations().map(|operation| &operation.declared.name).collect::<Vec<_>>(),
        }))
    };
    Map::from_iter([("connections".to_owned(), caller.connections().iter().map(describe).collect())])
}

/// An engine is known once its database has answered. Just after a start that is worth a moment, but no more.
pub async fn await_engines(caller: &Caller) {
    let unknown = caller.connections().iter().filter(|connection| connection.engine().is_none());
    _ = tokio::time::timeout(Duration::from_secs(3), futures::future::join_all(unknown.map(Connection::catalog))).await;
}

pub async fn search(caller: &Caller, search: &Search) -> Result<Map<String, Value>, Failure> {
    let mut pattern = Pattern::new(search.pattern.as_deref())?;
    let object_type = search.object_type.unwrap_or(match search.table {
        Some(_) => ObjectType::Column,
        None => ObjectType::Table,
    });
    let detail = search.detail.unwrap_or(Detail::Summary);
    let (usual, most) = match (object_type, detail) {
        (_, Detail::Names) => (500, 1000),
        (ObjectType::Table | ObjectType::View, Detail::Full) => (20, 200),
        _ => (100, 1000),
    };
    let page = Page { offset: search.offset, limit: search.limit.unwrap_or(usual).min(most) };
    if object_type == ObjectType::Operation {
        return operations(caller, search, &pattern, detail, page);
    }

    let catalog = caller.connection(search.connection.as_deref())?.catalog().await?;
    let tables = tables(&catalog, search)?.into_iter();
    let mut describer = Describer::new(&catalog, detail);
    let mut answer = match object_type {
        ObjectType::Schema => {
            let mut sizes = BTreeMap::<_, usize>::new();
            tables.for_each(|table| *sizes.entry(table.schema()).or_default() += 1);
            page.of(sizes.into_iter().filter(|(name, _)| pattern.matches(name)), |(name, tables)| match detail {
                Detail::Names => json!(name),
                _ => json!({"name": name, "tables": tables}),
            })
        }
        ObjectType::Column => {
            let columns = tables.flat_map(|table| table.columns().map(move |column| (table, column)));
            let found = columns.filter(|(table, column)| pattern.matches_within(table.label(), &column.column.name));
            page.of(found, |(table, column)| describer.column(table, column))
        }
        _ => {
            let tables = tables.filter(|table| object_type != ObjectType::View || table.is_view());
            page.of(tables.filter(|table| pattern.matches_within(table.schema(), table.name())), |it| {
                describer.table(it)
            })
        }
    };
    let usage = describer.usage();
    answer.extend((!usage.is_empty()).then(|| ("usage".to_owned(), json!(usage))));
    Ok(answer)
}

/// The tables that the search's `schema` and `table` leave.
fn tables<'a>(catalog: &'a Catalog, search: &Search) -> Result<Vec<&'a Table>, Failure> {
    let schema = search.schema.as_deref().map(unquoted);
    let Some(name) = search.table.as_deref() else {
        let in_schema = |table: &&Table| schema.is_none_or(|schema| table.schema().eq_ignore_ascii_case(schema));
        return Ok(catalog.tables().filter(in_schema).collect());
    };
    let qualified =
        || name.split_once('.').and_then(|(schema, name)| catalog.table(Some(unquoted(schema)), unquoted(name)));
    if let Some(table) = catalog.table(schema, unquoted(name)).or_else(qualified) {
        return Ok(vec![table]);
    }
    let same_name = catalog.tables().find(|table| table.name().eq_ignore_ascii_case(name)).map(Table::label);
    let near = same_name.or_else(|| rowveil_crds::closest(name, catalog.tables().map(Table::label)));
    let hint = near.map(|near| format!(" Did you mean {near}?")).unwrap_or_default();
    Err(Failure::not_permitted(format!("No table {:?} is available.{hint}", excerpt(name))))
}

fn unquoted(name: &str) -> &str {
    name.trim().trim_matches(['"', '`'])
}

fn operations(
    caller: &Caller,
    search: &Search,
    pattern: &Pattern,
    detail: Detail,
    page: Page,
) -> Result<Map<String, Value>, Failure> {
    let only = search.connection.as_deref().map(|name| caller.connection(Some(name))).transpose()?;
    let found = caller.operations().filter(|(connection, operation)| {
        only.is_none_or(|only| only.name() == connection.name()) && pattern.matches(&operation.declared.name)
    });
    Ok(page.of(found, |(connection, operation)| match detail {
        Detail::Names => json!(operation.declared.name),
        _ => present(json!({
            "name": operation.declared.name,
            "connection": connection.name(),
            "description": operation.declared.description,
            "writes": operation.declared.writes,
            "parameters": (detail == Detail::Full).then_some(&operation.input_schema),
        })),
    }))
}

#[derive(Clone, Copy)]
struct Page {
    offset: usize,
    limit: usize,
}

impl Page {
    /// Counts every match, and describes only those on the page.
    fn of<T>(self, matches: impl Iterator<Item = T>, mut describe: impl FnMut(T) -> Value) -> Map<String, Value> {
        let end = self.offset.saturating_add(self.limit);
        let (mut objects, mut total) = (Vec::new(), 0);
        for found in matches {
            if (self.offset..end).contains(&total) {
                objects.push(describe(found));
            }
            total += 1;
        }
        let fields = [("objects", objects.into()), ("total", total.into()), ("truncated", (total > end).into())];
        let next = (total > end).then(|| ("next_offset", end.into()));
        fields.into_iter().chain(next).map(|(name, value)| (name.to_owned(), value)).collect()
    }
}
