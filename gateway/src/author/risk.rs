//! `rowveil risk`: how many people a role could single out by what it still sees of them.
//!
//! The database counts the groups, through the role's own catalog. No row leaves it.

mod population;
mod report;
mod search;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use indicatif::ProgressBar;
use rowveil_sql::{Attributes, Catalog};

use self::population::Population;
pub use self::report::{Assessment, Band, Measure, WARNING};
use self::report::{Remedy, Size};
use super::classify::Survey;
use super::database::{self, Target};
use super::explain::Format;
use super::init::UNSET;
use super::project::{Files, RoleView, with_role};
use crate::cli::Persona;
use crate::source::Live;

pub const DEFAULT_K: u64 = 5;
/// For one count, which reads a whole table.
const TIMEOUT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rowveil risk -f manifests/
  rowveil risk -f manifests/ --role analyst --quasi dob,zip,gender --k 10 --strict
  rowveil risk -f manifests/ --max-unique 1")]
#[command(mut_arg("role", |role| role.help("Measure only this role")))]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    persona: Persona,
    #[command(flatten)]
    target: Target,
    /// The size that every group of look-alike people should have
    #[arg(short, long, default_value_t = DEFAULT_K, value_parser = clap::value_parser!(u64).range(2..))]
    k: u64,
    /// The columns that an outsider may know [default: found by their names]
    #[arg(long, value_name = "[TABLE.]COLUMN", value_delimiter = ',')]
    quasi: Vec<String>,
    /// Fail if anyone is in a group smaller than k
    #[arg(long)]
    strict: bool,
    /// Fail if more than this percentage of a table's people are unique
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    max_unique: Option<f64>,
    #[arg(long, default_value = "text")]
    format: Format,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("expected a number from 0 to 100")
}

pub struct Question<'a> {
    pub k: u64,
    pub quasi: &'a [String],
    /// Laid over each subject's own.
    pub attributes: Attributes,
}

pub async fn run(
    Args { files, persona, target, k, quasi, strict, max_unique, format }: Args,
) -> anyhow::Result<ExitCode> {
    let project = files.read()?;
    let served = with_role(project.require_tools()?, persona.role.as_deref())?;
    let question = Question { k, quasi: &quasi, attributes: persona.attributes() };
    let mut opened = Vec::new();
    for served in target.select(served, |it| &it.tool.connection)? {
        let live = target.open(&served.tool.spec, served.policy).await;
        opened.push((served, live.with_context(|| served.tool.connection.clone())?));
    }
    for name in &quasi {
        let relations = || opened.iter().flat_map(|(_, live)| &live.schema.relations);
        let exists = relations().any(|it| it.columns.iter().any(|column| population::is_named(name, it, &column.name)));
        ensure!(exists, "--quasi names {name:?}, and the database has no such column");
    }
    let mut assessments = Vec::new();
    for (served, live) in &opened {
        let roles =
            served.policy.spec.roles.iter().filter(|it| persona.role.as_ref().is_none_or(|name| it.name == *name));
        let views: Vec<_> = roles.map(|role| RoleView::new(&live.schema, served.policy, role)).collect();
        // A withdrawn table would pass for a safe one.
        if let Some((role, problem)) = views.iter().find_map(|it| Some((&it.role.name, it.catalog.problems().first()?)))
        {
            bail!("the role {role} does not fit the schema, so run `rowveil check`: {}", problem.message);
        }
        assessments.extend(assess(&served.tool.connection, live, &views, &question).await);
    }
    let fails = |assessment: &Assessment| match &assessment.measure {
        _ if !assessment.identifiers.is_empty() => strict || max_unique.is_some(),
        Ok(it) => strict && it.below_k > 0 || max_unique.is_some_and(|most| it.unique_percent > most),
        Err(_) => strict || max_unique.is_some(),
    };
    let failures = assessments.iter().filter(|assessment| fails(assessment)).count();
    super::print(&match format {
        Format::Text => report::text(&assessments, k, failures),
        Format::Json => serde_json::to_string_pretty(&report::json(&assessments, k, failures))?,
    })?;
    Ok(super::verdict(failures > 0))
}

