//! Builds a [`Schema`] from the rows of an engine's catalog queries. Every engine's rows have the same forms.

use std::collections::HashMap;
use std::sync::Arc;

use rowveil_crds::contract::Policy;

use super::{
    Action, Column, ForeignKey, Function, FunctionClass, Index, Relation, RelationKind, Schema, same_ignoring_case,
    trigger,
};
use crate::catalog::NamePattern;
use crate::dialect::Engine;

/// Separates the names in a list. No engine's catalog query can return a list otherwise.
const LIST_SEPARATOR: char = '\u{1f}';

/// The read-only SQL that reads a schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaQueries {
    /// Cheap. Gives one cell, which changes whenever the schema does.
    pub fingerprint: String,
    /// Run each in turn, in one snapshot, and give every row to a [`SchemaReader`] as text.
    pub statements: Vec<String>,
}

impl SchemaQueries {
    /// On MySQL, where other databases are schemas, they read the current one and those that `policy` names.
    pub fn new(engine: Engine, policy: Option<&Policy>) -> Self {
        let spec = policy.map(|policy| &policy.spec);
        let roles = || spec.into_iter().flat_map(|spec| &spec.roles);
        let sets = spec.into_iter().flat_map(|spec| &spec.table_sets).flat_map(|set| &set.tables);
        let tables = roles().flat_map(|role| &role.tables).chain(sets).map(|rule| &rule.name);
        let functions = roles().flat_map(|role| &role.functions).map(|function| &function.name);
        let mut schemas: Vec<_> = tables.chain(functions).filter_map(|name| NamePattern::parse(name)?.schema).collect();
        schemas.sort();
        schemas.dedup();
        let script = engine.dialect().catalog_script(&schemas);
        let uncommented =
            |statement: &str| statement.lines().filter(|line| !line.starts_with("--")).collect::<Vec<_>>().join("\n");
        let mut statements = script.split_terminator(";\n").map(|statement| uncommented(statement).trim().to_owned());
        Self { fingerprint: statements.next().unwrap_or_default(), statements: statements.collect() }
    }
}

pub struct SchemaReader {
    schema: Schema,
    relations: Vec<Relation>,
    positions: HashMap<(String, String), usize>,
}

impl SchemaReader {
    /// `Engine::MySql` becomes `Engine::MariaDb` if the server says so.
    pub fn new(engine: Engine) -> Self {
        let schema = Schema {
            engine,
            version: String::new(),
            database: String::new(),
            user: String::new(),
            search_path: Vec::new(),
            relations: Vec::new(),
            functions: Vec::new(),
            by_name: HashMap::new(),
        };
        Self { schema, relations: Vec::new(), positions: HashMap::new() }
    }

    pub fn push<S: AsRef<str>>(&mut self, row: &[Option<S>]) {
        let cells: Vec<&str> = row.iter().map(|cell| cell.as_ref().map_or("", AsRef::as_ref)).collect();
        match *cells.as_slice() {
            ["server", version, database, user] => {
                if version.contains("MariaDB") {
                    self.schema.engine = Engine::MariaDb;
                }
                (self.schema.version, self.schema.database, self.schema.user) =
                    (version.into(), database.into(), user.into());
            }
            ["path", schema] if !schema.is_empty() => self.schema.search_path.push(schema.into()),
            ["relation", schema, name, kind, comment, root_schema, root] => {
                self.positions.insert((schema.into(), name.into()), self.relations.len());
                self.relations.push(Relation {
                    schema: schema.into(),
                    name: name.into(),
                    kind: relation_kind(kind),
                    comment: present(comment),
                    columns: Vec::new(),
                    primary_key: Vec::new(),
                    indexes: Vec::new(),
                    foreign_keys: Vec::new(),
                    partition_of: present(root).map(|root| (root_schema.into(), root)),
                    triggers: Vec::new(),
                    is_transactional: kind != "untransacted",
                });
            }
            ["function", schema, name, class, flags, columns] => self.schema.functions.push(Function {
                schema: schema.into(),
                name: name.into(),
                class: FunctionClass::named(class).unwrap_or(FunctionClass::Scalar),
                may_read_tables: flags.contains('r'),
                from_extension: flags.contains('e'),
                columns: list(columns),
            }),
            [tag, schema, name, ref detail @ ..] => {
                let position = self.positions.get(&(schema.into(), name.into()));
                if let Some(relation) = position.and_then(|position| self.relations.get_mut(*position)) {
                    add_detail(self.schema.engine, relation, tag, detail);
                }
            }
            _ => {}
        }
    }

    pub fn finish(self) -> Schema {
        let Self { mut schema, mut relations, positions: _ } = self;
        relations.sort_by(|a, b| (&a.schema, &a.name).cmp(&(&b.schema, &b.name)));
        for (position, relation) in relations.iter_mut().enumerate() {
            relation.indexes.retain(|index| index.may_collide || !index.columns.is_empty());
            schema.by_name.entry(relation.name.to_lowercase()).or_default().push(position);
        }
        schema.functions.sort_by_cached_key(|function| function.name.to_ascii_lowercase());
        schema.relations = relations.into_iter().map(Arc::new).collect();
        schema
    }
}

