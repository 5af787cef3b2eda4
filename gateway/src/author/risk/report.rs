//! What was measured, in words and as JSON.

use rowveil_sql::Attributes;
use serde::Serialize;
use serde_json::{Value, json};

use crate::author::text::{assignments, count, printable};

pub const WARNING: &str = "Tokenizing names is not de-identification: whoever knows a unique person's \
                           quasi-identifiers can find their row, and read all else that the role sees of them.";
const BAR: f64 = 30.0;

#[derive(Serialize)]
pub struct Assessment {
    pub connection: String,
    pub role: String,
    pub attributes: Attributes,
    pub table: String,
    pub quasi_identifiers: Vec<String>,
    pub identifiers: Vec<String>,
    pub tokenized: Vec<String>,
    pub lookups: Vec<String>,
    /// Or why there is none.
    #[serde(skip)]
    pub measure: Result<Measure, String>,
}

#[derive(Serialize)]
pub struct Measure {
    pub people: u64,
    pub unique: u64,
    pub unique_percent: f64,
    pub below_k: u64,
    /// Smallest first.
    pub group_sizes: Vec<Size>,
    /// `None` if k is reached already, or if there are fewer than k people.
    pub remedy: Option<Remedy>,
}

#[derive(Serialize)]
pub struct Size {
    pub size: u64,
    pub groups: u64,
}

#[derive(Serialize)]
pub struct Remedy {
    pub steps: Vec<Step>,
    pub is_least: bool,
}

#[derive(Serialize)]
pub struct Step {
    pub column: String,
    /// `None` hides the column.
    pub generalize: Option<String>,
}

/// The people in groups of some sizes.
pub struct Band {
    pub label: String,
    pub people: u64,
    pub percent: f64,
    pub is_below_k: bool,
}

impl Measure {
    pub fn new(group_sizes: Vec<Size>, k: u64) -> Self {
        let [people, unique, below_k] = [u64::MAX, 2, k].map(|end| people_in(&group_sizes, 1..end));
        Self { people, unique, unique_percent: percent(unique, people), below_k, group_sizes, remedy: None }
    }

    pub fn bands(&self, k: u64) -> Vec<Band> {
        let starts: Vec<_> = std::collections::BTreeSet::from([1, 2, 5, 10, 100, k]).into_iter().collect();
        let band = |(start, end): (u64, u64)| {
            let label = match end - start {
                _ if end == u64::MAX => format!("{start}+"),
                1 => start.to_string(),
                _ => format!("{start}–{}", end - 1),
            };
            let people = people_in(&self.group_sizes, start..end);
            Band { label, people, percent: percent(people, self.people), is_below_k: start < k }
        };
        starts.iter().copied().zip(starts.iter().copied().skip(1).chain([u64::MAX])).map(band).collect()
    }
}

fn people_in(sizes: &[Size], range: std::ops::Range<u64>) -> u64 {
    sizes.iter().filter(|it| range.contains(&it.size)).map(|it| it.size * it.groups).sum()
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

impl Assessment {
    pub fn title(&self) -> String {
        let attributes =
            if self.attributes.is_empty() { String::new() } else { format!(" ({})", assignments(&self.attributes)) };
        format!("{}, as the role {}{attributes} sees it", self.table, self.role)
    }

    pub fn headline(&self) -> String {
        match &self.measure {
            Err(cause) => format!("Not measured: {cause}"),
            Ok(Measure { people: 0, .. }) => "The role sees no rows.".to_owned(),
            Ok(_) if self.quasi_identifiers.is_empty() => "The role sees no quasi-identifier.".to_owned(),
            Ok(Measure { people, unique, unique_percent, .. }) => {
                format!(
                    "{unique} of {people} people ({unique_percent:.1}%) are unique on {}.",
                    self.quasi_identifiers.join(", ")
                )
            }
        }
    }

    /// The measure, if it has group sizes worth showing.
    pub fn plot(&self) -> Option<&Measure> {
        self.measure.as_ref().ok().filter(|measure| measure.people > 0 && !self.quasi_identifiers.is_empty())
    }

    pub fn advice(&self, k: u64) -> Vec<String> {
        let mut advice = Vec::new();
        advice.extend(self.plot().map(|measure| match &measure.remedy {
            None if measure.below_k == 0 => format!("Every group has at least k = {k} people."),
            None => format!("No generalization reaches k = {k}: the role sees fewer people than that."),
            Some(Remedy { steps, is_least }) => {
                let steps = steps.iter().map(|Step { column, generalize }| match generalize {
                    Some(fields) => format!("generalize {column} with {fields}"),
                    None => format!("hide {column}"),
                });
                let lead = if *is_least {
                    "The least change that reaches"
                } else {
                    "A change, perhaps not the least, that reaches"
                };
                format!("{lead} k = {k}: {}.", steps.collect::<Vec<_>>().join("; "))
            }
        }));
        let lists = [
            ("Everyone is identified outright by", &self.identifiers),
            ("Anyone can be found by looking up their", &self.lookups),
            ("These figures hold despite the tokens for", &self.tokenized),
        ];
        advice.extend(
            lists.iter().filter(|(_, it)| !it.is_empty()).map(|(lead, it)| format!("{lead} {}.", it.join(", "))),
        );
        advice
    }
}

pub fn text(assessments: &[Assessment], k: u64, failures: usize) -> String {
    let mut lines = Vec::new();
    for assessment in assessments {
        lines.extend([
            format!("{}: {}", assessment.connection, assessment.title()),
            format!("  {}", assessment.headline()),
        ]);
        if let Some(measure) = assessment.plot() {
            lines.push("  Group size     People".to_owned());
            lines.extend(measure.bands(k).iter().map(|Band { label, people, percent, .. }| {
                let bar = "█".repeat((percent / 100.0 * BAR).ceil() as usize);
                format!("  {label:>10} {people:>10} {percent:>6.1}%  {bar}").trim_end().to_owned()
            }));
        }
        lines.extend(assessment.advice(k).iter().map(|advice| format!("  {advice}")));
        lines.push(String::new());
    }
    if assessments.is_empty() {
        lines.push(
            "No role sees a column that is named like a quasi-identifier. Name your own with --quasi.".to_owned(),
        );
    }
    lines.push(WARNING.to_owned());
    lines.extend(
        (failures > 0).then(|| format!("Failed: {} past the limit, or not measured.", count(failures, "result"))),
    );
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

pub fn json(assessments: &[Assessment], k: u64, failures: usize) -> Value {
    let each = assessments.iter().map(|assessment| {
        let measure = assessment.measure.as_ref().map_or_else(|cause| json!({"not_measured": cause}), |it| json!(it));
        let fields = [json!(assessment), measure].into_iter().filter_map(|value| value.as_object().cloned());
        Value::Object(fields.flatten().collect())
    });
    json!({"k": k, "passed": failures == 0, "assessments": each.collect::<Vec<_>>(), "warning": WARNING})
}
