//! Saved connections. Each is two ordinary manifests in the user's config folder, so they can be edited, checked and
//! moved into a cluster. Only the command line writes them: no MCP tool does.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, anyhow, bail, ensure};
use rowveil_crds::{
    DisclosurePolicy,
    manifest::Manifests,
    policy::{DisclosurePolicySpec, Role},
};
use serde_json::{Value, json};

use super::{exit, manifests, password};
use crate::{
    author,
    call::Secrets,
    engine::{Family, check_template},
    identity::key_digest,
    keys::create_private_folder,
};

const TOOL: &str = ".tool.yaml";
const POLICY: &str = ".policy.yaml";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rowveil login shop/prod/main 'postgres://me:${DB_PASSWORD}@localhost/shop'
  rowveil login notes sqlite:notes.db")]
pub(super) struct Login {
    /// The name that agents use, such as shop/prod/main
    name: String,
    /// A postgres://, mysql://, mariadb:// or sqlite: URL. ${NAME} is saved as written, and read from the environment
    url: String,
}

#[derive(clap::Args)]
pub(super) struct Logout {
    /// The connection's name
    name: String,
}

pub(super) async fn login(Login { name, url }: Login) -> anyhow::Result<ExitCode> {
    let saved = Saved::named(&name)?;
    let password = saved.store(&url)?;
    let mut out = std::io::stdout();
    writeln!(out, "Saved {name} in {}", saved.path(TOOL).display())?;
    if let Some((variable, _)) = &password {
        writeln!(out, "The password was not saved. Set it in the environment variable {variable}.")?;
    }
    if let Err(error) = saved.draft_policy(&Secrets::Environment(password.into_iter().collect())).await {
        return Ok(super::report(&format!("The policy will be drafted on first use: {error:#}"), exit::UNAVAILABLE));
    }
    writeln!(out, "Its policy, for you to review, is {}", saved.policy_file().display())?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn logout(Logout { name }: &Logout) -> anyhow::Result<ExitCode> {
    let saved = Saved::named(name)?;
    match fs::remove_file(saved.path(TOOL)) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("no connection {name:?} is saved"),
        outcome => outcome.with_context(|| format!("cannot remove {}", saved.path(TOOL).display()))?,
    }
    let mut out = std::io::stdout();
    writeln!(out, "Forgot {name}.")?;
    if saved.has_policy() {
        writeln!(out, "Its policy may hold your edits, so it stays: {}", saved.policy_file().display())?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn list() -> anyhow::Result<ExitCode> {
    let all = all()?;
    if all.is_empty() {
        eprintln!("No connection is saved. Add one with `rowveil login NAME URL`.");
    }
    for saved in all {
        let url = saved.read()?.tools.pop().map(|tool| password::mask(&tool.spec.source.url.0));
        let url = url.unwrap_or_else(|| format!("(invalid: {})", saved.path(TOOL).display()));
        let policy =
            if saved.has_policy() { saved.policy_file().display().to_string() } else { "(no policy yet)".into() };
        writeln!(std::io::stdout(), "{}\t{url}\t{policy}", saved.name)?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn folder() -> anyhow::Result<PathBuf> {
    Ok(dirs::config_dir().context("there is no home folder to keep connections in")?.join("rowveil/connections"))
}

pub(super) fn all() -> anyhow::Result<Vec<Saved>> {
    let folder = folder()?;
    let saved = |file: PathBuf| {
        let resource = file.file_name()?.to_str()?.strip_suffix(TOOL)?.to_owned();
        let tool = manifests::read(&[file]).ok().and_then(|mut manifests| manifests.tools.pop());
        let name = tool.and_then(|tool| tool.spec.connection).unwrap_or_else(|| resource.clone());
        Some(Saved { name, resource, folder: folder.clone() })
    };
    Ok(manifests::files(&folder)?.into_iter().filter_map(saved).collect())
}

/// A connection's place in the config folder, whether or not it is there yet.
#[derive(Clone)]
pub(super) struct Saved {
    pub(super) name: String,
    /// The name of its two resources, and the stem of their files.
    resource: String,
    folder: PathBuf,
}

impl Saved {
    pub(super) fn named(name: &str) -> anyhow::Result<Self> {
        // The name is not repeated, since it may be the URL in the wrong place.
        ensure!(
            name.len() <= 128
                && name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "_./-".contains(c)),
            "a connection's name comes before its URL, and has up to 128 letters, digits and _ . / -, as in shop/prod/main"
        );
        let words = |part: &str| {
            part.split(|c: char| !c.is_ascii_alphanumeric())
                .filter(|word| !word.is_empty())
                .collect::<Vec<_>>()
                .join("-")
        };
        let parts: Vec<_> = name.to_lowercase().split('/').map(words).filter(|part| !part.is_empty()).collect();
        // Names that would share a file are told apart by a digest.
        let digest = (parts.join("/") != name).then(|| format!("{:.8}", key_digest(name)));
        let resource = parts.into_iter().chain(digest).collect::<Vec<_>>().join(".");
        Ok(Self { name: name.to_owned(), resource, folder: folder()? })
    }

    fn path(&self, suffix: &str) -> PathBuf {
        self.folder.join(format!("{}{suffix}", self.resource))
    }

    pub(super) fn policy_file(&self) -> PathBuf {
        self.path(POLICY)
    }

    pub(super) fn files(&self) -> [PathBuf; 2] {
        [self.path(TOOL), self.policy_file()]
    }

    pub(super) fn has_policy(&self) -> bool {
        self.policy_file().exists()
    }

    pub(super) fn read(&self) -> anyhow::Result<Manifests> {
        manifests::read(&self.files().into_iter().filter(|file| file.exists()).collect::<Vec<_>>())
    }

    /// Saves the URL, and keeps whatever else the user has set. Gives a literal password with the variable that
    /// stands for it in the file.
    pub(super) fn store(&self, url: &str) -> anyhow::Result<Option<(String, String)>> {
        let variable =
            format!("ROWVEIL_PASSWORD_{}", self.resource.to_uppercase().replace('.', "_").replace('-', "__"));
        ensure!(
            !password::is_ambiguous(url.trim()),
            "it is unclear where the URL's host begins: after the host write @ as %40, \
             and in a password write / as %2F and ? as %3F"
        );
        let (url, password) = password::extract(url.trim(), &variable);
        let family = (!url.starts_with('$')).then(|| Family::of(&url)).transpose().map_err(|it| anyhow!(it))?;
        let url = if family == Some(Family::Sqlite) {
            anchor(&url)?
        } else {
            check_template(&url, family).map_err(|message| anyhow!(message))?;
            url
        };
        let path = self.path(TOOL);
        let mut tool: Value = match fs::read_to_string(&path) {
            Ok(text) => serde_yaml::from_str(&text).with_context(|| format!("cannot read {}", path.display()))?,
            Err(_) => json!({
                "apiVersion": "rowveil.dev/v1alpha1",
                "kind": "DatabaseTool",
                "metadata": {"name": self.resource},
                "spec": {"connection": self.name, "source": {"url": null}, "policyRef": {"name": self.resource}},
            }),
        };
        let stored = tool.pointer_mut("/spec/source/url").with_context(|| format!("{} has no URL", path.display()))?;
        if *stored != url {
            *stored = url.into();
            let text = serde_yaml::to_string(&tool)?;
            if let Some(diagnostic) = Manifests::read([(&self.name, &text)]).diagnostics.first() {
                bail!("cannot save {}: {}: {}", self.name, diagnostic.path, diagnostic.message);
            }
            self.draft_file(&text)?.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(password.map(|password| (variable, password)))
    }

    /// Does nothing if there is a policy: a draft never replaces one.
    pub(super) async fn draft_policy(&self, secrets: &Secrets) -> anyhow::Result<()> {
        if self.has_policy() {
            return Ok(());
        }
        let tool = self.read()?.tools.pop().with_context(|| format!("{} is invalid", self.path(TOOL).display()))?;
        let text = author::draft_policy(&self.resource, &tool, secrets).await?;
        let path = self.policy_file();
        match self.draft_file(&text)?.persist_noclobber(&path) {
            Ok(_) => tracing::info!("drafted a cautious policy for {}; review it in {}", self.name, path.display()),
            Err(_) if self.has_policy() => {}
            Err(error) => return Err(error.error).with_context(|| format!("cannot write {}", path.display())),
        }
        Ok(())
    }

    /// Stands in until there is a draft, so that a call is told that the database is unavailable.
    pub(super) fn empty_policy(&self) -> DisclosurePolicy {
        let role = Role { name: "local".to_owned(), query: true, ..Role::default() };
        DisclosurePolicy::new(&self.resource, DisclosurePolicySpec { roles: vec![role], ..Default::default() })
    }

    /// A file that can be moved into place whole, since a server may be watching the folder.
    fn draft_file(&self, text: &str) -> anyhow::Result<tempfile::NamedTempFile> {
        create_private_folder(&self.folder)?;
        let failed = || format!("cannot write to {}", self.folder.display());
        let mut file = tempfile::NamedTempFile::new_in(&self.folder).with_context(failed)?;
        file.write_all(text.as_bytes()).with_context(failed)?;
        Ok(file)
    }
}

/// Makes the path of a SQLite URL absolute, since the connection will be used from other folders.
fn anchor(url: &str) -> anyhow::Result<String> {
    let path = url.split_once(':').map_or(url, |(_, path)| path.strip_prefix("//").unwrap_or(path));
    if path.starts_with(['$', ':']) || Path::new(path).has_root() {
        return Ok(url.to_owned());
    }
    let folder = std::env::current_dir()?.display().to_string().replace('%', "%25").replace('?', "%3F");
    Ok(format!("sqlite://{folder}/{}", path.trim_start_matches("./")))
}
