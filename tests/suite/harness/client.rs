//! A client that sends serialized JSON-RPC over HTTP and shares no code with the server.

use reqwest::header::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::PATIENCE;

/// The name under which [`Client::query`] sends its SQL.
const QUERY: &str = "q";

/// Speaks protocol 2026-07-28. Dropping a call's future closes its connection, which cancels the call.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    headers: HeaderMap,
    meta: Value,
}

impl Client {
    /// A client with no credential.
    pub fn new(url: &str) -> Self {
        // Loading the system's certificates would cost more than most tests.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap();
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "rowveil-tests", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        Self { http, url: url.to_owned(), headers: HeaderMap::new(), meta }
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", "2026-07-28")
    }

    /// Sets a header on every request.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    /// Sets a key of every request's `_meta`, such as `traceparent`.
    pub fn meta(mut self, key: &str, value: &str) -> Self {
        self.meta[key] = value.into();
        self
    }

    /// Calls `/mcp/<role>`.
    pub fn role(mut self, role: &str) -> Self {
        self.url = format!("{}/{role}", self.url);
        self
    }

    /// Runs one query; [`Reply::data`] and [`Reply::error`] read its result.
    pub async fn query(&self, sql: &str) -> Reply {
        self.execute(json!({"queries": [{"name": QUERY, "sql": sql}]})).await
    }

    pub async fn execute(&self, arguments: Value) -> Reply {
        self.call("execute", arguments).await
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.try_call(tool, arguments).await.unwrap()
    }

    /// For tests in which the server may be gone.
    pub async fn try_call(&self, tool: &str, arguments: Value) -> reqwest::Result<Reply> {
        self.try_request("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    /// The caller's tools, as advertised.
    pub async fn tools(&self) -> Vec<Value> {
        let reply = self.request("tools/list", json!({})).await;
        reply.rpc["result"]["tools"].as_array().unwrap_or_else(|| panic!("no tools in {}", reply.body)).clone()
    }

    pub async fn request(&self, method: &str, params: Value) -> Reply {
        self.try_request(method, params).await.unwrap()
    }

    async fn try_request(&self, method: &str, mut params: Value) -> reqwest::Result<Reply> {
        let mut client = self.clone().header("mcp-method", method);
        if let Some(name) = params["name"].as_str() {
            client = client.header("mcp-name", name);
        }
        params["_meta"] = self.meta.clone();
        client.post(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()).await
    }

    /// Sends the body as it is.
    pub async fn post(&self, body: String) -> reqwest::Result<Reply> {
        let response = self.http.post(&self.url).headers(self.headers.clone()).body(body).send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.text().await?;
        let rpc: Value = serde_json::from_str(&body).unwrap_or_default();
        let outcome = &rpc["result"];
        let text = outcome["content"][0]["text"].as_str().unwrap_or_default().to_owned();
        let result = serde_json::from_str(&text).unwrap_or_default();
        let (is_error, meta) = (outcome["isError"] == true, outcome["_meta"].clone());
        Ok(Reply { status, headers, body, rpc, text, result, is_error, meta })
    }
}

/// A part that the reply lacks is empty or `Value::Null`.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// The HTTP body.
    pub body: String,
    /// The body, parsed.
    pub rpc: Value,
    /// The tool result's text block.
    pub text: String,
    /// The text block, parsed: `{"results": ..., "evidence": ...}`.
    pub result: Value,
    pub is_error: bool,
    /// The tool result's `_meta`.
    pub meta: Value,
}

impl Reply {
    pub fn envelope(&self) -> &Value {
        &self.meta["rowveil.dev/evidence"]
    }

    /// The entry of a reply that has one result, whatever its name.
    #[track_caller]
    pub fn only(&self) -> &Value {
        let results = self.result["results"].as_object().filter(|results| results.len() == 1);
        results.and_then(|results| results.values().next()).unwrap_or_else(|| panic!("not one result: {}", self.body))
    }

    /// The TSV of the only result, which must have succeeded.
    #[track_caller]
    pub fn data(&self) -> &str {
        self.only()["data"].as_str().unwrap_or_else(|| panic!("no data: {}", self.text))
    }

    /// The rows of [`Self::data`] without the header, unescaped, to compare with the bare engine's.
    #[track_caller]
    pub fn rows(&self) -> super::Rows {
        let cell = |text: &str| {
            let unescape = |part: &str| part.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r");
            (text != "\\N").then(|| text.split("\\\\").map(unescape).collect::<Vec<_>>().join("\\"))
        };
        self.data().split('\n').skip(1).map(|line| line.split('\t').map(cell).collect()).collect()
    }

    /// The receipt of the whole call or of its only result, which must have failed.
    #[track_caller]
    pub fn error(&self) -> &Value {
        if let Some(error) = self.result.get("error") {
            return error;
        }
        self.only().get("error").unwrap_or_else(|| panic!("no error: {}", self.text))
    }

    #[track_caller]
    pub fn class(&self) -> &str {
        self.error()["class"].as_str().unwrap()
    }

    #[track_caller]
    pub fn message(&self) -> &str {
        self.error()["message"].as_str().unwrap()
    }
}
