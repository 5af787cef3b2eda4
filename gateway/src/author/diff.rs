//! `rowveil diff`: who gains or loses what between two versions of the manifests.

mod change;
mod roles;
mod rows;
mod tables;
mod tool;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use rowveil_crds::compile::Reason;
use rowveil_crds::contract::Policy;
use rowveil_crds::tool::DatabaseToolSpec;

use self::change::{Report, Section};
use super::database::Target;
use super::project::{Project, reject};
use super::sketch;
use super::text::printable;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rowveil diff old/ new/
  rowveil diff <(git show main:shop.yaml) shop.yaml --format markdown

Exit codes:
  0 access does not widen, 3 access widens, 1 the new manifests are invalid")]
pub struct Args {
    /// The manifests before: a file or a folder
    old: PathBuf,
    /// The manifests after
    new: PathBuf,
    #[arg(long, default_value = "text")]
    format: Format,
    /// Reach no database, even if its credentials are set
    #[arg(long, conflicts_with = "url")]
    offline: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

/// One version of a connection, or of a policy that no tool here uses.
struct Side<'a> {
    tool: Option<&'a DatabaseToolSpec>,
    policy: Policy,
    namespace: &'a str,
}

/// Before and after.
type Pair<T> = [Option<T>; 2];

pub async fn run(Args { old, new, format, offline, target }: Args) -> anyhow::Result<ExitCode> {
    let (old, new) = (Project::read(&[old])?, Project::read(&[new])?);
    // Deleting a policy is a way to withdraw its tool. Any other fault may hide what the author meant to grant.
    if new.compiled.faults.iter().any(|it| it.reason != Reason::PolicyMissing) || !new.manifests.diagnostics.is_empty()
    {
        reject(&new.diagnostics)?;
    }
    // More often a command that failed to write the file than a wish to remove everything.
    ensure!(!new.is_empty(), "the new version holds no DatabaseTool or DisclosurePolicy");
    let has_policies = |project: &Project| !project.manifests.policies.is_empty();
    ensure!(has_policies(&old) || has_policies(&new), "neither version holds a valid DisclosurePolicy");
    let mut report = Report::default();
    for (version, project) in [("old", &old), ("new", &new)] {
        let faults = project.diagnostics.iter().map(|it| printable(&it.to_string()));
        report
            .notes
            .extend(faults.map(|fault| ("Left out of the comparison: {}".to_owned(), format!("{version} {fault}"))));
    }
    let pairs = target.select(pair_up([&old, &new]).into_iter().collect(), |(name, _)| name)?;
    for (name, sides) in &pairs {
        let policies: Vec<_> = sides.iter().flatten().map(|side| &side.policy).collect();
        // The old source has been reviewed, and the new one may not exist yet.
        let tool = sides.iter().flatten().find_map(|side| side.tool);
        let live = match (tool, policies.last(), &target.url) {
            (Some(tool), Some(policy), _) if !offline => match target.open(tool, policy).await {
                Err(_) if target.url.is_none() => None,
                opened => Some(opened.with_context(|| name.clone())?),
            },
            (None, policy, Some(url)) => Some(super::database::Address::new(url).open(None, policy.copied()).await?),
            _ => None,
        };
        let live = live.as_ref().map(|live| &*live.schema);
        let schema = sketch::schema(&policies, live, tool.map_or("", |tool| &tool.source.url.0));
        let mut sections =
            vec![Section { connection: name.clone(), changes: tool::compare(sides), ..Section::default() }];
        sections.extend(roles::compare(name, sides, &schema, live));
        sections.retain(|section| !section.changes.is_empty());
        if live.is_none() && policies.iter().any(|policy| uses_wildcards(policy)) && !sections.is_empty() {
            report
                .notes
                .push(("{} was compared without its database, so wildcards are not spelled out.".into(), name.clone()));
        }
        report.sections.append(&mut sections);
    }
    let text = match format {
        Format::Text => report.text(),
        Format::Markdown => report.markdown(),
        Format::Json => serde_json::to_string_pretty(&report.json())?,
    };
    super::print(&text)?;
    Ok(super::verdict(report.widens()))
}

fn pair_up(projects: [&Project; 2]) -> BTreeMap<String, Pair<Side<'_>>> {
    let mut pairs = BTreeMap::<_, Pair<_>>::new();
    let tools = || projects.iter().flat_map(|project| &project.manifests.tools);
    for (index, project) in projects.into_iter().enumerate() {
        let namespace = project.manifests.namespace();
        let served = project.served().into_iter().map(|it| {
            (it.tool.connection.clone(), Side { tool: Some(&it.tool.spec), policy: it.policy.clone(), namespace })
        });
        let unused = project.policies().filter(|(name, _)| tools().all(|tool| tool.spec.policy_ref.name != *name));
        let unused = unused.map(|(name, policy)| (format!("policy {name}"), Side { tool: None, policy, namespace }));
        for (name, side) in served.chain(unused) {
            if let Some(slot) = pairs.entry(name).or_default().get_mut(index) {
                *slot = Some(side);
            }
        }
    }
    pairs
}

fn uses_wildcards(policy: &Policy) -> bool {
    let rules = policy.spec.roles.iter().flat_map(|role| role.tables.iter().chain(policy.included_rules(role)));
    rules.flat_map(|rule| rule.allow.iter().chain(&rule.verbatim).chain([&rule.name])).any(|name| name.contains('*'))
}