impl Schema {
    /// Tables with no keys, as SQLite's catalog would describe them. A column is a name, and a type with any `COLLATE`.
    pub fn of_sqlite_tables<'a>(
        tables: impl Iterator<Item = (&'a str, impl Iterator<Item = (&'a str, &'a str)>)>,
    ) -> Self {
        let mut reader = SchemaReader::new(Engine::Sqlite);
        reader.push(&["server", "", "main", ""].map(Some));
        reader.push(&["path", "main"].map(Some));
        for (table, columns) in tables {
            reader.push(&["relation", "main", table, "table", "", "", ""].map(Some));
            for (name, declared) in columns {
                let (kind, collation) = declared.split_once(" COLLATE ").unwrap_or((declared, ""));
                reader.push(&["column", "main", table, name, kind, kind, "n", "", collation, "", "", "", ""].map(Some));
            }
        }
        reader.finish()
    }
}

fn add_detail(engine: Engine, relation: &mut Relation, tag: &str, detail: &[&str]) {
    match (tag, detail) {
        (
            "column",
            &[name, type_name, base_type, flags, length, collation, comment, type_schema, user_type, fields],
        ) => {
            let base_type = base_type.to_lowercase();
            let fields = present(fields).map(|fields| Arc::from(list(&fields)));
            let kind = engine.dialect().kind_of(&base_type);
            relation.columns.push(Column {
                name: name.into(),
                type_name: type_name.into(),
                kind,
                nullable: flags.contains('n'),
                generated: flags.contains('g'),
                has_default: flags.contains('d'),
                comment: present(comment),
                auto_increments: flags.contains('a'),
                set_on_insert: false,
                set_on_update: false,
                invisible: flags.contains('i'),
                short: kind.is_short() || length.parse().is_ok_and(|length: u64| length <= 4096),
                base_type,
                user_type: present(user_type).map(|name| (type_schema.into(), name)),
                collation: present(collation),
                fields: fields.clone().filter(|_| !flags.contains('l')),
                element_fields: fields.filter(|_| flags.contains('l')),
            });
        }
        ("index", &[name, kind, column]) => {
            let column = present(column).and_then(|column| relation.column(&column));
            if relation.indexes.last().is_none_or(|index| index.name != name) {
                relation.indexes.push(Index {
                    name: name.into(),
                    columns: Vec::new(),
                    unique: kind != "index",
                    may_collide: kind != "index",
                    has_prefix: false,
                });
            }
            if let Some(index) = relation.indexes.last_mut() {
                index.unique &= column.is_some();
                index.has_prefix |= kind == "prefix";
                index.columns.extend(column);
            }
            relation.primary_key.extend(column.filter(|_| kind == "primary" || kind == "prefix" && name == "PRIMARY"));
        }
        ("reference", &[name, column, parent_schema, parent, parent_column, on_delete, on_update, flags]) => {
            let column = relation.column(column);
            if relation.foreign_keys.last().is_none_or(|key| key.name != name) {
                relation.foreign_keys.push(ForeignKey {
                    name: name.into(),
                    columns: Vec::new(),
                    parent_schema: parent_schema.into(),
                    parent: parent.into(),
                    parent_columns: Vec::new(),
                    on_delete: action(on_delete),
                    on_update: action(on_update),
                    emptied_on_delete: Vec::new(),
                    is_inherited: flags.contains('i'),
                });
            }
            if let (Some(key), Some(column)) = (relation.foreign_keys.last_mut(), column) {
                key.columns.push(column);
                key.emptied_on_delete.extend((!flags.contains('k')).then_some(column));
                key.parent_columns.push(parent_column.into());
            }
        }
        ("trigger", &[name]) => relation.triggers.push(name.into()),
        ("before", &[event, body]) => {
            let assigned = trigger::assigned_columns(body);
            for column in &mut relation.columns {
                let is_named = |name: &&str| same_ignoring_case(name, &column.name);
                let is_set = assigned.as_ref().is_none_or(|names| names.iter().any(is_named));
                column.set_on_insert |= is_set && event == "INSERT";
                column.set_on_update |= is_set && event == "UPDATE";
            }
        }
        ("definition", &[definition]) => engine.dialect().read_definition(definition, relation),
        _ => {}
    }
}

/// From SQL's words, or PostgreSQL's letter.
fn action(rule: &str) -> Action {
    match rule {
        "RESTRICT" | "NO ACTION" | "r" | "a" => Action::Restrict,
        "CASCADE" | "c" => Action::Cascade,
        "SET NULL" | "SET DEFAULT" | "n" | "d" => Action::Detach,
        _ => Action::Unknown,
    }
}

fn relation_kind(word: &str) -> RelationKind {
    match word {
        "table" | "untransacted" => RelationKind::Table,
        "materialized" => RelationKind::MaterializedView,
        "foreign" => RelationKind::Foreign,
        "virtual" => RelationKind::Virtual,
        "shadow" => RelationKind::Shadow,
        "partition" => RelationKind::Partition,
        "inherited" => RelationKind::Inherited,
        // No pattern matches a view, so it is the safe reading of anything unknown.
        _ => RelationKind::View,
    }
}

impl FunctionClass {
    pub(crate) fn named(word: &str) -> Option<Self> {
        match word {
            "scalar" => Some(Self::Scalar),
            "aggregate" => Some(Self::Aggregate),
            "window" => Some(Self::Window),
            "set" => Some(Self::SetReturning),
            _ => None,
        }
    }
}

fn present(cell: &str) -> Option<String> {
    (!cell.is_empty()).then(|| cell.to_owned())
}

fn list(cell: &str) -> Vec<String> {
    cell.split_terminator(LIST_SEPARATOR).map(str::to_owned).collect()
}
