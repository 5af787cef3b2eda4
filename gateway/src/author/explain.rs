//! `rowveil explain`: the decision on a query, its lineage, and the SQL that the database would get.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, bail};
use rowveil_sql::{Attributes, Disclosure, Plan, Source};
use serde::Serialize;

use super::database::{self, Target};
use super::project::{Files, RoleView, Served, with_role};
use super::text::{self, printable};
use crate::cli::{Persona, exit, report};
use crate::receipt::Failure;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rowveil explain -f manifests/ --role support --attribute tenant=42 'SELECT name, dob FROM customers'
  rowveil explain -f manifests/ --role analyst --format json < report.sql")]
pub struct Args {
    /// One SELECT statement [default: standard input]
    #[arg(allow_hyphen_values = true)]
    sql: Option<String>,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    persona: Persona,
    #[command(flatten)]
    target: Target,
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Explanation<'a> {
    connection: &'a str,
    role: &'a str,
    policy_version: &'a str,
    attributes: Attributes,
    #[serde(flatten)]
    decision: Decision,
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "decision", rename_all = "lowercase")]
enum Decision {
    Allowed { tables: Vec<TableUse>, outputs: Vec<Output>, predicates: Vec<Origin>, lookups: u32, sql: String },
    Refused { class: &'static str, message: String },
}

#[derive(Serialize)]
struct TableUse {
    name: String,
    rule: String,
    filter: Option<String>,
}

#[derive(Serialize)]
struct Output {
    name: String,
    delivered: &'static str,
    sources: Vec<Origin>,
}

#[derive(Serialize)]
struct Origin {
    table: String,
    column: String,
    treatment: String,
}

pub async fn run(Args { sql, files, persona, target, format }: Args) -> anyhow::Result<ExitCode> {
    let project = files.read()?;
    let sql = match sql.filter(|sql| sql != "-") {
        Some(sql) => sql,
        None if io::stdin().is_terminal() => return Ok(report("error: give the SQL to explain", exit::USAGE)),
        None => io::read_to_string(io::stdin()).context("cannot read the SQL")?.trim_start_matches('\u{feff}').into(),
    };
    let served = with_role(project.require_tools()?, persona.role.as_deref())?;
    let served = match target.select(served, |it| &it.tool.connection)?.as_slice() {
        [only] => *only,
        all => bail!("give --connection, with one of: {}", text::some_of(all.iter().map(|it| &it.tool.connection))),
    };
    let mut roles = served.policy.spec.roles.iter();
    let role =
        roles.find(|it| persona.role.as_ref().is_none_or(|name| it.name == *name)).context("the policy has no role")?;
    let live = target.open(&served.tool.spec, served.policy).await?;
    let view = RoleView::new(&live.schema, served.policy, role);

    let (mut attributes, mut notes) = (persona.attributes(), Vec::new());
    for name in view.catalog.filter_attributes() {
        match role.subjects.iter().find_map(|subject| subject.attributes.get(name)) {
            _ if attributes.contains_key(name) => {}
            Some(value) => {
                notes.push(format!(":{name} is the first subject's; set another with --attribute {name}=VALUE"));
                attributes.insert(name.clone(), vec![value.clone()]);
            }
            None => notes.push(format!(":{name} is not set, so it matches nothing; add --attribute {name}=VALUE")),
        }
    }
    notes
        .extend(view.catalog.problems().iter().map(|it| format!("the policy does not fit the schema: {}", it.message)));
    let decision = decide(served, &view, &sql, &attributes)
        .unwrap_or_else(|failure| Decision::Refused { class: failure.class.as_str(), message: failure.message });
    let refused = matches!(decision, Decision::Refused { .. });
    if !refused && sql.contains("tok_") {
        notes.push("tokens are not turned back here: each stands as itself, or as NULL where text does not fit".into());
    }
    let (connection, policy_version) = (&served.tool.connection, &served.policy.version);
    let explanation = Explanation { connection, role: &role.name, policy_version, attributes, decision, notes };
    match format {
        Format::Text => super::print(&explanation.lines().join("\n"))?,
        Format::Json => super::print(&serde_json::to_string_pretty(&explanation)?)?,
    }
    Ok(super::verdict(refused))
}

fn decide(served: Served<'_>, view: &RoleView<'_>, sql: &str, attributes: &Attributes) -> Result<Decision, Failure> {
    if !view.role.query {
        return Err(Failure::not_permitted("The role may not send its own SQL: it lacks query: true."));
    }
    let (governed, limits) = (view.catalog.govern(sql)?, &served.tool.spec.limits);
    // The gateway fetches one row more than it shows, to learn whether the result is whole.
    let statement = database::bind(&governed, attributes, u64::from(limits.rows) + 1, limits.bytes.0)?;
    let Plan { outputs, relations, predicates, .. } = &**governed.plan();
    let by_label: BTreeMap<_, _> = view.catalog.tables().map(|table| (table.label(), table)).collect();
    let table = |name: &String| {
        let rule = by_label.get(name.as_str()).and_then(|table| view.rule(table.rule()));
        TableUse {
            name: name.clone(),
            rule: rule.map(|it| it.name.clone()).unwrap_or_default(),
            filter: rule.and_then(text::filter),
        }
    };
    let output = |output: &rowveil_sql::Output| Output {
        name: output.name.clone(),
        delivered: match output.disclosure {
            Disclosure::Verbatim => "as it is",
            Disclosure::Scan => "scanned",
            Disclosure::Redact => "redacted",
            Disclosure::Token(_) => "as a token",
            Disclosure::Joined { .. } => "as joined tokens",
        },
        sources: output.sources.iter().map(Origin::of).collect(),
    };
    Ok(Decision::Allowed {
        tables: relations.iter().map(table).collect(),
        outputs: outputs.iter().map(output).collect(),
        predicates: predicates.iter().map(Origin::of).collect(),
        lookups: statement.lookups(),
        sql: statement.sql(),
    })
}

impl Origin {
    fn of(Source { table, column, treatment, .. }: &Source) -> Self {
        Self { table: table.clone(), column: column.clone(), treatment: text::treatment(Some(treatment)) }
    }

