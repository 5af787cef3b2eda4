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

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use rowveil_crds::contract::Policy;
use rowveil_crds::policy::{DisclosurePolicySpec, Role, TableRule};
use rowveil_sql::{Bindings, Catalog, Engine, Plan, SchemaQueries, SchemaReader, Tokens};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{AssertSqlSafe, ConnectOptions};
use tokio_util::sync::CancellationToken;

use self::numbers::SharedNumbers;
use self::tables::{Originals, Table};
use crate::engine::{Cell, Row, sqlite};
use crate::receipt::{Class, Failure};

/// A merge joins a few results, and needs no long lists of values.
const MAX_SQL_BYTES: usize = 16 << 10;
const STACK_BYTES: usize = 16 << 20;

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

pub async fn run(sql: &str, inputs: &[Input], bounds: Bounds) -> Result<Merged, Failure> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(Failure::new(
            Class::QueryExceededPolicy,
            format!("A merge may have {MAX_SQL_BYTES} bytes of SQL."),
        ));
    }
    let tables = Table::all(inputs)?;
    let numbers = SharedNumbers::default();
    let mut connection = open(&tables, &numbers, &bounds).await.map_err(|error| failure(&error))?;
    let catalog = catalog(&mut connection).await.map_err(|error| failure(&error))?;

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
    tables::load(&tables, &numbers, &mut connection).await?;
    // SQLite bounds an expression's depth, which keeps the rewrite's recursion within the stack.
    let checked = sqlx::raw_sql(AssertSqlSafe(format!("EXPLAIN QUERY PLAN {}", statement.sql())));
    checked.execute(&mut connection).await.map_err(|error| failure(&error))?;
    let exact = rewrite::exactly(&statement.sql(), &tables, &numbers)?;

    let originals = Originals::of(&tables, &plan, &numbers);
    let (mut rows, mut bytes) = (Rows::new(), 0);
    let mut answer = sqlx::raw_sql(AssertSqlSafe(exact)).fetch(&mut connection);
    let stopped = |error| match numbers.lock().refusal.take() {
        _ if bounds.cancel.is_cancelled() => Failure::new(Class::Cancelled, "The call was cancelled."),
        Some(refusal) => refusal.into(),
        None => failure(&error),
    };
    while let Some(row) = answer.try_next().await.map_err(stopped)? {
        let row = originals.restore(&row, &numbers)?;
        // Less than any format needs, so the page is what cuts a result exactly.
        bytes += row.iter().flatten().map(|cell| cell.text.len() as u64).sum::<u64>();
        if bytes > bounds.bytes {
            break;
        }
        rows.push(row);
    }
    numbers.lock().check_order()?;
    let partial = tables.iter().any(|table| table.input.partial);
    let place = |source| tables.iter().find_map(|table| Some((table.input.name.clone(), table.position(source)?)));
    let lineage = plan.outputs.iter().map(|output| output.sources.iter().filter_map(place).collect()).collect();
    Ok(Merged {
        lineage,
        plan,
        rows,
        oversized: bytes > bounds.bytes,
        partial,
        schema_version: catalog.version().to_owned(),
    })
}

/// A database with an empty table for each input. Its statements stop at the deadline, or when the call is cancelled.
async fn open(tables: &[Table<'_>], numbers: &SharedNumbers, bounds: &Bounds) -> Result<SqliteConnection, sqlx::Error> {
    let options = SqliteConnectOptions::new().filename(":memory:").thread_stack_size(STACK_BYTES).row_buffer_size(8);
    let mut connection =
        options.collation(tables::BY_TIME, tables::by_time).disable_statement_logging().connect().await?;
    sqlite::prepare(&mut connection, bounds.bytes.saturating_mul(2).max(1 << 20)).await?;
    let mut handle = connection.lock_handle().await?;
    functions::install(&mut handle, numbers)?;
    let (started, timeout, cancel) = (Instant::now(), bounds.timeout, bounds.cancel.clone());
    handle.set_progress_handler(2000, move || started.elapsed() < timeout && !cancel.is_cancelled());
    drop(handle);
    let definitions: String = tables.iter().map(Table::definition).collect();
    sqlx::raw_sql(AssertSqlSafe(definitions)).execute(&mut connection).await?;
    Ok(connection)
}

async fn catalog(connection: &mut SqliteConnection) -> Result<Catalog, sqlx::Error> {
    let mut reader = SchemaReader::new(Engine::Sqlite);
    for statement in SchemaQueries::new(Engine::Sqlite, None).statements {
        for row in sqlx::raw_sql(AssertSqlSafe(statement)).fetch_all(&mut *connection).await? {
            reader.push(&(0..row.width()).map(|index| Some(row.cell(index)?.text)).collect::<Vec<_>>());
        }
    }
    let everything = TableRule { name: "*".to_owned(), verbatim: vec!["*".to_owned()], ..TableRule::default() };
    let role = Role { name: "merge".to_owned(), query: true, tables: vec![everything], ..Role::default() };
    let policy = Policy { version: String::new(), generation: 0, spec: DisclosurePolicySpec::default() };
    Ok(Catalog::new(Arc::new(reader.finish()), &policy, &role))
}

fn failure(error: &sqlx::Error) -> Failure {
    sqlite::fault(error).failure()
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
