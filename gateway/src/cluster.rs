//! The gateway as a pod: it follows its namespace's Contract, and tells the kubelet and the operator how it fares.

mod admin;
mod contract;
mod mounts;
mod signing_keys;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rowveil_crds::status::Problem;

use self::admin::State;
use self::mounts::Mounts;
use self::signing_keys::ApiServerKeys;
use crate::audit::{self, Audit};
use crate::call::{Gateway, Secrets, Settings};
use crate::identity::KeySource;

const RETRY: Duration = Duration::from_millis(500);

/// What the operator passes to a pod.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "pod")]
pub struct Args {
    /// Where to serve probes, metrics and the operator's report
    #[arg(long, hide = true, default_value = "0.0.0.0:9090")]
    admin: SocketAddr,
    #[command(flatten)]
    mounts: Mounts,
}

pub struct Pod {
    pub gateway: Arc<Gateway>,
    pub namespace: String,
    /// The keys that sign ServiceAccount tokens.
    pub signing_keys: Arc<dyn KeySource>,
    state: Arc<State>,
}

impl Pod {
    /// Joins the Service. Call it once the MCP port is open.
    pub fn ready(&self) {
        self.state.set_listening();
    }
}

/// Returns once the first Contract is in force. Until then the admin port says what is missing.
pub async fn start(args: Args) -> anyhow::Result<Pod> {
    let config = kube::Config::incluster().context("--cluster works only in a pod that the operator started")?;
    let client = kube::Client::try_from(config)?;
    let namespace = client.default_namespace().to_owned();
    let state = Arc::new(State::new(args.mounts.clone()));
    admin::serve(args.admin, state.clone()).await.context("cannot open the admin port")?;

    let starting = async {
        let (keys, sink) = until_ok(|| args.mounts.read()).await;
        let audit = Audit::start(&keys, audit::Settings { sink, retention: args.mounts.audit_retention() })?;
        let gateway = Gateway::new(Settings { keys, audit, secrets: Secrets::mounted() });
        state.set_gateway(gateway.clone());
        contract::follow(client.clone(), gateway.clone(), state.clone()).await;
        anyhow::Ok(gateway)
    };
    // A container's first process ignores a signal that it does not handle.
    let gateway = tokio::select! {
        gateway = starting => gateway?,
        () = terminated() => anyhow::bail!("stopped before it was ready"),
    };
    Ok(Pod { gateway, namespace, signing_keys: Arc::new(ApiServerKeys(client)), state })
}

async fn until_ok<T>(attempt: impl Fn() -> Result<T, Problem>) -> T {
    let mut last = None;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(problem) if last.as_ref() == Some(&problem) => {}
            Err(problem) => {
                tracing::warn!(reason = problem.reason, "{}", problem.message);
                last = Some(problem);
            }
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn terminated() {
    #[cfg(unix)]
    if let Ok(mut signal) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        signal.recv().await;
        return;
    }
    std::future::pending().await
}
