//! The Rowveil operator: one gateway for each namespace that has a `DatabaseTool`. It knows no SQL.
//!
//! A reconcile reads the [`cache`], makes a [`plan`], builds the [`objects`], [`apply`]s them, asks the [`pods`],
//! reaches a [`verdict`] for each resource and writes its [`status`].

mod apply;
mod cache;
mod leader;
mod metrics;
mod objects;
mod plan;
mod pods;
mod reconcile;
mod status;
mod verdict;
mod workload;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::cache::Cache;
use crate::leader::Election;
use crate::metrics::Metrics;
use crate::plan::Defaults;

/// The operator's name as a field manager, in labels and in events.
const MANAGER: &str = "rowveil-operator";

#[derive(Parser)]
#[command(version, about)]
struct Args {
    /// How gateways run unless a GatewaySettings says otherwise, as JSON: the chart writes this
    #[arg(long, env = "ROWVEIL_GATEWAY_DEFAULTS", value_name = "JSON")]
    gateway_defaults: String,
    /// Serve only these namespaces [default: all]
    #[arg(long, value_delimiter = ',')]
    namespaces: Vec<String>,
    /// This replica's name in the leader election
    #[arg(long, env = "POD_NAME")]
    identity: String,
    /// Where to serve /healthz and /metrics
    #[arg(long, default_value = "0.0.0.0:9090")]
    admin: SocketAddr,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let filter = EnvFilter::try_from_env("ROWVEIL_LOG").unwrap_or_else(|_| "warn,rowveil_operator=info".into());
    tracing_subscriber::fmt().json().flatten_event(true).with_env_filter(filter).with_writer(std::io::stderr).init();

    let defaults: Defaults = serde_json::from_str(&args.gateway_defaults).context("reading --gateway-defaults")?;
    let client = kube::Client::try_default().await.context("finding the API server")?;
    let cache = Arc::new(Cache::default());
    let metrics = Arc::new(Metrics::default());
    let listener = tokio::net::TcpListener::bind(args.admin).await.context("opening the admin port")?;
    let admin = axum::serve(listener, metrics::router(metrics.clone(), cache.clone()));
    let mut terminate = signal(SignalKind::terminate())?;

    let mut election = Election::new(client.clone(), args.identity.clone());
    let lead = async {
        election.win().await;
        tracing::info!(identity = args.identity, "elected leader");
        metrics.leader.set(1);
        let operator = reconcile::Operator::new(client, cache, metrics, defaults, &args.identity)?;
        tokio::select! {
            () = operator.run(&args.namespaces) => Ok(()),
            () = election.lost() => Err(anyhow::anyhow!("this replica no longer holds the lease")),
        }
    };
    let outcome = tokio::select! {
        outcome = lead => outcome,
        outcome = admin.into_future() => outcome.context("serving the admin port"),
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    election.resign().await;
    outcome
}
