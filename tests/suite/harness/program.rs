//! The built `rowveil`, run to its end with a home folder of its own.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Stdio,
};

use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, process::Command};

use super::{PATIENCE, database};

/// Runs commands as one user would: they share a home folder, which is also their working folder.
pub struct Program {
    home: TempDir,
    env: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }
}

impl Program {
    pub fn new() -> Self {
        Self { home: TempDir::new().unwrap(), env: Vec::new() }
    }

    /// `ROWVEIL_BIN`, or the binary of the build that made this test.
    pub fn path() -> PathBuf {
        let built = || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("rowveil");
        let path = std::env::var_os("ROWVEIL_BIN").map_or_else(built, PathBuf::from);
        assert!(path.exists(), "{} is missing: run `cargo build --workspace`", path.display());
        path
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file under the home folder, and gives its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.home().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// Any program, in this user's environment. It is killed on drop.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.home()).env("HOME", self.home()).kill_on_drop(true);
        for folder in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"] {
            command.env_remove(folder);
        }
        command.envs(database::variables()).envs(self.env.iter().cloned());
        command
    }

    pub async fn run(&self, args: &[&str]) -> Outcome {
        self.run_with_input(args, "").await
    }

    pub async fn run_with_input(&self, args: &[&str], input: &str) -> Outcome {
        let mut command = self.command(Self::path());
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        // A command that fails early closes its input; its outcome tells why.
        let feed = async move { stdin.write_all(input.as_bytes()).await.ok() };
        let (_, output) = tokio::join!(feed, tokio::time::timeout(PATIENCE, child.wait_with_output()));
        let output = output.unwrap_or_else(|_| panic!("rowveil {args:?} did not end")).unwrap();
        Outcome {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}
