//! `rowveil init`: drafts a tool and its policy from a database's schema and a sample of its rows.

mod columns;
mod sample;
mod tenants;
mod yaml;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressStyle};
use rowveil_crds::DatabaseTool;
use rowveil_crds::manifest::Manifests;
use rowveil_sql::{Engine, Relation, RelationKind, Schema};

use self::columns::Choice;
use self::sample::Sample;
use self::tenants::Tenancy;
use self::yaml::{Audience, Draft, TableDraft};
use super::database::Address;
use super::text::count;
use crate::source::{Live, Secrets};

/// Stands in a draft for a value that only its reader knows.
pub const UNSET: &str = "CHANGE-ME";
const SAMPLE_ROWS: u32 = 200;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rowveil init 'postgres://me:${DB_PASSWORD}@localhost/shop' > shop.yaml
  rowveil init sqlite:shop.db --name shop > shop.yaml")]
pub struct Args {
    /// A postgres://, mysql://, mariadb:// or sqlite: URL. ${NAME} is read from the environment
    url: String,
    /// The name of both resources [default: the database's]
    #[arg(long)]
    name: Option<String>,
    /// How many rows of each table to look at; with 0, names and types alone decide
    #[arg(long, value_name = "ROWS", default_value_t = SAMPLE_ROWS, value_parser = clap::value_parser!(u32).range(..=10_000))]
    sample: u32,
}

pub async fn run(Args { url, name, sample }: Args) -> anyhow::Result<ExitCode> {
    let address = Address::new(&url);
    let live = address.open(None, None).await?;
    let name = name.unwrap_or_else(|| default_name(&live.schema, &address.template));
    let tool = yaml::tool(&name, &address.template);
    if let Some(fault) = Manifests::read([("", &tool)]).diagnostics.first() {
        anyhow::bail!("cannot draft the tool: {}: {}", fault.path, fault.message);
    }
    let style = ProgressStyle::with_template("Sampling {wide_bar} {pos}/{len} tables")?;
    let draft = draft(&live, sample, &ProgressBar::no_length().with_style(style)).await?;
    ensure!(
        !draft.tables.is_empty(),
        "the database has no table that this user can see; does the URL name the right one?"
    );
    write!(io::stdout(), "{tool}---\n{}", draft.policy(&name, Audience::Agent))?;
    eprintln!("{}", summary(&draft));
    Ok(ExitCode::SUCCESS)
}

/// The YAML of a cautious policy for one local user, with the role `local`.
pub async fn draft_policy(name: &str, tool: &DatabaseTool, secrets: &Secrets) -> anyhow::Result<String> {
    let live = Live::open(&tool.spec, None, secrets).await?;
    Ok(draft(&live, SAMPLE_ROWS, &ProgressBar::hidden()).await?.policy(name, Audience::Local))
}

async fn draft<'a>(live: &'a Live, rows: u32, progress: &ProgressBar) -> anyhow::Result<Draft<'a>> {
    let schema = &*live.schema;
    let is_part = |relation: &Relation| matches!(relation.kind, RelationKind::Partition | RelationKind::Shadow);
    let mut relations: Vec<&Relation> = schema.relations.iter().map(|it| &**it).filter(|it| !is_part(it)).collect();
    relations.sort_by_key(|relation| !is_stored(relation));
    let samples = sample::take(live, &relations, rows, progress).await?;
    let decisions = columns::decide(schema, &relations, &samples);
    let tenancy = Tenancy::find(schema, &relations);
    let table = |((relation, sample), decisions): ((&'a Relation, &Sample), Vec<columns::Decision>)| {
        let withheld = match sample {
            _ if !is_stored(relation) => Some("it shows other tables' data, so read its definition first"),
            Sample::Forbidden => Some("the database user may not read it"),
            Sample::Taken(_) | Sample::Missing => None,
        };
        TableDraft { relation, decisions, withheld }
    };
    let mut tables: Vec<_> = relations.iter().copied().zip(&samples).zip(decisions).map(table).collect();
    withhold_orphans(&mut tables, &tenancy);
    Ok(Draft { schema, tenancy, tables })
}

/// A rule with `through` needs a parent that the role sees.
fn withhold_orphans(tables: &mut [TableDraft<'_>], tenancy: &Tenancy<'_>) {
    let is_unseen = |table: &&TableDraft<'_>| {
        table.withheld.is_some() || table.decisions.iter().all(|decision| decision.choice == Choice::Hide)
    };
    let unseen: std::collections::HashSet<_> =
        tables.iter().filter(is_unseen).map(|table| (&table.relation.schema, &table.relation.name)).collect();
    for table in tables.iter_mut().filter(|_| tenancy.is_sure) {
        let mut parents = std::iter::successors(Some(table.relation), |relation| match tenancy.scope(relation)? {
            tenants::Scope::Through { parent, .. } => Some(parent),
            tenants::Scope::Column(_) => None,
        });
        parents.next();
        if parents.any(|parent| unseen.contains(&(&parent.schema, &parent.name))) {
            table.withheld.get_or_insert("its rows belong to a table that the role does not see");
        }
    }
}

fn is_stored(relation: &Relation) -> bool {
    matches!(relation.kind, RelationKind::Table | RelationKind::Inherited)
}

fn default_name(schema: &Schema, url: &str) -> String {
    let file = url.split('?').next().and_then(|path| path.rsplit(['/', ':']).next()?.split('.').next());
    let name = if schema.engine == Engine::Sqlite { file.unwrap_or_default() } else { &schema.database }.to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "database".to_owned() } else { words.join("-") }
}

fn summary(draft: &Draft<'_>) -> String {
    let served: Vec<_> = draft.tables.iter().filter(|table| table.withheld.is_none()).collect();
    let columns =
        |is: fn(&Choice) -> bool| served.iter().flat_map(|it| &it.decisions).filter(|it| is(&it.choice)).count();
    let mut summary = format!(
        "Drafted {}: {} allowed, {} tokenized, {} generalized, {} redacted, {} hidden.",
        count(served.len(), "table"),
        count(columns(|choice| *choice == Choice::Allow), "column"),
        columns(|choice| matches!(choice, Choice::Tokenize(_))),
        columns(|choice| matches!(choice, Choice::Generalize(_))),
        columns(|choice| *choice == Choice::Redact),
        columns(|choice| *choice == Choice::Hide),
    );
    if served.len() < draft.tables.len() {
        summary += &format!(" Left as comments: {} more.", draft.tables.len() - served.len());
    }
    if draft.tenancy.is_sure {
        summary += "\nRows are filtered by tenant: set the attribute tenant.";
    }
    summary + "\nReview the draft, then run `rowveil check` and `rowveil risk` on it."
}
