//! What a gateway outside a cluster serves: the manifests that `-f` names, connections that `--register` names, or
//! else every saved connection.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{bail, ensure};
use rowveil_crds::{Contract, DatabaseTool, manifest::Manifests};

use super::{
    connections::{self, Saved},
    manifests,
    watch::Watch,
};
use crate::{
    audit,
    call::{Gateway, Secrets, Settings},
};

/// MCP clients give a server about half a minute to start.
const DRAFT_PATIENCE: Duration = Duration::from_secs(15);
const DRAFT_RETRY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct ServedArgs {
    /// A manifest, a folder of them, or - for standard input; may be repeated [default: the saved connections]
    #[arg(short, long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// The folder for keys and the audit trail [default: rowveil in the user's data folder]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(flatten)]
    sink: audit::SinkArgs,
}

impl ServedArgs {
    pub(super) fn reads_stdin(&self) -> bool {
        self.files.iter().any(|file| manifests::is_stdin(file))
    }
}

pub(super) struct Served {
    args: ServedArgs,
    registered: Vec<Saved>,
    /// Whether `-f` gives the policies. Decided once, so that one which breaks or goes never gives way to a draft.
    policies_given: bool,
    secrets: Secrets,
}

impl Served {
    /// `register` holds names and URLs by turns. They are saved here.
    pub(super) fn new(args: ServedArgs, register: &[String]) -> anyhow::Result<Self> {
        let (mut registered, mut passwords) = (Vec::new(), std::collections::BTreeMap::new());
        for [name, url] in register.as_chunks().0 {
            let saved = Saved::named(name)?;
            passwords.extend(saved.store(url)?);
            registered.push(saved);
        }
        let policies_given = !args.files.is_empty()
            && (registered.is_empty() || {
                let given = manifests::read(&args.files)?;
                !given.policies.is_empty() || !given.diagnostics.is_empty()
            });
        Ok(Self { args, registered, policies_given, secrets: Secrets::Environment(passwords) })
    }

    /// Saved connections that have no policy get one first, if their databases answer in time.
    pub(super) async fn start(&self) -> anyhow::Result<Arc<Gateway>> {
        let drafts = self.read()?.1.into_iter().map(async |saved| {
            match tokio::time::timeout(DRAFT_PATIENCE, saved.draft_policy(&self.secrets)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => {
                    tracing::warn!("{} shows nothing until a policy can be drafted: {error:#}", saved.name)
                }
                Err(_) => tracing::warn!("{} shows nothing until its policy has been drafted", saved.name),
            }
        });
        futures::future::join_all(drafts).await;
        let contract = self.compile()?;
        if contract.tools.is_empty() {
            match self.args.files.first() {
                Some(_) => bail!("the manifests hold no DatabaseTool that can be served"),
                None => bail!(
                    "there is nothing to serve; give manifests with -f, or save a connection with `rowveil login`"
                ),
            }
        }
        let state = self.args.state.clone().unwrap_or_else(super::default_state);
        let (keys, audit) = self.args.sink.open(&state)?;
        let gateway = Gateway::new(Settings { keys, audit, secrets: self.secrets.clone() });
        gateway.load(contract).await;
        Ok(gateway)
    }

    /// Starts a gateway that follows every change to the files.
    pub(super) async fn start_and_follow(self) -> anyhow::Result<Arc<Gateway>> {
        let served = Arc::new(self);
        let listed = served.clone();
        let mut watch = Watch::new(move || listed.files());
        let gateway = served.start().await?;
        for saved in served.saved()?.iter().filter(|saved| !served.policies_given && saved.has_policy()) {
            tracing::info!("the policy of {} is {}", saved.name, saved.policy_file().display());
        }
        for saved in served.read()?.1 {
            let secrets = served.secrets.clone();
            tokio::spawn(async move {
                while saved.draft_policy(&secrets).await.is_err() {
                    tokio::time::sleep(DRAFT_RETRY).await;
                }
            });
        }
        let followed = gateway.clone();
        tokio::spawn(async move {
            loop {
                watch.changed().await;
                // What cannot be read may have been tightened, so the earlier policy does not stay.
                let contract = tokio::task::block_in_place(|| served.compile()).unwrap_or_else(|error| {
                    tracing::error!("every tool is withdrawn: {error:#}");
                    Contract::empty(&followed.contract().namespace)
                });
                let tools = contract.tools.len();
                followed.load(contract).await;
                tracing::info!(tools, "manifests reloaded");
            }
        });
        Ok(gateway)
    }

    fn saved(&self) -> anyhow::Result<Vec<Saved>> {
        match self.args.files.is_empty() && self.registered.is_empty() {
            true => connections::all(),
            false => Ok(self.registered.clone()),
        }
    }

    fn files(&self) -> Vec<PathBuf> {
        let mut paths = self.args.files.clone();
        match paths.is_empty() && self.registered.is_empty() {
            true => paths.extend(connections::folder()),
            false => paths.extend(self.registered.iter().flat_map(Saved::files)),
        }
        paths.iter().flat_map(|path| manifests::files(path).unwrap_or_default()).collect()
    }

    fn compile(&self) -> anyhow::Result<Contract> {
        let (compiled, diagnostics) = self.read()?.0.compile();
        diagnostics.iter().for_each(|diagnostic| tracing::error!("{diagnostic}"));
        Ok(compiled.contract)
    }

    /// The resources, and the saved connections among them that still lack a policy.
    fn read(&self) -> anyhow::Result<(Manifests, Vec<Saved>)> {
        let mut all = manifests::read(&self.args.files)?;
        let mut undrafted = Vec::new();
        for saved in self.saved()? {
            let mut own = saved.read()?;
            all.diagnostics.append(&mut own.diagnostics);
            let Some(tool) = own.tools.pop() else { continue };
            if self.policies_given {
                govern_by_given_policy(&mut all, tool, &saved.name)?;
                continue;
            }
            all.tools.push(tool);
            all.policies.append(&mut own.policies);
            if !saved.has_policy() {
                all.policies.push(saved.empty_policy());
                undrafted.push(saved);
            }
        }
        Ok((all, undrafted))
    }
}

/// A tool that the manifests declare for this connection takes the registered URL. Otherwise the registered tool
/// takes their policy of its own name, or their only one.
fn govern_by_given_policy(given: &mut Manifests, mut tool: DatabaseTool, name: &str) -> anyhow::Result<()> {
    let is_named =
        |tool: &&mut DatabaseTool| tool.spec.connection.as_deref().or(tool.metadata.name.as_deref()) == Some(name);
    if let Some(declared) = given.tools.iter_mut().find(is_named) {
        declared.spec.source.url = tool.spec.source.url;
        declared.spec.source.replicas = None;
        return Ok(());
    }
    // With a resource rejected, the only policy that is left may be another database's.
    if !given.diagnostics.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = given.policies.iter().filter_map(|policy| policy.metadata.name.clone()).collect();
    let wanted = &mut tool.spec.policy_ref.name;
    match names.as_slice() {
        [only] => wanted.clone_from(only),
        _ => ensure!(names.contains(wanted), "the manifests need a DisclosurePolicy named {wanted:?}, for {name}"),
    }
    given.tools.push(tool);
    Ok(())
}
