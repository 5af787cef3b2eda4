//! `rowveil check`: the API server's validation, the gateway's, and warnings of what a valid policy still lets through.

mod finding;
mod fit;
mod html;
mod keys;
mod offline;
mod reach;
mod rights;
mod tenancy;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use rowveil_crds::compile::ResourceKind;

use self::finding::{Draft, Findings, Severity};
use super::classify::Survey;
use super::database::Target;
use super::project::{Files, RoleView, Served};
use super::risk::{self, Question};
use crate::cli::exit;
use crate::source::{Live, Reason};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rowveil check -f manifests/
  rowveil check -f manifests/ --url \"$STAGING_URL\" --html report.html
  kubectl kustomize production | rowveil check -f - --offline --format github

Exit codes:
  0 no errors, 3 errors (with --strict, warnings too), 4 database unavailable")]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    target: Target,
    /// Reach no database, even if its credentials are set
    #[arg(long, conflicts_with = "url")]
    offline: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Leave out the warnings and notes with this code; may be repeated
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    ignore: Vec<String>,
    #[arg(long, default_value = "text")]
    format: Format,
    /// Write a page with each role's columns, the filters, the findings and the risk [default: standard output]
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
}

pub async fn run(Args { files, target, offline, strict, ignore, format, html }: Args) -> anyhow::Result<ExitCode> {
    let project = files.read()?;
    let manifests = &project.manifests;

    ensure!(
        !project.is_empty(),
        "the files hold no DatabaseTool or DisclosurePolicy; a folder's subfolders are not read"
    );
    let mut findings = Findings::new(manifests, ignore);
    offline::check(&project, &mut findings);
    let served = project.served();
    ensure!(target.url.is_none() || !served.is_empty() || findings.has(Severity::Error), "--url needs a DatabaseTool");
    // A tool that is withdrawn has its errors to show, whatever `--connection` says.
    let served = if served.is_empty() { served } else { target.select(served, |it| &it.tool.connection)? };

    let (mut sections, mut unavailable) = (Vec::new(), false);
    for served in served {
        let opened = if offline { None } else { Some(target.open(&served.tool.spec, served.policy).await) };
        let live = opened.and_then(|opened| {
            let report = |problem: crate::source::Problem| {
                let draft = match problem.reason {
                    _ if target.is_unconfigured(&problem) => {
                        Draft::note("not-connected", format!("not checked against its database: {problem}"))
                            .help("set it, or give --url, to check tables, columns, filters and operations too")
                    }
                    Reason::InvalidSource => Draft::error("invalid-source", problem.message).help("correct the source"),
                    _ => {
                        unavailable = true;
                        Draft::error("database", problem.message)
                            .help("give another database with --url, or use --offline")
                    }
                };
                findings.add(ResourceKind::DatabaseTool, served.name, None, draft.at("spec.source.url"));
            };
            opened.map_err(report).ok()
        });
        let views = match &live {
            Some(live) => against_database(served, live, &mut findings).await,
            None => Vec::new(),
        };
        findings
            .connections
            .push((served.tool.connection.clone(), live.as_ref().map(|live| live.schema.engine.name())));
        if html.is_some() {
            sections.push(match &live {
                Some(live) => {
                    let question = Question { k: risk::DEFAULT_K, quasi: &[], attributes: Default::default() };
                    let assessments = risk::assess(&served.tool.connection, live, &views, &question).await;
                    html::section(&served.tool.connection, manifests.namespace(), &views, Some(&assessments))
                }
                None => html::sketched(
                    &served.tool.connection,
                    manifests.namespace(),
                    served.policy,
                    &served.tool.spec.source.url.0,
                ),
            });
        }
    }
    let report = match format {
        Format::Text => findings.text(),
        Format::Json => serde_json::to_string_pretty(&findings.json())?,
        Format::Github => findings.github(),
    };
    if let Some(path) = html {
        let unused = project.policies().filter(|(name, _)| !project.compiled.contract.policies.contains_key(*name));
        sections.extend(unused.map(|(name, policy)| html::sketched(name, manifests.namespace(), &policy, "")));
        let page = html::page(&findings, &sections).into_string();
        if path.as_os_str() == "-" {
            eprintln!("{report}");
            super::print(&page)?;
        } else {
            std::fs::write(&path, page).with_context(|| format!("cannot write {}", path.display()))?;
            super::print(&report)?;
        }
    } else {
        super::print(&report)?;
    }
    let failed = findings.has(Severity::Error) || strict && findings.has(Severity::Warning);
    Ok(if unavailable { exit::UNAVAILABLE.into() } else { super::verdict(failed) })
}

async fn against_database<'a>(served: Served<'a>, live: &'a Live, findings: &mut Findings<'_>) -> Vec<RoleView<'a>> {
    let (schema, spec) = (&live.schema, &served.tool.spec);
    let views: Vec<_> =
        served.policy.spec.roles.iter().map(|role| RoleView::new(schema, served.policy, role)).collect();
    let mut of_tool = rights::check(live, spec, &views).await;
    let definitions = reach::Definitions::read(live, &views).await.unwrap_or_else(|cause| {
        of_tool.push(
            Draft::warning("unchecked", format!("the views and functions could not be read: {cause}"))
                .help("try again")
                .at("spec.source"),
        );
        reach::Definitions::default()
    });
    let (groups, survey) = (super::links::key_groups(schema), Survey::new(schema));
    for view in &views {
        let role = Some(view.role.name.as_str());
        let drafts = [
            fit::rules(view),
            fit::plain_columns(view, &survey),
            keys::check(view, &groups),
            tenancy::check(view, spec),
            definitions.check(view),
        ];
        for draft in drafts.into_iter().flatten() {
            findings.add(ResourceKind::DisclosurePolicy, &spec.policy_ref.name, role, draft);
        }
        for draft in fit::operations(view, spec) {
            findings.add(ResourceKind::DatabaseTool, served.name, role, draft);
        }
    }
    of_tool.into_iter().for_each(|draft| findings.add(ResourceKind::DatabaseTool, served.name, None, draft));
    views
}
