//! The table that makes a write happen once. Its row commits with the write, so the two cannot disagree.

use rowveil_sql::Schema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::call::{Access, Data};
use crate::engine::{Cause, Fault, Lease};

const FORMAT: &str = "1";
const COLUMNS: [&str; 3] = ["id", "arguments", "outcome"];
/// No policy can name a class with a capital, so no query can turn an outcome back.
const TOKEN_CLASS: &str = "Ledger";

/// One key's row. Its values are digests and tokens, which reveal nothing and need no escaping.
pub(super) struct Entry<'a> {
    table: &'a str,
    id: String,
    arguments: String,
}

/// What the first call with a key did.
pub(super) struct Earlier {
    pub same_arguments: bool,
    pub rows: u64,
    /// Left out if the policy has changed since, as it may no longer show the same.
    pub returned: Option<Data>,
}

#[derive(Serialize, Deserialize)]
struct Returned<D> {
    policy_version: String,
    data: D,
}

/// The error is for the tool's author.
pub(super) fn check(table: &str, schema: &Schema) -> Result<(), String> {
    let (in_schema, name) = table.split_once('.').map_or((None, table), |(schema, name)| (Some(schema), name));
    let same = str::eq_ignore_ascii_case;
    let reachable = |schema_name: &str| match in_schema {
        Some(wanted) => same(schema_name, wanted),
        None => schema.search_path.iter().any(|on_path| on_path == schema_name),
    };
    let relation = schema.relations.iter().find(|relation| same(&relation.name, name) && reachable(&relation.schema));
    let relation = relation.ok_or_else(|| format!("the ledger {table} does not exist"))?;
    if !relation.is_transactional {
        return Err(format!("the ledger {table} cannot roll back with a write; make it an InnoDB table"));
    }
    let position = |name: &str| relation.columns.iter().position(|column| same(&column.name, name));
    match COLUMNS.map(position) {
        [Some(id), Some(_), Some(_)] if relation.primary_key == [id] => Ok(()),
        _ => Err(format!("the ledger {table} needs the text columns id (its primary key), arguments and outcome")),
    }
}

impl<'a> Entry<'a> {
    /// `owner` names the caller, the operation and the key. No secret goes in, so that rotating one forgets nothing.
    pub fn new(table: &'a str, owner: &[&str], arguments: &Value) -> Self {
        let digest = |value: Value| hex::encode(Sha256::digest(value.to_string()));
        Self { table, id: digest(json!([FORMAT, owner])), arguments: digest(json!([owner, arguments])) }
    }

    /// Takes the key for the open transaction; any other that wants it waits for this one's end.
    /// If it was taken before, rolls back and gives what happened then.
    pub async fn claim(&self, lease: &mut Lease<'_>, access: &Access<'_>) -> Result<Option<Earlier>, Fault> {
        let Self { table, id, arguments } = self;
        let insert = format!("INSERT INTO {table} (id, arguments, outcome) VALUES ('{id}', '{arguments}', '{FORMAT}')");
        match lease.step(&insert, |_| {}).await {
            Err(fault) if fault.cause == Cause::Duplicate => lease.roll_back().await,
            claimed => return claimed.map(|_| None),
        }
        let found = lease.inspect(&[&format!("SELECT arguments, outcome FROM {table} WHERE id = '{id}'")]).await?;
        // A row that has just been purged leaves the key free for the next attempt.
        let found = found.first().filter(|found| !found.rows.is_empty()).ok_or(Cause::Contention)?;
        let mut outcome = found.first(1).unwrap_or_default().split(' ');
        let rows = outcome.next().filter(|format| *format == FORMAT).and_then(|_| outcome.next()?.parse().ok());
        let returned = outcome.next().and_then(|token| access.tokens.decode(TOKEN_CLASS, token));
        let returned = returned.and_then(|json| serde_json::from_str::<Returned<Data>>(&json).ok());
        Ok(Some(Earlier {
            same_arguments: found.first(0) == Some(arguments),
            rows: rows.ok_or(Cause::Unknown)?,
            returned: returned.filter(|it| it.policy_version == access.connection.policy_version()).map(|it| it.data),
        }))
    }

    pub async fn settle(
        &self,
        lease: &mut Lease<'_>,
        access: &Access<'_>,
        rows: u64,
        returned: Option<&Data>,
    ) -> Result<(), Fault> {
        let mut outcome = format!("{FORMAT} {rows}");
        if let Some(data) = returned {
            let returned = Returned { policy_version: access.connection.policy_version().to_owned(), data };
            outcome.push(' ');
            access.tokens.encode(TOKEN_CLASS, &serde_json::to_string(&returned).unwrap_or_default(), &mut outcome);
        }
        let update = format!("UPDATE {} SET outcome = '{outcome}' WHERE id = '{}'", self.table, self.id);
        lease.step(&update, |_| {}).await.map(drop)
    }
}
