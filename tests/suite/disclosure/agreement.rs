//! Compares the gateway's answer with the bare engine's.

use rowveil_sql::{Schema, SchemaQueries, SchemaReader};
use serde_json::{Value, json};
use sqlx::mysql::MySqlConnectOptions;
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Connection, MySqlConnection, PgConnection, Row, SqliteConnection};

use super::UNMETERED;
use crate::harness::{Client, Database, Engine, KEY, Rows, Server, policy};

/// A session with the engine's own defaults.
pub enum Bare {
    Postgres(PgConnection),
    MySql(MySqlConnection),
    Sqlite(SqliteConnection),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// Unknown for an empty result. MySQL leaves a space after some, which is dropped.
    pub names: Option<Vec<String>>,
    pub rows: Rows,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Same,
    Refused(String),
    Different(String),
    /// The bare engine rejects the query, so there is nothing to compare with.
    Invalid(String),
}

impl Bare {
    pub async fn open(db: &Database) -> Self {
        if db.engine.is_postgres() {
            Self::Postgres(PgConnection::connect(&db.url).await.unwrap())
        } else if db.engine.is_mysql() {
            let options = db.url.parse::<MySqlConnectOptions>().unwrap().pipes_as_concat(false);
            Self::MySql(options.connect().await.unwrap())
        } else {
            Self::Sqlite(SqliteConnection::connect(&db.url).await.unwrap())
        }
    }

    pub async fn answer(&mut self, sql: &str) -> Result<Answer, sqlx::Error> {
        fn answer<R: Row>(rows: Vec<R>, cell: impl Fn(&R, usize) -> Option<Vec<u8>>) -> Answer {
            let text = |row, at| cell(row, at).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            Answer {
                names: rows
                    .first()
                    .map(|row| row.columns().iter().map(|column| column.name().trim_end().to_owned()).collect()),
                rows: rows.iter().map(|row| (0..row.len()).map(|at| text(row, at)).collect()).collect(),
            }
        }
        let sql = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        Ok(match self {
            Self::Postgres(session) => answer(sql.fetch_all(session).await?, |row, at| {
                row.get_unchecked::<Option<String>, _>(at).map(String::into_bytes)
            }),
            Self::MySql(session) => answer(sql.fetch_all(session).await?, |row, at| row.get_unchecked(at)),
            Self::Sqlite(session) => answer(sql.fetch_all(session).await?, |row, at| row.get_unchecked(at)),
        })
    }
}

impl Answer {
    /// Reads one query's result in TSV.
    pub fn of(result: &Value) -> Option<Self> {
        let mut lines =
            result["data"].as_str()?.split('\n').map(|line| line.split('\t').map(unescape).collect::<Vec<_>>());
        let names = lines.next()?.into_iter().map(|name| name.unwrap_or_default().trim_end().to_owned()).collect();
        Some(Self { names: Some(names), rows: lines.collect() })
    }

    /// The rows in one order, with fractions cut to 11 digits: a sum of floats depends on the order of its terms.
    pub fn multiset(&self) -> Rows {
        let mut rows = self.rounded();
        rows.sort();
        rows
    }

    pub fn rounded(&self) -> Rows {
        let round = |cell: &String| match cell.parse::<f64>() {
            Ok(number) if cell.contains(['.', 'e']) && cell.len() > 13 => format!("{number:.10e}"),
            _ => cell.clone(),
        };
        self.rows.iter().map(|row| row.iter().map(|cell| cell.as_ref().map(round)).collect()).collect()
    }
}

fn unescape(cell: &str) -> Option<String> {
    let parts = cell.split("\\\\").map(|part| part.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r"));
    (cell != "\\N").then(|| parts.collect::<Vec<_>>().join("\\"))
}

pub async fn schema(db: &Database) -> Schema {
    let engine = match db.engine {
        Engine::Postgres | Engine::PostgresNewest => rowveil_sql::Engine::Postgres,
        Engine::MariaDb | Engine::MySql => rowveil_sql::Engine::MySql,
        Engine::Sqlite => rowveil_sql::Engine::Sqlite,
    };
    let mut reader = SchemaReader::new(engine);
    for statement in SchemaQueries::new(engine, None).statements {
        db.rows(&statement).await.iter().for_each(|row| reader.push(row));
    }
    reader.finish()
}

/// Serves every table, view and function as it is, behind a filter that keeps all rows if `filtered`.
pub async fn serve_everything(db: &Database, filtered: bool) -> (Server, Client) {
    let schema = schema(db).await;
    let quoted = |schema: &str, name: &str| format!("\"{schema}\".\"{}\"", name.replace('"', "\"\""));
    let rules = schema.relations.iter().map(|relation| {
        let generated = relation.columns.iter().filter(|column| column.generated).map(|column| column.name.as_str());
        let columns: Vec<_> = ["*"].into_iter().chain(generated).collect();
        json!({"name": quoted(&relation.schema, &relation.name), "verbatim": columns, "rows": filtered.then_some(":tenant = '1'")})
    });
    let mut policy: Value = serde_yaml::from_str(&policy("all", &Value::from_iter(rules).to_string())).unwrap();
    let own = schema.functions.iter().filter(|function| !function.is_from_extension());
    let functions = own.map(|function| json!({"name": quoted(&function.schema, &function.name), "trusted": true}));
    policy["spec"]["roles"][0]["functions"] = functions.collect();
    let server = Server::start(&format!("{}---\n{policy}\n", db.tool_with("all", UNMETERED))).await;
    let client = server.client(KEY);
    (server, client)
}

/// Names must be equal, and rows equal as multisets. With `in_order`, their order must be too.
pub async fn compare(bare: &mut Bare, client: &Client, sql: &str, in_order: bool) -> Verdict {
    let expected = match bare.answer(sql).await {
        Ok(answer) => answer,
        Err(error) => return Verdict::Invalid(error.to_string()),
    };
    let reply = client.query(sql).await;
    let Some(mut found) = Answer::of(reply.only()) else { return Verdict::Refused(reply.message().to_owned()) };
    // Binary values are shown in hex, as only PostgreSQL does by itself.
    for cell in found.rows.iter_mut().flatten().flatten().filter(|_| !matches!(bare, Bare::Postgres(_))) {
        if let Some(bytes) = cell.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok()) {
            *cell = String::from_utf8_lossy(&bytes).into_owned();
        }
    }
    if expected.names.is_some() && expected.names != found.names {
        return Verdict::Different(format!("names {:?}, not {:?}", found.names, expected.names));
    }
    let rows = if in_order { Answer::rounded } else { Answer::multiset };
    let (found, expected) = (rows(&found), rows(&expected));
    match found.iter().zip(&expected).find(|(found, expected)| found != expected) {
        None if found.len() == expected.len() => Verdict::Same,
        first => Verdict::Different(format!("{} rows for {}; first difference {first:?}", found.len(), expected.len())),
    }
}
