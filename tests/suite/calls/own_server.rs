//! Servers that one test has to itself: PostgreSQL, a standby of it, PgBouncer and MySQL.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Stdio;

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::harness::{Engine, eventually};

/// These servers refuse to run as root.
const NOBODY: u32 = 65534;

/// A folder that a server may write, with a path short enough for a socket.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("rowveil-").tempdir_in("/tmp").unwrap();
        std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.path()).kill_on_drop(true);
        if self.path().metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub async fn run(&self, program: &str, arguments: &str) {
        let output = self.command(program, arguments).output().await.unwrap();
        assert!(output.status.success(), "{program} {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn spawn(&self, program: &str, arguments: &str) -> Child {
        self.command(program, arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Starts MySQL or MariaDB, which runs `script` before it answers, and gives its port.
pub async fn start_mysql(engine: Engine, folder: &Folder, script: &str, options: &str) -> (Child, u16) {
    let path = folder.path().display();
    std::fs::write(folder.path().join("init.sql"), script).unwrap();
    let data = format!("--no-defaults --datadir={path}/data --innodb-flush-method=nosync");
    let (program, own) = if engine == Engine::MariaDb {
        folder.run("mariadb-install-db", &format!("{data} --debug-no-sync --skip-test-db --skip-name-resolve")).await;
        ("/usr/sbin/mariadbd".to_owned(), "--debug-no-sync")
    } else {
        let program = format!("{}/mysqld", std::env::var("ROWVEIL_TEST_MYSQL_BIN").unwrap());
        folder.run(&program, &format!("{data} --initialize-insecure")).await;
        (program, "--mysqlx=OFF --skip-log-bin")
    };
    let port = free_port();
    let arguments = format!(
        "{data} {own} --socket={path}/socket --bind-address=127.0.0.1 --port={port} --skip-name-resolve \
         --innodb-buffer-pool-size=16M --init-file={path}/init.sql {options}"
    );
    (folder.spawn(&program, &arguments), port)
}

/// Trusts every connection, unless a test rewrites `data/pg_hba.conf`.
pub struct Postgres {
    pub port: u16,
    process: Option<Child>,
    pub folder: Folder,
}

impl Postgres {
    /// Not started yet.
    pub async fn new() -> Self {
        let folder = Folder::new();
        folder.run(&program("initdb"), "-D data -U postgres -E UTF8 --no-locale --no-sync -A trust").await;
        Self { port: free_port(), process: None, folder }
    }

    /// Not started yet.
    pub async fn standby(&self) -> Self {
        let folder = Folder::new();
        let arguments = format!("-D data -h 127.0.0.1 -p {} -U postgres -R --no-sync -c fast", self.port);
        folder.run(&program("pg_basebackup"), &arguments).await;
        Self { port: free_port(), process: None, folder }
    }

    pub async fn start(&mut self, options: &str) {
        let (port, folder) = (self.port, self.folder.path().display());
        let arguments = format!("-D data -h 127.0.0.1 -p {port} -k {folder} -F -c shared_buffers=16MB {options}");
        self.process = Some(self.folder.spawn(&program("postgres"), &arguments));
        eventually("PostgreSQL starts", async || PgConnection::connect(&self.socket_url()).await.is_ok()).await;
    }

    pub async fn stop(&mut self) {
        self.folder.run(&program("pg_ctl"), "stop -D data -m fast -W").await;
        self.process.take().unwrap().wait().await.unwrap();
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn socket_url(&self) -> String {
        format!("postgres:///postgres?user=postgres&host={}&port={}", self.folder.path().display(), self.port)
    }

    /// Runs a script, and gives the first cell of its rows.
    pub async fn run(&self, script: &str) -> Option<String> {
        let mut connection = PgConnection::connect(&self.socket_url()).await.unwrap();
        let rows = sqlx::raw_sql(AssertSqlSafe(script.to_owned())).fetch_all(&mut connection).await.unwrap();
        rows.first().and_then(|row| row.get_unchecked(0))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike a kill, this ends the backends and frees the shared memory.
        if self.process.is_some() {
            self.folder.command(&program("pg_ctl"), "stop -D data -m immediate").as_std_mut().output().ok();
        }
    }
}

fn program(name: &str) -> String {
    format!("{}/{name}", std::env::var("ROWVEIL_TEST_POSTGRES_BIN").unwrap())
}
