//! A batch's `merge`: one more query, over the results that the others have already disclosed.
//!
//! It runs in a private in-memory SQLite, under the same guard as any query. It can learn nothing that the caller does
//! not have, so no column is treated again and a token is plain text.

mod exact;
mod functions;
mod numbers;
mod quoted;
mod rewrite;
mod tables;
mod time;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowveil_crds::contract::Policy;
use rowveil_crds::policy::{DisclosurePolicySpec, Role, TableRule};
use rowveil_sql::{Bindings, Catalog, Plan, Schema, Tokens};
use rusqlite::Connection;
use tokio_util::sync::CancellationToken;

use self::numbers::SharedNumbers;
use self::tables::{Originals, Table};
use crate::engine::{Cell, sqlite};
use crate::receipt::{Class, Failure};

/// A merge joins a few results, and needs no long lists of values.
const MAX_SQL_BYTES: usize = 16 << 10;

pub type Rows = Vec<Vec<Option<Cell<'static>>>>;

/// A query's result as it was disclosed. It becomes the table `name`.
pub struct Input {
    pub name: String,
    pub columns: Vec<String>,
    pub rows: Rows,
    /// Whether the query has rows that are not here.
    pub partial: bool,
}

pub struct Bounds {
    pub rows: u64,
    pub offset: u64,
    pub bytes: u64,
    pub timeout: Duration,
    pub cancel: CancellationToken,
}

/// For each output, the columns that it draws on: an input's name, and a position among its columns.
pub type Lineage = Vec<Vec<(String, usize)>>;

pub struct Merged {
    pub lineage: Lineage,
    /// Its relations are the inputs that were read.
    pub plan: Arc<Plan>,
    /// One more than the bounds allow, if there are more.
    pub rows: Rows,
    /// Whether a further row did not fit in the bytes.
    pub oversized: bool,
    /// Whether it read a partial input.
    pub partial: bool,
    pub schema_version: String,
}

/// Blocks. It stops at the timeout, unless SQLite is inside one slow call of a function.
pub fn run(sql: &str, inputs: &[Input], bounds: Bounds) -> Result<Merged, Failure> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(Failure::new(
            Class::QueryExceededPolicy,
            format!("A merge may have {MAX_SQL_BYTES} bytes of SQL."),
        ));
    }
    let tables = Table::all(inputs)?;
    let numbers = SharedNumbers::default();
    let catalog = catalog(&tables);
    let governed = catalog.govern(sql)?;
    let plan = governed.plan().clone();
    let statement = governed.bind(&Bindings {
        attributes: &BTreeMap::new(),
        tokens: &NoTokens,
        arguments: &BTreeMap::new(),
        limit: bounds.rows.saturating_add(1),
        offset: bounds.offset,
        max_row_bytes: bounds.bytes,
    })?;
    let tables: Vec<_> = tables.into_iter().filter(|table| plan.relations.contains(&table.input.name)).collect();
    let connection = open(&numbers, &bounds).map_err(failure)?;
    tables::load(&tables, &numbers, &connection)?;
    // SQLite bounds an expression's depth, which keeps the rewrite's recursion within the stack.
    connection.prepare(&statement.sql()).map_err(failure)?;
    let mut exact = connection.prepare(&rewrite::exactly(&statement.sql(), &tables, &numbers)?).map_err(failure)?;

    let originals = Originals::of(&tables, &plan, &exact, &numbers);
    let (mut rows, mut room, mut oversized) = (Rows::new(), bounds.bytes, false);
    let mut answer = exact.raw_query();
    let stopped = |error| match numbers.lock().refusal.take() {
        _ if bounds.cancel.is_cancelled() => Failure::new(Class::Cancelled, "The call was cancelled."),
        Some(refusal) => refusal.into(),
        None => failure(error),
    };
    while let Some(row) = answer.next().map_err(stopped)? {
        // Less than any format needs is counted, so the page is what cuts a result exactly.
        let Some(row) = originals.restore(row, &mut room, &numbers)? else {
            oversized = true;
            break;
        };
        rows.push(row);
    }
    numbers.lock().check_order()?;
    let partial = tables.iter().any(|table| table.input.partial);
    let place = |source| tables.iter().find_map(|table| Some((table.input.name.clone(), table.position(source)?)));
    let lineage = plan.outputs.iter().map(|output| output.sources.iter().filter_map(place).collect()).collect();
    Ok(Merged { lineage, plan, rows, oversized, partial, schema_version: catalog.version().to_owned() })
}

/// An empty database. Its statements stop at the deadline, or when the call is cancelled.
fn open(numbers: &SharedNumbers, bounds: &Bounds) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open_in_memory()?;
    let (started, timeout, cancel) = (Instant::now(), bounds.timeout, bounds.cancel.clone());
    let is_over = move || started.elapsed() >= timeout || cancel.is_cancelled();
    sqlite::prepare(&mut connection, bounds.bytes.saturating_mul(2).max(1 << 20), is_over)?;
    connection.create_collation(time::BY_TIME, time::compare)?;
    functions::install(&connection, numbers)?;
    // Nothing is kept, so nothing is committed.
    connection.execute_batch("BEGIN")?;
    Ok(connection)
}

fn catalog(tables: &[Table<'_>]) -> Catalog {
    let schema = Schema::of_sqlite_tables(tables.iter().map(|table| (table.input.name.as_str(), table.columns())));
    let everything = TableRule { name: "*".to_owned(), verbatim: vec!["*".to_owned()], ..TableRule::default() };
    let role = Role { name: "merge".to_owned(), query: true, tables: vec![everything], ..Role::default() };
    let policy = Policy { version: String::new(), generation: 0, spec: DisclosurePolicySpec::default() };
    Catalog::new(Arc::new(schema), &policy, &role)
}

fn failure(error: rusqlite::Error) -> Failure {
    sqlite::fault(&error).failure()
}

struct NoTokens;

impl Tokens for NoTokens {
    fn decode(&self, _class: &str, _token: &str) -> Option<String> {
        None
    }

    fn salt(&self) -> &str {
        ""
    }
}
