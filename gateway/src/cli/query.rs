//! `rowveil query`. It takes the same path as `execute`, so it is governed and recorded like an agent's call.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::Context as _;
use comfy_table::{CellAlignment, Table, presets};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::{
    Persona, exit,
    served::{Served, ServedArgs},
};
use crate::{
    author::text::printable,
    call::{Batch, Context, Format, Query},
    mcp,
    receipt::Class,
};

const EXAMPLES: &str = "\
Examples:
  rowveil query 'SELECT plan, count(*) FROM customers GROUP BY plan'
  rowveil query -f manifests/ --role support --attribute tenant=42 'SELECT * FROM customers'
  rowveil query --format json < report.sql | jq '.[0]'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// One SELECT statement [default: standard input]
    #[arg(allow_hyphen_values = true)]
    sql: Option<String>,
    /// Which database to ask, when there are several
    #[arg(short, long, value_name = "NAME")]
    connection: Option<String>,
    /// [default: table in a terminal, else tsv]
    #[arg(long)]
    format: Option<Output>,
    /// The most rows to print
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// The rows to skip
    #[arg(long, default_value_t = 0)]
    offset: u64,
    #[command(flatten)]
    persona: Persona,
    #[command(flatten)]
    served: ServedArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Output {
    Table,
    Tsv,
    Json,
}

#[derive(Deserialize)]
struct Answer {
    results: Option<Results>,
    error: Option<Receipt>,
}

#[derive(Deserialize)]
struct Results {
    query: Outcome,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    /// Unparsed, so that long numbers stay exact.
    data: Option<Box<RawValue>>,
    rows: u64,
    truncated: bool,
    filtered: Vec<String>,
    handling: Map<String, Value>,
    redacted: Vec<String>,
    error: Option<Receipt>,
}

#[derive(Deserialize)]
struct Receipt {
    class: Class,
    message: String,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { sql, connection, format, limit, offset, persona, served } = args;
    let output = format.unwrap_or(if io::stdout().is_terminal() { Output::Table } else { Output::Tsv });
    let sql = match sql.filter(|sql| sql != "-") {
        Some(sql) => sql,
        None if io::stdin().is_terminal() || served.reads_stdin() => {
            return Ok(super::report("error: give the SQL to run", exit::USAGE));
        }
        None => io::read_to_string(io::stdin()).context("cannot read the SQL")?.trim_start_matches('\u{feff}').into(),
    };
    let gateway = Served::new(served, &[])?.start().await?;
    let call = async {
        let caller = persona.caller(&gateway)?;
        if let Ok(connection) = caller.connection(connection.as_deref()) {
            super::warn_of_missing_attributes(connection, &persona.attributes()).await;
        }
        let queries = vec![Query { name: "query".to_owned(), sql, connection }];
        let format = if output == Output::Json { Format::Json } else { Format::Tsv };
        let (cancel, input_schema_version) = (super::stop_signal()?, mcp::schema_version("execute"));
        let context = Context { traceparent: None, cancel, input_schema_version };
        anyhow::Ok(caller.execute(Batch { queries, format, limit, offset, ..Batch::default() }, context).await)
    };
    let reply = call.await;
    gateway.close().await;

    let Answer { results, error } = serde_json::from_str(&reply?.text)?;
    let mut outcome = results.map(|results| results.query).unwrap_or_default();
    if let Some(Receipt { class, message }) = error.or(outcome.error.take()) {
        let code = match class {
            Class::TemporarilyUnavailable => exit::UNAVAILABLE,
            Class::Cancelled | Class::Internal => 1,
            Class::InvalidInput | Class::NotPermitted | Class::Conflict | Class::QueryExceededPolicy => exit::REFUSED,
        };
        return Ok(super::report(&format!("{}: {message}", class.as_str()), code));
    }
    print(&outcome, output)?;
    if outcome.truncated && limit != Some(outcome.rows) {
        let message =
            format!("The result was cut at the tool's limits. Go on with --offset {}.", offset + outcome.rows);
        return Ok(super::report(&message, exit::INCOMPLETE));
    }
    Ok(ExitCode::SUCCESS)
}

fn print(outcome: &Outcome, output: Output) -> anyhow::Result<()> {
    let data = outcome.data.as_deref().context("the reply holds no data")?.get();
    let text = match output {
        Output::Json => data.to_owned(),
        Output::Tsv => serde_json::from_str(data)?,
        Output::Table => format!("{}\n{}", table(&serde_json::from_str::<String>(data)?), footer(outcome)),
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub(crate) fn table(tsv: &str) -> Table {
    let mut lines = tsv.split('\n').map(|line| line.split('\t').collect::<Vec<_>>());
    let (header, rows) = (lines.next().unwrap_or_default(), lines.collect::<Vec<_>>());
    let shown = |row: &Vec<&str>| -> Vec<_> {
        row.iter().map(|cell| if *cell == "\\N" { "∅".to_owned() } else { printable(cell) }).collect()
    };
    let mut table = Table::new();
    table.load_style(presets::UTF8_FULL_CONDENSED).set_header(shown(&header)).add_rows(rows.iter().map(shown));
    for (index, column) in table.column_iter_mut().enumerate() {
        if rows.iter().filter_map(|row| row.get(index)).all(|cell| *cell == "\\N" || cell.parse::<f64>().is_ok()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table
}

fn footer(Outcome { rows, truncated, filtered, handling, redacted, .. }: &Outcome) -> String {
    let handling: Vec<_> =
        handling.iter().map(|(name, how)| format!("{name} {}", how.as_str().unwrap_or(""))).collect();
    let mut footer =
        format!("{rows} row{}{}", if *rows == 1 { "" } else { "s" }, if *truncated { " of more" } else { "" });
    for (label, names) in [("filtered", filtered), ("handling", &handling), ("redacted", redacted)] {
        if !names.is_empty() {
            footer += &format!("; {label}: {}", printable(&names.join(", ")));
        }
    }
    footer
}
