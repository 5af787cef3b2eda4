//! A running `rowveil serve`, killed with its handle.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
};

use regex::Regex;
use tokio::process::{Child, Command};

use super::{Client, Outcome, PATIENCE, Program, eventually};

const MANIFESTS: &str = "manifests/all.yaml";

/// A server that has not started yet.
pub struct Launch {
    program: Program,
    args: Vec<String>,
    state: PathBuf,
}

impl Launch {
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.program = self.program.env(name, value);
        self
    }

    /// More arguments for `rowveil serve`.
    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(ToString::to_string));
        self
    }

    /// Uses this state folder instead of a fresh one: another server's, to act as its replica.
    pub fn state(mut self, folder: &Path) -> Self {
        self.state = folder.to_owned();
        self
    }

    pub async fn start(self) -> Server {
        let (child, url) = self.spawn("127.0.0.1:0").await;
        Server { child, url, launch: self }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.program.home().join(name)).unwrap_or_default()).into_owned()
    }

    async fn spawn(&self, address: &str) -> (Child, String) {
        let append = |name| File::options().create(true).append(true).open(self.program.home().join(name)).unwrap();
        let earlier = self.read("stderr").len();
        let mut command = self.program.command(Program::path());
        command.args(["serve", "-f", "manifests", "--listen", address, "--state"]).arg(&self.state).args(&self.args);
        let mut child = command.stdin(Stdio::null()).stdout(append("stdout")).stderr(append("stderr")).spawn().unwrap();
        let announcement = Regex::new(r"listening on (https?://[^/\s]+/mcp)").unwrap();
        let mut url = None;
        eventually("the server listens", async || {
            let ended = child.try_wait().unwrap();
            let logs = self.read("stderr").split_off(earlier);
            assert!(ended.is_none(), "the server ended with {ended:?}:\n{logs}");
            url = announcement.captures(&logs).map(|found| found[1].to_owned());
            url.is_some()
        })
        .await;
        (child, url.unwrap())
    }
}

pub struct Server {
    child: Child,
    /// The MCP endpoint, such as `http://127.0.0.1:4711/mcp`.
    pub url: String,
    launch: Launch,
}

impl Server {
    pub async fn start(manifests: &str) -> Self {
        Self::prepare(manifests).start().await
    }

    pub fn prepare(manifests: &str) -> Launch {
        let program = Program::new();
        program.write(MANIFESTS, manifests);
        Launch { state: program.home().join("state"), program, args: Vec::new() }
    }

    /// A client that presents this API key or token.
    pub fn client(&self, bearer: &str) -> Client {
        Client::new(&self.url).header("authorization", &format!("Bearer {bearer}"))
    }

    /// Such as `127.0.0.1:4711`.
    pub fn address(&self) -> &str {
        self.url.split('/').nth(2).unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("the server has ended")
    }

    /// The folder of keys and audit records.
    pub fn state(&self) -> &Path {
        &self.launch.state
    }

    /// The file that holds the manifests, alone in the folder that is served.
    pub fn manifests(&self) -> PathBuf {
        self.launch.program.home().join(MANIFESTS)
    }

    /// Standard error so far, across restarts.
    pub fn logs(&self) -> String {
        self.launch.read("stderr")
    }

    /// Runs another command, such as `audit verify`, with `--state` set to this server's.
    pub async fn command(&self, args: &[&str]) -> Outcome {
        self.launch.program.run(&[args, &["--state", self.state().to_str().unwrap()]].concat()).await
    }

    /// Replaces the manifests with different ones, and waits until the server has acted on them.
    pub async fn apply(&self, manifests: &str) {
        let reloads = || self.logs().matches("manifests reloaded").count();
        let before = reloads();
        std::fs::rename(self.launch.program.write("next.yaml", manifests), self.manifests()).unwrap();
        eventually("the server reloads", async || reloads() > before).await;
    }

    /// Sends SIGKILL.
    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }

    /// Sends SIGTERM, and waits while the server drains.
    pub async fn stop(&mut self) -> ExitStatus {
        if let Some(pid) = self.child.id() {
            Command::new("sh").args(["-c", &format!("kill -TERM {pid}")]).status().await.unwrap();
        }
        tokio::time::timeout(PATIENCE, self.child.wait()).await.expect("the server did not stop").unwrap()
    }

    /// Stops the server if it runs, and starts it again with the same address, state and manifests.
    pub async fn restart(&mut self) {
        self.stop().await;
        (self.child, self.url) = self.launch.spawn(self.address()).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the server's log ---\n{:.20000}", self.logs());
        }
    }
}
