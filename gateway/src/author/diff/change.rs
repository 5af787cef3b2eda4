//! Changes of access, and how they are written out.

use serde_json::{Value, json};

use crate::author::text::{count, printable, some_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Also whatever cannot be shown not to widen.
    Widens,
    Narrows,
    Neutral,
}

/// Our own words with a `{}` for each name, so that Markdown can keep the names from being read as markup.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub effect: Effect,
    words: String,
    names: Vec<String>,
}

#[derive(Default)]
pub struct Section {
    pub connection: String,
    /// `None` for changes to the tool, which reach every role.
    pub role: Option<String>,
    pub holders: Vec<String>,
    pub changes: Vec<Change>,
}

#[derive(Default)]
pub struct Report {
    pub sections: Vec<Section>,
    /// Words with one `{}`, and what goes there.
    pub notes: Vec<(String, String)>,
}

impl Effect {
    pub fn change<const N: usize>(self, words: impl Into<String>, names: [&str; N]) -> Change {
        Change { effect: self, words: words.into(), names: names.map(str::to_owned).into() }
    }

    pub fn widens_if(widens: bool) -> Self {
        if widens { Self::Widens } else { Self::Narrows }
    }

    /// `gains` or `loses`.
    pub fn verb(self) -> &'static str {
        if self == Self::Widens { "gains" } else { "loses" }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Widens => "widens",
            Self::Narrows => "narrows",
            Self::Neutral => "neutral",
        }
    }
}

fn fill(words: &str, names: &[String], quote: fn(&str) -> String) -> String {
    let names = names.iter().map(|name| quote(name)).chain([String::new()]);
    words.split("{}").zip(names).flat_map(|(words, name)| [words.to_owned(), name]).collect()
}

/// A code span, inside which Markdown reads nothing as markup or as a mention.
fn code(text: &str) -> String {
    let text = printable(text);
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or_default() + 1);
    let pad = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

impl Section {
    fn title(&self, quote: fn(&str) -> String) -> String {
        match &self.role {
            Some(role) => format!("Role {} on {}", quote(role), quote(&self.connection)),
            None => format!("Every role on {}", quote(&self.connection)),
        }
    }

    fn sorted(&self) -> Vec<&Change> {
        let mut changes: Vec<_> = self.changes.iter().collect();
        changes.sort_by_key(|change| change.effect);
        changes
    }
}

impl Report {
    pub fn widens(&self) -> bool {
        self.tally(Effect::Widens) > 0
    }

    fn tally(&self, effect: Effect) -> usize {
        self.sections.iter().flat_map(|section| &section.changes).filter(|change| change.effect == effect).count()
    }

    fn headline(&self) -> String {
        match (self.tally(Effect::Widens), self.tally(Effect::Narrows)) {
            (0, 0) => "Access does not change".to_owned(),
            (0, narrows) => format!("Access narrows in {}", count(narrows, "way")),
            (widens, 0) => format!("Access widens in {}", count(widens, "way")),
            (widens, narrows) => format!("Access widens in {}, and narrows in {narrows}", count(widens, "way")),
        }
    }

    fn notes(&self, quote: fn(&str) -> String) -> impl Iterator<Item = String> {
        self.notes.iter().map(move |(words, name)| fill(words, std::slice::from_ref(name), quote))
    }

    pub fn text(&self) -> String {
        let mut lines = vec![format!("{}.", self.headline())];
        for section in &self.sections {
            let holders = some_of(section.holders.iter().map(|holder| printable(holder)));
            let holders = if holders.is_empty() { holders } else { format!(", held by {holders}") };
            lines.push(format!("\n{}{holders}", section.title(printable)));
            lines.extend(section.sorted().into_iter().map(|change| {
                let sign = match change.effect {
                    Effect::Widens => '+',
                    Effect::Narrows => '-',
                    Effect::Neutral => '~',
                };
                format!("  {sign} {}", fill(&change.words, &change.names, printable))
            }));
        }
        lines.extend(self.notes(printable).map(|note| format!("\n{note}")));
        lines.join("\n")
    }

    pub fn markdown(&self) -> String {
        let mut lines = vec![format!("## {}", self.headline())];
        for section in &self.sections {
            lines.push(format!("\n### {}\n", section.title(code)));
            if !section.holders.is_empty() {
                lines.push(format!("Held by {}.\n", some_of(section.holders.iter().map(|holder| code(holder)))));
            }
            lines.extend(section.sorted().into_iter().map(|change| {
                let label = match change.effect {
                    Effect::Widens => "**Widens:**",
                    Effect::Narrows => "Narrows:",
                    Effect::Neutral => "Neither:",
                };
                format!("- {label} {}", fill(&change.words, &change.names, code))
            }));
        }
        lines.extend(self.notes(code).map(|note| format!("\n> {note}")));
        lines.join("\n")
    }

    pub fn json(&self) -> Value {
        let changes = self.sections.iter().flat_map(|section| {
            section.sorted().into_iter().map(|Change { effect, words, names }| {
                let Section { connection, role, holders, .. } = section;
                let text = fill(words, names, str::to_owned);
                json!({"connection": connection, "role": role, "holders": holders, "effect": effect.word(), "text": text})
            })
        });
        let notes: Vec<_> = self.notes(str::to_owned).collect();
        json!({"widens": self.widens(), "changes": changes.collect::<Vec<_>>(), "notes": notes})
    }
}
