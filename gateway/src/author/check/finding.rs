//! What a check found, placed in the manifests, and its forms for people and for programs.

use std::collections::BTreeMap;

use rowveil_crds::compile::ResourceKind;
use rowveil_crds::manifest::{Diagnostic, Manifests};
use serde::Serialize;
use serde_json::{Value, json};

use crate::author::text::{count, printable, some_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something is rejected or withdrawn.
    Error,
    /// It is served, and may show more than was meant.
    Warning,
    Note,
}

/// A finding that has no file and line yet.
pub struct Draft {
    severity: Severity,
    code: &'static str,
    path: String,
    message: String,
    suggestion: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub file: String,
    pub line: usize,
    pub code: &'static str,
    pub path: String,
    pub message: String,
    pub suggestion: String,
}

pub struct Findings<'a> {
    manifests: &'a Manifests,
    ignored: Vec<String>,
    /// Each with the roles that it holds for, since roles share rules.
    found: BTreeMap<Finding, Vec<String>>,
    /// Each with its engine, if its database was reached.
    pub connections: Vec<(String, Option<&'static str>)>,
}

impl Severity {
    pub fn word(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

impl Draft {
    pub fn new(severity: Severity, code: &'static str, message: impl Into<String>) -> Self {
        Self { severity, code, path: String::new(), message: message.into(), suggestion: String::new() }
    }

    /// Other crates write their messages as `cause; suggestion`.
    pub fn error(code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        match message.split_once("; ") {
            Some((cause, suggestion)) => Self::new(Severity::Error, code, cause).help(suggestion),
            None => Self::new(Severity::Error, code, message),
        }
    }

    pub fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, message)
    }

    pub fn note(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(Severity::Note, code, message)
    }

    /// The first suggestion stays.
    pub fn help(self, suggestion: impl Into<String>) -> Self {
        if self.suggestion.is_empty() { Self { suggestion: suggestion.into(), ..self } } else { self }
    }

    pub fn at(self, path: impl Into<String>) -> Self {
        Self { path: path.into(), ..self }
    }
}

impl<'a> Findings<'a> {
    pub fn new(manifests: &'a Manifests, ignored: Vec<String>) -> Self {
        Self { manifests, ignored, found: BTreeMap::new(), connections: Vec::new() }
    }

    pub fn add(&mut self, kind: ResourceKind, resource: &str, role: Option<&str>, draft: Draft) {
        let place = self.manifests.diagnose(kind, resource, &draft.path, String::new());
        self.add_at(&place, role, draft);
    }

    pub fn add_at(&mut self, place: &Diagnostic, role: Option<&str>, draft: Draft) {
        let Draft { severity, code, path: _, message, suggestion } = draft;
        if severity == Severity::Error || self.ignored.iter().all(|ignored| ignored != code) {
            let (file, line, path) = (place.file.clone(), place.line, place.path.clone());
            let roles =
                self.found.entry(Finding { severity, file, line, code, path, message, suggestion }).or_default();
            roles.extend(role.filter(|role| roles.iter().all(|known| known != role)).map(str::to_owned));
        }
    }

    pub fn has(&self, severity: Severity) -> bool {
        self.tally(severity) > 0
    }

    /// The gravest first, each with its cause in full.
    pub fn iter(&self) -> impl Iterator<Item = (&Finding, String)> {
        self.found.iter().map(|(finding, roles)| match roles.as_slice() {
            [] if finding.path.is_empty() => (finding, finding.message.clone()),
            [] => (finding, format!("{}: {}", finding.path, finding.message)),
            [role] => (finding, format!("role {role}: {}", finding.message)),
            roles => (finding, format!("roles {}: {}", some_of(roles), finding.message)),
        })
    }

    fn tally(&self, severity: Severity) -> usize {
        self.found.keys().filter(|finding| finding.severity == severity).count()
    }

    pub fn summary(&self) -> String {
        let tallies = [Severity::Error, Severity::Warning, Severity::Note].map(|it| count(self.tally(it), it.word()));
        let connections = self.connections.iter().map(|(name, engine)| match engine {
            Some(engine) => format!("{name} against {engine}"),
            None => format!("{name} offline"),
        });
        let checked = if self.connections.is_empty() { "offline".to_owned() } else { some_of(connections) };
        format!("Checked {checked}: {}.", tallies.join(", "))
    }

    pub fn text(&self) -> String {
        let each = self.iter().map(|(Finding { severity, file, line, code, suggestion, .. }, cause)| {
            let head = format!("{file}:{line}: {}[{code}]: {cause}", severity.word());
            format!("{}\n  help: {}\n", printable(&head), printable(suggestion))
        });
        each.collect::<String>() + &self.summary()
    }

    pub fn json(&self) -> Value {
        let each = self.found.iter().map(|(finding, roles)| {
            let mut finding = json!(finding);
            finding.as_object_mut().map(|fields| fields.insert("roles".to_owned(), json!(roles)));
            finding
        });
        let connections = self.connections.iter().map(|(name, engine)| json!({"name": name, "engine": engine}));
        json!({
            "errors": self.tally(Severity::Error),
            "warnings": self.tally(Severity::Warning),
            "connections": connections.collect::<Vec<_>>(),
            "diagnostics": each.collect::<Vec<_>>(),
        })
    }

    pub fn github(&self) -> String {
        let data = |text: &str| printable(text).replace('%', "%25");
        let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
        let each = self.iter().map(|(Finding { severity, file, line, code, suggestion, .. }, cause)| {
            let command = if *severity == Severity::Note { "notice" } else { severity.word() };
            let file = property(file.trim_start_matches("./"));
            format!(
                "::{command} file={file},line={line},title=rowveil {code}::{}%0A{}\n",
                data(&cause),
                data(suggestion)
            )
        });
        each.collect::<String>() + &self.summary()
    }
}
