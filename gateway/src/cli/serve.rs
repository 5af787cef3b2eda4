//! `rowveil serve`.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, ensure};
use axum_server::tls_rustls::RustlsConfig;
use rowveil_crds::quantity::Duration;
use tokio_util::sync::CancellationToken;

use super::{
    Persona,
    served::{Served, ServedArgs},
    watch::Watch,
};
use crate::{
    call::Gateway,
    cluster,
    identity::Authenticator,
    mcp::{Desktop, Endpoint, Listener, Site, SiteArgs},
};

const EXAMPLES: &str = "\
Examples:
  rowveil serve -f manifests/ --listen 0.0.0.0:8080 --public-url https://db.example.com
  rowveil serve --stdio -f manifests/ --role support --attribute tenant=42
  rowveil serve --stdio --register shop/prod/main 'postgres://me:${DB_PASSWORD}@localhost/shop'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("role", |arg| arg.requires("stdio")), mut_arg("attributes", |arg| arg.requires("stdio")))]
pub(super) struct Args {
    #[command(flatten)]
    served: ServedArgs,
    /// Serve one client on standard input and output, as the local user
    #[arg(long, conflicts_with_all = ["listen", "tls_cert", "drain_delay", "public_url", "allow_host", "allow_origin"])]
    stdio: bool,
    /// Save a connection and serve it. Unless -f gives a policy, a cautious one is drafted
    #[arg(long, num_args = 2, value_names = ["NAME", "URL"])]
    register: Vec<String>,
    #[command(flatten)]
    persona: Persona,
    #[command(flatten)]
    http: HttpArgs,
    /// Serve the Contract of this pod's namespace. The operator sets this
    #[arg(long = "cluster", conflicts_with_all = ["stdio", "files", "register"], hide = true)]
    pub(super) in_cluster: bool,
    #[command(flatten)]
    cluster: cluster::Args,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Over HTTP")]
struct HttpArgs {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Serve HTTPS with this PEM certificate chain. It is reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// How long to go on taking calls after SIGTERM, while a load balancer turns away
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| Duration::try_from(text.to_owned()))]
    drain_delay: Option<Duration>,
    #[command(flatten)]
    site: SiteArgs,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { served, stdio, register, persona, http, in_cluster, cluster } = args;
    let (gateway, outcome) = if in_cluster {
        let pod = cluster::start(cluster).await?;
        let authenticator = Authenticator::in_cluster(&pod.namespace, pod.signing_keys.clone());
        let listener = http.bind().await?;
        let stop = super::stop_signal()?;
        pod.ready();
        (pod.gateway.clone(), http.serve(listener, &pod.gateway, authenticator, Some(&pod.namespace), stop).await)
    } else if stdio {
        ensure!(!served.reads_stdin(), "with --stdio, standard input is the client's; give the manifests as a file");
        let gateway = Served::new(served, &register)?.start_and_follow().await?;
        (gateway.clone(), serve_stdio(gateway, persona).await)
    } else {
        let listener = http.bind().await?;
        let gateway = Served::new(served, &register)?.start_and_follow().await?;
        warn_if_closed(&gateway);
        let outcome = http.serve(listener, &gateway, Authenticator::default(), None, super::stop_signal()?).await;
        (gateway, outcome)
    };
    gateway.close().await;
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn serve_stdio(gateway: Arc<Gateway>, persona: Persona) -> anyhow::Result<()> {
    let (caller, attributes) = (persona.caller(&gateway)?, persona.attributes());
    tokio::spawn(async move {
        for connection in caller.connections() {
            tracing::info!("serving {} as the role {}", connection.name(), connection.role());
            super::warn_of_missing_attributes(connection, &attributes).await;
        }
    });
    Desktop { gateway, identity: persona.identity(), role: persona.role }.serve(super::stop_signal()?).await
}

fn warn_if_closed(gateway: &Gateway) {
    let contract = gateway.contract();
    let roles = contract.policies.values().flat_map(|policy| &policy.spec.roles);
    if roles.flat_map(|role| &role.subjects).all(|subject| subject.service_account.is_some()) {
        tracing::warn!("no role has an apiKey or oidc subject, so every caller gets 401; see `rowveil key new`");
    }
}

impl HttpArgs {
    async fn bind(&self) -> anyhow::Result<Listener> {
        let tls = match self.tls_cert.clone().zip(self.tls_key.clone()) {
            Some((certificate, key)) => Some(follow_certificate(certificate, key).await?),
            None => None,
        };
        Listener::bind(&self.listen, tls)
    }

    async fn serve(
        &self,
        listener: Listener,
        gateway: &Arc<Gateway>,
        authenticator: Authenticator,
        namespace: Option<&str>,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let site = Site::new(&self.site, self.tls_cert.is_some(), namespace);
        tracing::info!("listening on {}", listener.url());
        let drain_delay = self.drain_delay.map(|delay| delay.0).unwrap_or_default();
        Ok(listener.serve(Endpoint::new(gateway.clone(), authenticator, site), stop, drain_delay).await?)
    }
}

async fn follow_certificate(certificate: PathBuf, key: PathBuf) -> anyhow::Result<RustlsConfig> {
    let failed = format!("cannot use the certificate {} with the key {}", certificate.display(), key.display());
    let files = vec![certificate.clone(), key.clone()];
    let mut watch = Watch::new(move || files.clone());
    let config = RustlsConfig::from_pem_file(&certificate, &key).await.context(failed.clone())?;
    let live = config.clone();
    tokio::spawn(async move {
        loop {
            watch.changed().await;
            match live.reload_from_pem_file(&certificate, &key).await {
                Ok(()) => tracing::info!("certificate reloaded"),
                Err(error) => tracing::warn!("{failed}, so the earlier one stays: {error}"),
            }
        }
    });
    Ok(config)
}
