use std::process::Stdio;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

use super::{names, shop_database};
use crate::harness::{PATIENCE, Program};

/// `rowveil serve --stdio`, with a client of protocol 2025-06-18. Every line of its output must be JSON.
pub(super) struct Session {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Session {
    /// The log goes to `stderr` in the program's home.
    pub(super) async fn start(program: &Program, args: &[&str]) -> Self {
        let mut command = program.command(Program::path());
        command.args(["serve", "--stdio"]).args(args).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(std::fs::File::create(program.home().join("stderr")).unwrap()).spawn().unwrap();
        let mut session = Self { output: BufReader::new(child.stdout.take().unwrap()).lines(), child };
        let info = json!({"name": "old", "version": "1"});
        let params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
        assert_eq!(session.request("initialize", params).await["protocolVersion"], "2025-06-18");
        session.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        session
    }

    /// The parsed text of the tool's result.
    pub(super) async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.request("tools/call", json!({"name": tool, "arguments": arguments})).await;
        serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    /// One query's result, or the whole reply if the call failed.
    pub(super) async fn query(&mut self, sql: &str) -> Value {
        let reply = self.call("execute", json!({"sql": sql})).await;
        reply.pointer("/results/q1").unwrap_or(&reply).clone()
    }

    /// Closes the server's input, which must end it cleanly.
    pub(super) async fn end(mut self) {
        drop(self.child.stdin.take());
        assert!(tokio::time::timeout(PATIENCE, self.child.wait()).await.unwrap().unwrap().success());
    }

    async fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).await;
        loop {
            let mut message = self.receive().await;
            if message["id"] == 1 {
                assert!(message["result"].is_object(), "{message}");
                return message["result"].take();
            }
        }
    }

    async fn send(&mut self, message: Value) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn receive(&mut self) -> Value {
        let line = tokio::time::timeout(PATIENCE, self.output.next_line()).await.unwrap().unwrap();
        serde_json::from_str(&line.expect("the server ended")).unwrap()
    }
}

#[tokio::test]
async fn the_local_user_takes_the_role_and_attributes_given() {
    let (db, manifests) = shop_database().await;
    let program = Program::new();
    let file = program.write("shop.yaml", manifests);
    let count = "SELECT count(*) AS n FROM customers";

    let mut support = Session::start(&program, &["-f", &file, "--attribute", "tenant=7"]).await;
    assert_eq!(
        support.query(count).await["data"],
        format!("n\n{}", db.value(&format!("{count} WHERE tenant_id = 7")).await)
    );
    support.end().await;

    let mut catalog = Session::start(&program, &["-f", &file, "--role", "catalog"]).await;
    assert_eq!(catalog.query(count).await["error"]["class"], "not_permitted");
    assert_eq!(catalog.call("list_connections", Value::Null).await["connections"][0]["role"], "catalog");
    catalog.end().await;

    let misspelt = program.run(&["serve", "--stdio", "-f", &file, "--role", "suport"]).await;
    assert_eq!(misspelt.code, Some(1));
    assert!(misspelt.stderr.contains("support, catalog"), "{}", misspelt.stderr);
}

#[tokio::test]
async fn the_client_is_told_when_its_tools_change() {
    let (_db, manifests) = shop_database().await;
    let program = Program::new();
    let file = program.write("shop.yaml", &manifests);
    let mut session = Session::start(&program, &["-f", &file]).await;
    assert_eq!(names(session.request("tools/list", json!({})).await["tools"].as_array().unwrap())[3], "orders_of");

    program.write("shop.yaml", manifests.replace("orders_of", "history"));
    assert_eq!(session.receive().await["method"], "notifications/tools/list_changed");
    assert_eq!(names(session.request("tools/list", json!({})).await["tools"].as_array().unwrap())[3], "history");
}
