//! The report as one page that loads nothing and runs nothing.

use std::collections::HashMap;

use maud::{Markup, html};

use super::printable;
use super::report::Report;
use crate::envelope::Handling;
use crate::page::self_contained;

const STYLE: &str = include_str!("page.css");

// The picture's geometry: sources on the left, outputs on the right.
const WIDTH: usize = 860;
const BOX: usize = 300;
const ROW: usize = 36;
const HEADING: usize = 26;

pub fn page(report: &Report<'_>) -> Markup {
    let body = html! {
        header {
            p { "Rowveil audit record" }
            h1 { (report.id) }
            @for outcome in &report.outcomes {
                span.outcome.good[outcome == "ok" || outcome == "committed"] { (outcome) } " "
            }
        }
        @for section in &report.sections {
            section {
                h2 { (printable(&section.title)) }
                dl {
                    @for fact in &section.facts {
                        dt { (fact.label) }
                        dd.code[fact.code] { (lines(&fact.text)) }
                    }
                }
                @if let Some(handling) = section.lineage { figure { (lineage(handling)) } }
            }
        }
    };
    self_contained(&format!("{} · Rowveil audit", report.id), STYLE, &body)
}

fn lines(text: &str) -> String {
    text.lines().map(|line| printable(&line.replace('\t', "    "))).collect::<Vec<_>>().join("\n")
}

fn lineage(handling: &Handling<'_>) -> Markup {
    let (mut sources, mut rows) = (Vec::new(), HashMap::new());
    for source in handling.columns.iter().flat_map(|column| &column.from).chain(&*handling.predicates) {
        rows.entry(source).or_insert_with(|| {
            sources.push(source);
            sources.len() - 1
        });
    }
    let row_of = |source| rows.get(source).copied().unwrap_or_default();
    let choice = handling.columns.len();
    let height = HEADING + ROW * sources.len().max(choice + usize::from(!handling.predicates.is_empty()));
    html! {
        svg viewBox={ "0 0 " (WIDTH) " " (height) } role="img" aria-label="The source columns behind each column of the result" {
            text.heading x="2" y="14" { "Source columns" }
            text.heading x=(WIDTH - BOX) y="14" { "Result" }
            @for (row, column) in handling.columns.iter().enumerate() {
                g class=(kind(&column.treatment)) {
                    @for source in &column.from { (link(row_of(source), row)) }
                    (node(WIDTH - BOX - 1, row, &column.name, &column.treatment))
                }
            }
            @if !handling.predicates.is_empty() {
                g.choice {
                    @for source in handling.predicates.iter() { (link(row_of(source), choice)) }
                    (node(WIDTH - BOX - 1, choice, "which rows, in what order", ""))
                }
            }
            @for (row, source) in sources.iter().enumerate() { g { (node(1, row, source, "")) } }
        }
    }
}

fn kind(treatment: &str) -> &'static str {
    match treatment.split('/').next() {
        Some("allow" | "verbatim" | "none" | "") | None => "plain",
        Some("tokenized") => "tokenized",
        Some("redacted") => "redacted",
        Some(_) => "generalized",
    }
}

fn link(from: usize, to: usize) -> Markup {
    let (start, end) = (HEADING + from * ROW + 14, HEADING + to * ROW + 14);
    let (left, middle, right) = (BOX + 1, WIDTH / 2, WIDTH - BOX - 1);
    html! { path d=(format!("M{left} {start} C{middle} {start} {middle} {end} {right} {end}")) {} }
}

fn node(x: usize, row: usize, name: &str, note: &str) -> Markup {
    let y = HEADING + row * ROW;
    let note = shorten(note, 20);
    html! {
        title { (printable(name)) }
        rect x=(x) y=(y) width=(BOX) height="28" rx="6" {}
        text x=(x + 10) y=(y + 19) { (shorten(name, 35 - note.chars().count())) }
        text.note x=(x + BOX - 10) y=(y + 19) { (note) }
    }
}

fn shorten(text: &str, length: usize) -> String {
    let text = printable(text);
    if text.chars().count() <= length { text } else { text.chars().take(length - 1).chain(['…']).collect() }
}
