//! `rowveil demo`: the example shop in SQLite, served over HTTP to a real MCP client.

use std::{
    io::{IsTerminal, Write, stdout},
    path::Path,
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use rmcp::{
    RoleClient,
    model::{CallToolRequestParams, CallToolResult},
    service::{RunningService, serve_client},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use rowveil_crds::{manifest::Manifests, policy::ApiKeySubject};
use serde_json::{Value, json};

use crate::{
    audit,
    call::{Gateway, Secrets, Settings},
    cli,
    envelope::META_KEY,
    identity::{Authenticator, key_digest},
    mcp::{Endpoint, Listener, Site, SiteArgs},
};

const SHOP: &str =
    concat!(include_str!("../../examples/shop/schema.sql"), include_str!("../../examples/shop/data.sql"));
const MANIFESTS: [(&str, &str); 2] = [
    ("tool.yaml", include_str!("../../examples/shop/tool.yaml")),
    ("policy.yaml", include_str!("../../examples/shop/policy.yaml")),
];

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rowveil demo\n  rowveil demo --serve --listen 127.0.0.1:8080")]
pub struct Args {
    /// Stay up afterwards, for your own MCP client
    #[arg(long)]
    serve: bool,
    /// The address to listen on [default: a free port on 127.0.0.1]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

pub async fn run(Args { serve, listen }: Args) -> anyhow::Result<ExitCode> {
    let listener = Listener::bind(listen.as_deref().unwrap_or("127.0.0.1:0"), None)?;
    let (folder, key, url, stop) = (tempfile::tempdir()?, cli::generate_key(), listener.url(), cli::stop_signal()?);
    let gateway = open_shop(folder.path(), &key).await?;
    let endpoint =
        Endpoint::new(gateway.clone(), Authenticator::default(), Site::new(&SiteArgs::default(), false, None));
    let server = tokio::spawn(listener.serve(endpoint, stop.clone(), Duration::ZERO));

    tour(&url, &key).await?;
    if serve {
        heading("The shop stays up until Ctrl-C. Point your client at it:")?;
        let entry = json!({"type": "http", "url": url, "headers": {"Authorization": format!("Bearer {key}")}});
        writeln!(stdout(), "{}\n\nFor the analyst's view, use {url}/analyst.", json!({"mcpServers": {"shop": entry}}))?;
        writeln!(stdout(), "The keys and the audit trail are in {}.", folder.path().display())?;
    } else {
        heading(
            "Try it from your own client with `rowveil demo --serve`, or on your own database with `rowveil login`.",
        )?;
        stop.cancel();
    }
    server.await??;
    gateway.close().await;
    Ok(ExitCode::SUCCESS)
}

/// The example admits ServiceAccounts, so here `key` takes their place.
async fn open_shop(folder: &Path, key: &str) -> anyhow::Result<Arc<Gateway>> {
    rusqlite::Connection::open(folder.join("shop.db"))?.execute_batch(&["PRAGMA synchronous = OFF;", SHOP].concat())?;

    let mut manifests = Manifests::read(MANIFESTS);
    let roles = manifests.policies.iter_mut().flat_map(|policy| &mut policy.spec.roles);
    for subject in roles.flat_map(|role| &mut role.subjects) {
        subject.service_account = None;
        subject.api_key = Some(ApiKeySubject { name: "demo".to_owned(), sha256: key_digest(key) });
    }
    let (compiled, diagnostics) = manifests.compile();
    ensure!(diagnostics.is_empty(), "the example is invalid: {diagnostics:?}");

    let (keys, audit) = audit::open_state(folder, None)?;
    let path = folder.join("shop.db").display().to_string().replace('%', "%25").replace('?', "%3F");
    let secrets = Secrets::Environment([("SHOP_URL".to_owned(), format!("sqlite://{path}"))].into());
    let gateway = Gateway::new(Settings { keys, audit, secrets });
    gateway.load(compiled.contract).await;
    Ok(gateway)
}

async fn tour(url: &str, key: &str) -> anyhow::Result<()> {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let config = StreamableHttpClientTransportConfig::with_uri(url).auth_header(key);
    let client = serve_client((), StreamableHttpClientTransport::with_client(http, config)).await?;
    writeln!(stdout(), "A shop with two tenants is served at {url}.")?;
    writeln!(stdout(), "An MCP client calls it in the role `support`, for tenant 42.")?;

    heading("1. A batch. The other tenant's rows are left out, and personal data is tokenized, coarsened or masked.")?;
    let people = "SELECT id, email FROM customers ORDER BY id LIMIT 3";
    let notes = "SELECT id, dob, zip, phone, notes FROM customers ORDER BY id LIMIT 3";
    let plans = "SELECT plan, count(*) AS customers FROM customers GROUP BY plan ORDER BY plan";
    let (_, batch) = execute(&client, &[("people", people), ("notes", notes), ("plans", plans)]).await?;
    let data = batch.pointer("/results/people/data").and_then(Value::as_str).unwrap_or_default();
    let token = data.split(['\t', '\n']).find(|cell| cell.starts_with("tok_")).context("the batch gave no token")?;

    heading("2. A token from that reply finds the customer's orders. The agent never learns the address.")?;
    let orders = format!(
        "SELECT o.id, o.status, o.total FROM orders o JOIN customers c ON c.id = o.customer_id \
         WHERE c.email = '{token}' ORDER BY o.id"
    );
    let (follow_up, _) = execute(&client, &[("orders", &orders)]).await?;
    ensure!(follow_up.is_error != Some(true), "the follow-up query failed");

    heading("3. A hidden column does not exist, however it is wrapped or renamed.")?;
    let (refusal, _) = execute(&client, &[("ssns", "SELECT hex(ssn) AS x FROM customers")]).await?;
    ensure!(refusal.is_error == Some(true), "the hidden column was not refused");

    heading("4. Every reply carries an envelope that says how it came about. This is the second one's.")?;
    let envelope = follow_up.meta.as_ref().and_then(|meta| meta.get(META_KEY)).and_then(Value::as_object);
    for (name, part) in envelope.context("the reply has no envelope")? {
        writeln!(stdout(), "   {name:<12} {part}")?;
    }
    client.cancel().await?;
    Ok(())
}

/// Calls `execute`, and shows each query with its result.
async fn execute(
    client: &RunningService<RoleClient, ()>,
    queries: &[(&str, &str)],
) -> anyhow::Result<(CallToolResult, Value)> {
    let list: Vec<_> = queries.iter().map(|(name, sql)| json!({"name": name, "sql": sql})).collect();
    let arguments = [("queries".to_owned(), list.into())].into_iter().collect();
    let result = client.call_tool(CallToolRequestParams::new("execute").with_arguments(arguments)).await?;
    let text = result.content.first().and_then(|block| block.as_text()).context("the reply has no text")?;
    let reply: Value = serde_json::from_str(&text.text)?;
    for (index, (name, sql)) in queries.iter().enumerate() {
        writeln!(stdout(), "{}   > {sql}", if index > 0 { "\n" } else { "" })?;
        let outcome = reply.pointer(&format!("/results/{name}")).and_then(Value::as_object);
        let mut outcome = outcome.with_context(|| format!("the call failed: {reply}"))?.clone();
        if let Some(Value::String(tsv)) = outcome.shift_remove("data") {
            for line in cli::table(&tsv).lines() {
                writeln!(stdout(), "   {line}")?;
            }
        }
        writeln!(stdout(), "   {}", Value::Object(outcome))?;
    }
    Ok((result, reply))
}

fn heading(text: &str) -> std::io::Result<()> {
    let (bold, plain) = if stdout().is_terminal() { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
    writeln!(stdout(), "\n{bold}{text}{plain}\n")
}