    fn list(origins: &[Self]) -> String {
        let each = origins.iter().map(|it| format!("{}.{} ({})", it.table, it.column, it.treatment));
        if origins.is_empty() { "no column".to_owned() } else { each.collect::<Vec<_>>().join(", ") }
    }
}

impl Explanation<'_> {
    fn lines(&self) -> Vec<String> {
        let Self { connection, role, policy_version, attributes, decision, notes } = self;
        let attributes =
            if attributes.is_empty() { String::new() } else { format!(" ({})", text::assignments(attributes)) };
        let who = format!("the role {role}{attributes} on {connection}, under policy {policy_version}");
        let mut lines = Vec::new();
        match decision {
            Decision::Refused { class, message } => {
                lines.extend([format!("Refused for {who}"), format!("  {class}: {message}")])
            }
            Decision::Allowed { tables, outputs, predicates, lookups, sql } => {
                lines.push(format!("Allowed for {who}"));
                let mut section = |title: &str, rows: Vec<String>| {
                    lines.extend([String::new(), title.to_owned()].into_iter().filter(|_| !rows.is_empty()));
                    lines.extend(rows.into_iter().map(|row| format!("  {row}")));
                };
                let rows = |it: &TableUse| {
                    it.filter.as_ref().map_or("all rows".to_owned(), |filter| format!("rows: {filter}"))
                };
                section(
                    "Tables",
                    tables.iter().map(|it| format!("{}: rule {}, {}", it.name, it.rule, rows(it))).collect(),
                );
                let width = outputs.iter().map(|it| it.name.chars().count()).max().unwrap_or_default().min(30);
                let output =
                    |it: &Output| format!("{:width$}  {}, from {}", it.name, it.delivered, Origin::list(&it.sources));
                section("Outputs", outputs.iter().map(output).collect());
                section("Rows chosen, grouped or sorted by", predicates.chunks(1).map(Origin::list).collect());
                section("Lookups spent", (*lookups > 0).then(|| lookups.to_string()).into_iter().collect());
                section("SQL", vec![sql.clone()]);
            }
        }
        lines.extend((!notes.is_empty()).then(String::new));
        lines.extend(notes.iter().map(|note| format!("Note: {note}")));
        lines.iter().map(|line| printable(line)).collect()
    }
}
