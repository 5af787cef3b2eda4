//! A fresh database on a real server, dropped with its handle.

use std::{collections::BTreeMap, sync::Mutex};

use reqwest::Url;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, MySqlConnection, PgConnection, Row, SqliteConnection, raw_sql,
    sqlite::SqliteConnectOptions,
};
use tempfile::TempDir;

use super::resource;

/// Cells as the engine prints them; `None` is NULL.
pub type Rows = Vec<Vec<Option<String>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    PostgresNewest,
    MariaDb,
    MySql,
    Sqlite,
}

impl Engine {
    pub fn is_postgres(self) -> bool {
        matches!(self, Self::Postgres | Self::PostgresNewest)
    }

    /// True for MariaDB too.
    pub fn is_mysql(self) -> bool {
        matches!(self, Self::MariaDb | Self::MySql)
    }

    /// Whether its server runs. `tests/run` reports the ones that it could not start, and fails for them under CI.
    pub fn is_available(self) -> bool {
        self.variable().is_none_or(|variable| std::env::var_os(variable).is_some())
    }

    fn admin_url(self) -> Option<String> {
        let variable = self.variable()?;
        Some(std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: use tests/run")))
    }

    /// Where `tests/servers` exports the administrator's URL. SQLite has none.
    fn variable(self) -> Option<&'static str> {
        match self {
            Self::Postgres => Some("ROWVEIL_TEST_POSTGRES"),
            Self::PostgresNewest => Some("ROWVEIL_TEST_POSTGRES_NEWEST"),
            Self::MariaDb => Some("ROWVEIL_TEST_MARIADB"),
            Self::MySql => Some("ROWVEIL_TEST_MYSQL"),
            Self::Sqlite => None,
        }
    }
}

/// The URL of each live database by its variable. Every `rowveil` that a test starts gets them in its environment,
/// since a manifest may hold no password.
static URLS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

pub(super) fn variables() -> BTreeMap<String, String> {
    URLS.lock().unwrap().clone()
}

pub struct Database {
    pub engine: Engine,
    pub name: String,
    /// An administrator's URL for this database.
    pub url: String,
    session: tokio::sync::Mutex<Option<Session>>,
    _folder: TempDir,
}

impl Database {
    pub async fn new(engine: Engine) -> Self {
        let name = format!("rowveil_{:016x}", rand::random::<u64>());
        let folder = TempDir::new().unwrap();
        let url = match engine.admin_url() {
            Some(admin_url) => {
                let mut admin = Session::open(engine, &admin_url).await;
                admin.rows(&format!("CREATE DATABASE {name}")).await.unwrap();
                let mut url = Url::parse(&admin_url).unwrap();
                url.set_path(&name);
                url.into()
            }
            None => format!("sqlite://{}", folder.path().join("test.db").display()),
        };
        let session = Some(Session::open(engine, &url).await).into();
        let database = Self { engine, name, url, session, _folder: folder };
        URLS.lock().unwrap().insert(database.variable(), database.url.clone());
        database
    }

    /// A fresh database on which `script` has run.
    pub async fn with(engine: Engine, script: &str) -> Self {
        let database = Self::new(engine).await;
        database.run(script).await;
        database
    }

    /// The environment variable in which `rowveil` finds [`Self::url`]: write `url: $(VARIABLE)`.
    pub fn variable(&self) -> String {
        self.name.to_uppercase()
    }

    /// A `DatabaseTool` for this database, under the policy of the same name.
    pub fn tool(&self, name: &str) -> String {
        self.tool_with(name, "{}")
    }

    /// The same, with the YAML map `more` laid over its `spec`. Keys of `source` are laid over the default source.
    pub fn tool_with(&self, name: &str, more: &str) -> String {
        let mut spec: serde_json::Map<String, serde_json::Value> =
            serde_yaml::from_str(more).unwrap_or_else(|error| panic!("{error} in:\n{more}"));
        spec.entry("policyRef").or_insert(serde_json::json!({"name": name}));
        let source = spec.entry("source").or_insert(serde_json::json!({})).as_object_mut().unwrap();
        source.entry("url").or_insert(format!("$({})", self.variable()).into());
        resource("DatabaseTool", name, &serde_yaml::to_string(&spec).unwrap())
    }

    /// Runs one or more statements, always on the same connection.
    pub async fn run(&self, script: &str) {
        self.rows(script).await;
    }

    /// The bare engine's answer.
    pub async fn rows(&self, sql: &str) -> Rows {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{error} in: {sql:.2000}"))
    }

    pub async fn try_rows(&self, sql: &str) -> Result<Rows, sqlx::Error> {
        self.session.lock().await.as_mut().unwrap().rows(sql).await
    }

    /// The first cell of the bare engine's answer.
    pub async fn value(&self, sql: &str) -> String {
        self.rows(sql).await.remove(0).remove(0).expect("the value is NULL")
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        URLS.lock().unwrap().remove(&self.variable());
        self.session.get_mut().take();
        let engine = self.engine;
        let Some(admin_url) = engine.admin_url() else { return };
        let script = if engine.is_postgres() {
            format!("DROP DATABASE {} WITH (FORCE)", self.name)
        } else {
            format!("SET lock_wait_timeout = 5; DROP DATABASE {}", self.name)
        };
        // The test's own runtime cannot be blocked on from inside.
        let dropping = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async { Session::open(engine, &admin_url).await.rows(&script).await })
        });
        if let Ok(Err(error)) = dropping.join() {
            eprintln!("could not drop {}: {error}", self.name);
        }
    }
}

enum Session {
    Postgres(PgConnection),
    MySql(MySqlConnection),
    Sqlite(SqliteConnection),
}

impl Session {
    async fn open(engine: Engine, url: &str) -> Self {
        let session = if engine.is_postgres() {
            PgConnection::connect(url).await.map(Self::Postgres)
        } else if engine.is_mysql() {
            MySqlConnection::connect(url).await.map(Self::MySql)
        } else {
            url.parse::<SqliteConnectOptions>().unwrap().create_if_missing(true).connect().await.map(Self::Sqlite)
        };
        session.unwrap_or_else(|error| panic!("cannot connect to {engine:?}: {error}"))
    }

    async fn rows(&mut self, sql: &str) -> Result<Rows, sqlx::Error> {
        fn cells<R: Row>(rows: Vec<R>, cell: impl Fn(&R, usize) -> Option<String>) -> Rows {
            rows.iter().map(|row| (0..row.len()).map(|index| cell(row, index)).collect()).collect()
        }
        let lossy = |bytes: Option<Vec<u8>>| bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let sql = raw_sql(AssertSqlSafe(sql.to_owned()));
        Ok(match self {
            Self::Postgres(session) => cells(sql.fetch_all(session).await?, |row, at| row.get_unchecked(at)),
            Self::MySql(session) => cells(sql.fetch_all(session).await?, |row, at| lossy(row.get_unchecked(at))),
            Self::Sqlite(session) => cells(sql.fetch_all(session).await?, |row, at| lossy(row.get_unchecked(at))),
        })
    }
}
