//! Declared operations: fixed statements with typed parameters, run under the caller's policy.

mod arguments;
mod ledger;
mod write;

use std::collections::BTreeMap;

use regex::Regex;
use rowveil_crds::tool::{self, DatabaseToolSpec};
use rowveil_sql::{Catalog, Governed, GovernedWrite, Schema};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use self::arguments::Arguments;
use crate::call::{Allowed, Body, Call, Caller, Connection, Context, Item, Reply};
use crate::receipt::{Failure, excerpt};

/// An operation as it is offered to agents.
pub struct Operation {
    pub declared: tool::Operation,
    /// A plain JSON Schema: one type for each property.
    pub input_schema: Map<String, Value>,
    pub(crate) schema_version: String,
    /// By the parameter's name.
    patterns: BTreeMap<String, Regex>,
    /// Set if the operation writes and the tool has a ledger.
    ledger: Option<String>,
}

/// An operation as one role may run it.
pub(crate) enum Resolved {
    Read(Governed),
    Write(GovernedWrite),
}

impl Operation {
    pub fn new(declared: &tool::Operation, spec: &DatabaseToolSpec) -> Self {
        let ledger = spec.ledger.as_ref().filter(|_| declared.writes).map(|ledger| ledger.table.clone());
        let input_schema = arguments::schema(declared, ledger.is_some());
        let digest = Sha256::digest(serde_json::to_vec(&input_schema).unwrap_or_default());
        let pattern = |parameter: &tool::Parameter| Some((parameter.name.clone(), parameter.compiled_pattern().ok()??));
        Self {
            declared: declared.clone(),
            input_schema,
            schema_version: hex::encode(digest).chars().take(16).collect(),
            patterns: declared.parameters.iter().filter_map(pattern).collect(),
            ledger,
        }
    }

    pub fn is_read_only(&self) -> bool {
        !self.declared.writes
    }

    /// Only a plain `INSERT` is known to leave existing rows as they are.
    pub fn is_destructive(&self) -> bool {
        let words = || self.declared.sql.split(|c: char| !c.is_alphanumeric() && c != '_');
        let changes =
            |word: &str| ["update", "delete", "replace", "merge"].iter().any(|it| it.eq_ignore_ascii_case(word));
        self.declared.writes && words().any(changes)
    }

    pub fn is_idempotent(&self) -> bool {
        !self.declared.writes || self.declared.idempotent
    }

    /// The error is for the operation's author: it may name what the role cannot see.
    pub(crate) fn resolve(&self, catalog: &Catalog, schema: &Schema) -> Result<Resolved, String> {
        self.ledger.as_deref().map_or(Ok(()), |table| ledger::check(table, schema))?;
        let resolved = match self.declared.writes {
            true => catalog.govern_write(&self.declared).map(Resolved::Write),
            false => catalog.govern_operation(&self.declared).map(Resolved::Read),
        };
        resolved.map_err(|refusal| refusal.message)
    }
}

impl Caller {
    /// Calls an operation. One that the caller lacks is the same as one that does not exist.
    pub async fn operate(&self, name: &str, given: Map<String, Value>, context: Context) -> Reply {
        let call = Call::begin(self, name, &context).await;
        let Some((connection, operation)) = self.operations().find(|(_, it)| it.declared.name == name) else {
            return call.with_arguments(given.into()).finish(Body::Failed(self.charge(self.no_tool(name)))).await;
        };
        let arguments = Arguments::read(operation, &given, &connection.attributes);
        let normalized = arguments.as_ref().map_or(given.into(), Arguments::to_json);
        let call = call.with_operation(operation).with_arguments(normalized);
        let mut item = Item::new(&operation.declared.name, &operation.declared.sql, Ok(connection));
        if let Err(failure) = run(&call, connection, operation, arguments, &mut item).await {
            item.outcome = Err(failure);
        }
        call.finish(Body::Items(vec![item])).await
    }

    fn no_tool(&self, name: &str) -> Failure {
        let name = excerpt(name);
        let known = self.operations().map(|(_, operation)| operation.declared.name.as_str());
        let known = known.chain(["execute", "search_objects", "list_connections"]);
        let hint = rowveil_crds::closest(&name, known).map(|it| format!(" Did you mean {it:?}?")).unwrap_or_default();
        Failure::not_permitted(format!("No tool {name:?} is available.{hint}"))
    }
}

async fn run<'a>(
    call: &Call<'a>,
    connection: &'a Connection,
    operation: &Operation,
    arguments: Result<Arguments, Failure>,
    item: &mut Item<'_>,
) -> Result<(), Failure> {
    let access = call.access(connection).await?;
    access.budget.admit()?;
    let name = &operation.declared.name;
    let resolved = connection.view(&access.fitted)?.operations.get(name).ok_or_else(|| call.caller.no_tool(name))?;
    let arguments = arguments.map_err(|failure| access.charge(failure))?;
    match resolved {
        Resolved::Read(governed) => {
            item.offset = arguments.offset;
            let statement = access.bind(governed, item, &arguments.values).map_err(|failure| access.charge(failure))?;
            call.read(&access, vec![Allowed { item, plan: governed.plan().clone(), statement }]).await;
            Ok(())
        }
        Resolved::Write(governed) => write::run(call, &access, (operation, governed), &arguments, item).await,
    }
}
