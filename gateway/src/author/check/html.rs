//! The check as one page that loads nothing and runs nothing.

use maud::{Markup, html};
use rowveil_crds::contract::Policy;
use rowveil_sql::{Relation, Treatment};

use super::finding::Findings;
use crate::author::links::ColumnId;
use crate::author::project::RoleView;
use crate::author::risk::{Assessment, Band, DEFAULT_K, WARNING};
use crate::author::sketch::{self, OTHER_COLUMNS};
use crate::author::text::{self, printable, rule_name, some_of};
use crate::page::self_contained;

const STYLE: &str = include_str!("page.css");

pub fn page(findings: &Findings<'_>, sections: &[Markup]) -> Markup {
    let body = html! {
        h1 { "Rowveil policy report" }
        p.faint { (findings.summary()) }
        @if findings.iter().next().is_some() {
            section {
                h3 { "Findings" }
                @for (finding, cause) in findings.iter() {
                    div.finding {
                        span.chip.(finding.severity.word()) { (finding.severity.word()) }
                        div {
                            p { (printable(&cause)) }
                            p.faint { "Help: " (printable(&finding.suggestion)) }
                            code.faint { (printable(&finding.file)) ":" (finding.line) " · " (finding.code) }
                        }
                    }
                }
            }
        }
        @for section in sections { (section) }
    };
    self_contained("Rowveil policy report", STYLE, &body)
}

/// From the policy alone.
pub fn sketched(title: &str, namespace: &str, policy: &Policy, url: &str) -> Markup {
    let schema = sketch::schema(&[policy], None, url);
    let views: Vec<_> = policy.spec.roles.iter().map(|role| sketch::view(&schema, policy, role)).collect();
    section(title, namespace, &views, None)
}

pub fn section(title: &str, namespace: &str, views: &[RoleView<'_>], risk: Option<&[Assessment]>) -> Markup {
    let Some(first) = views.first() else { return html! { h2 { (title) } p.faint { "The policy has no role." } } };
    let relations = first.schema.relations.iter().map(|relation| &**relation);
    let (seen, unseen): (Vec<_>, Vec<_>) = relations.partition(|it| views.iter().any(|view| view.table(it).is_some()));
    html! {
        h2 { (title) " " span.faint { "policy " (first.policy.version) } }
        section {
            h3 { "Re-identification risk" }
            @match risk {
                None => p.faint { "Not measured: this needs the database." },
                Some([]) => p.faint { "No role sees a column that is named like a quasi-identifier." },
                Some(assessments) => div.plots { @for assessment in assessments { (plot(assessment)) } },
            }
            p.callout { (WARNING) }
        }
        section {
            h3 { "Who sees what" }
            table {
                thead { tr { th {} @for view in views { th scope="col" { (view.role.name) } } } }
                tbody { (roles(namespace, views)) }
                @for relation in seen { tbody { (table(relation, views)) } }
            }
            @if risk.is_some() && !unseen.is_empty() {
                details {
                    summary { "Hidden from every role: " (text::count(unseen.len(), "table")) }
                    code { (printable(&unseen.iter().map(|it| rule_name(first.schema, it)).collect::<Vec<_>>().join(", "))) }
                }
            }
        }
    }
}

fn roles(namespace: &str, views: &[RoleView<'_>]) -> Markup {
    let row = |label: &str, cell: &dyn Fn(&RoleView<'_>) -> String| {
        let cells: Vec<_> = views.iter().map(cell).collect();
        html! {
            @if cells.iter().any(|cell| !cell.is_empty()) {
                tr.about { th scope="row" { (label) } @for cell in cells { td { (printable(&cell)) } } }
            }
        }
    };
    html! {
        (row("Held by", &|view| some_of(view.role.subjects.iter().map(|subject| text::subject(subject, namespace)))))
        (row("Own SQL", &|view| if view.role.query { "yes" } else { "no" }.to_owned()))
        (row("Operations", &|view| view.role.operations.join(", ")))
        (row("Functions", &|view| view.role.functions.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ")))
    }
}

fn table(relation: &Relation, views: &[RoleView<'_>]) -> Markup {
    let name = views.first().map(|view| rule_name(view.schema, relation).replace('"', "")).unwrap_or_default();
    html! {
        tr.table {
            th scope="rowgroup" { (printable(&name)) }
            @for view in views {
                @match view.table(relation).map(|table| view.rule(table.rule()).and_then(text::filter)) {
                    None => td.faint { "hidden" },
                    Some(None) => td { "all rows" },
                    Some(Some(filter)) => td { "rows where " code { (printable(&filter)) } },
                }
            }
        }
        @for (position, column) in relation.columns.iter().enumerate() {
            tr {
                th scope="row" { @if column.name == OTHER_COLUMNS { i { "any other" } } @else { (printable(&column.name)) } }
                @for view in views { td { (chip(view.treatment(ColumnId { relation, position }))) } }
            }
        }
    }
}

fn chip(treatment: Option<&Treatment>) -> Markup {
    let class = match treatment {
        None => return html! { span.faint title="hidden" { "–" } },
        Some(Treatment::Allow | Treatment::Verbatim) => "plain",
        Some(Treatment::Generalize(_)) => "generalized",
        Some(Treatment::Tokenize { .. }) => "tokenized",
        Some(Treatment::Redact) => "redacted",
    };
    html! { span.chip.(class) { (text::treatment(treatment)) } }
}

fn plot(assessment: &Assessment) -> Markup {
    const WIDTH: usize = 360;
    const BASE: f64 = 120.0;
    let bands = assessment.plot().map(|measure| measure.bands(DEFAULT_K)).unwrap_or_default();
    let step = WIDTH / bands.len().max(1);
    html! {
        figure {
            figcaption { b { (printable(&assessment.title())) } p { (printable(&assessment.headline())) } }
            @if !bands.is_empty() {
                svg viewBox={"0 0 " (WIDTH) " 160"} role="img" aria-label="The share of people in groups of each size" {
                    @for (index, Band { label, people, percent, is_below_k }) in bands.iter().enumerate() {
                        @let middle = index * step + step / 2;
                        rect.exposed[*is_below_k] x=(middle - 24) y=(format!("{:.1}", BASE - percent)) width="48" height=(format!("{percent:.1}")) {
                            title { (people) " people" }
                        }
                        text x=(middle) y=(format!("{:.1}", BASE - percent - 5.0)) { (format!("{percent:.1}%")) }
                        text x=(middle) y="136" { (label) }
                    }
                    line x1="0" x2=(WIDTH) y1=(BASE) y2=(BASE) {}
                    text.faint x=(WIDTH / 2) y="155" { "share of people, by the size of their group" }
                }
            }
            @for advice in assessment.advice(DEFAULT_K) { p.faint { (printable(&advice)) } }
        }
    }
}