/// One assessment for each table of people, and for each set of rows that the role's subjects see of it.
pub async fn assess(connection: &str, live: &Live, views: &[RoleView<'_>], question: &Question<'_>) -> Vec<Assessment> {
    let (mut assessments, progress) = (Vec::new(), ProgressBar::new_spinner());
    let survey = Survey::new(&live.schema);
    let populations: Vec<_> = views.iter().flat_map(|view| Population::all(view, &survey, question.quasi)).collect();
    for population in populations {
        let view = population.view;
        for attributes in attribute_sets(view, &population.attributes(), &question.attributes) {
            progress.set_message(format!(
                "Counting {} as {}",
                super::text::printable(population.label()),
                view.role.name
            ));
            let measure = match &attributes {
                Ok(attributes) => measure(live, &population, attributes, question.k, &progress).await,
                Err(name) => {
                    Err(anyhow!("the policy gives no value for {name}; run `rowveil risk --attribute {name}=VALUE`"))
                }
            };
            assessments.push(Assessment {
                connection: connection.to_owned(),
                role: view.role.name.clone(),
                attributes: attributes.unwrap_or_default(),
                table: population.label().to_owned(),
                quasi_identifiers: population.quasi.iter().map(|quasi| quasi.describe()).collect(),
                identifiers: population.identifiers.clone(),
                tokenized: population.tokenized.clone(),
                lookups: population.lookups.clone(),
                measure: measure.map_err(|error| error.to_string()),
            });
        }
    }
    progress.finish_and_clear();
    assessments
}

/// The distinct values that subjects have for `needed`, or the name of one that a subject lacks.
fn attribute_sets(
    view: &RoleView<'_>,
    needed: &BTreeSet<String>,
    given: &Attributes,
) -> BTreeSet<Result<Attributes, String>> {
    let nobody = BTreeMap::new();
    let subjects = view.role.subjects.iter().map(|subject| &subject.attributes);
    let set = |own: &BTreeMap<String, String>| {
        let value =
            |name| given.get(name).cloned().or_else(|| Some(vec![own.get(name).filter(|it| *it != UNSET)?.clone()]));
        needed.iter().map(|name| Ok((name.clone(), value(name).ok_or_else(|| name.clone())?))).collect()
    };
    subjects.chain(view.role.subjects.is_empty().then_some(&nobody)).map(set).collect()
}

async fn measure(
    live: &Live,
    population: &Population<'_>,
    attributes: &Attributes,
    k: u64,
    progress: &ProgressBar,
) -> anyhow::Result<Measure> {
    let sizes = async |levels: &[usize]| {
        progress.tick();
        let catalog = Catalog::new(live.schema.clone(), population.view.policy, &population.role_at(levels));
        let governed = catalog.govern(&population.sql(levels))?;
        let sql = database::bind(&governed, attributes, u64::MAX, u64::MAX)?.sql();
        let rows = database::rows(live, &[&sql], TIMEOUT).await.map_err(anyhow::Error::msg)?;
        let size =
            |row: &Vec<String>| Some(Size { size: row.first()?.parse().ok()?, groups: row.get(1)?.parse().ok()? });
        let mut sizes: Vec<_> = rows.iter().map(size).collect::<Option<_>>().context("a count is not a number")?;
        sizes.retain(|it| it.size > 0);
        sizes.sort_by_key(|it| it.size);
        anyhow::Ok(sizes)
    };
    let mut measure = Measure::new(sizes(&vec![0; population.quasi.len()]).await?, k);
    if measure.below_k > 0 && measure.people >= k {
        let heights: Vec<_> = population.quasi.iter().map(|quasi| quasi.height()).collect();
        let reaches_k = async |levels: &[usize]| Ok(sizes(levels).await?.first().is_none_or(|it| it.size >= k));
        let (levels, is_least) = search::least(&heights, reaches_k).await?;
        let steps = population.quasi.iter().zip(levels).filter_map(|(quasi, level)| quasi.step(level));
        measure.remedy = Some(Remedy { steps: steps.collect(), is_least });
    }
    Ok(measure)
}
