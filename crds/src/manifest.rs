//! Reads manifests as `kubectl` does, for running and checking them without a cluster.

mod origin;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use kube::{CustomResourceExt, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::origin::{File, Origin};
use crate::admission::{Admission, Violation, metadata_violations};
use crate::compile::{Compiled, Fault, ResourceKind, compile};
use crate::settings::GatewaySettings;
use crate::{DatabaseTool, DisclosurePolicy, GROUP};

/// The namespace of resources that name none.
const DEFAULT_NAMESPACE: &str = "default";

/// The resources of one or more files. One that the API server would reject is left out, with a diagnostic.
#[derive(Debug, Default)]
pub struct Manifests {
    pub tools: Vec<DatabaseTool>,
    pub policies: Vec<DisclosurePolicy>,
    pub diagnostics: Vec<Diagnostic>,
    origins: BTreeMap<(ResourceKind, String), Origin>,
    namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// The field at fault, such as `spec.roles[0].name`; empty for a whole file or resource.
    pub path: String,
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, path, message } = self;
        let separator = if path.is_empty() { "" } else { ": " };
        write!(f, "{file}:{line}: {path}{separator}{message}")
    }
}

impl Manifests {
    /// Reads `(name, text)` pairs of YAML or JSON. Resources of other API groups are passed over.
    pub fn read<N: AsRef<str>, T: AsRef<str>>(files: impl IntoIterator<Item = (N, T)>) -> Self {
        let mut manifests = Self::default();
        for (name, text) in files {
            // Files that were joined together have a byte-order mark in the middle too.
            let text = text.as_ref().trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
            let file = Arc::new(File::new(name.as_ref(), text));
            for (index, document) in file.documents().into_iter().enumerate() {
                match document {
                    Ok(value) => manifests.add(value, &Origin { file: file.clone(), path: format!("[{index}]") }),
                    Err(diagnostic) => manifests.diagnostics.push(diagnostic),
                }
            }
        }
        manifests
    }

    /// The namespace that the resources name, or `default`.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)
    }

    /// The Contract, with every diagnostic from reading and from compiling.
    pub fn compile(&self) -> (Compiled, Vec<Diagnostic>) {
        let compiled = compile(self.namespace(), &self.tools, &self.policies);
        let faults = compiled
            .faults
            .iter()
            .map(|Fault { kind, name, reason: _, path, message }| self.diagnose(*kind, name, path, message.clone()));
        let diagnostics = self.diagnostics.iter().cloned().chain(faults).collect();
        (compiled, diagnostics)
    }

    /// Places `message` at the field `path` of a resource, or as near to it as the file goes.
    pub fn diagnose(&self, kind: ResourceKind, name: &str, path: &str, message: String) -> Diagnostic {
        match self.origins.get(&(kind, name.to_owned())) {
            Some(origin) => origin.diagnose((path.to_owned(), message)),
            None => Diagnostic { file: name.to_owned(), line: 1, path: path.to_owned(), message },
        }
    }

    fn add(&mut self, mut resource: Value, origin: &Origin) {
        let text = |key| resource.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (api_version, kind) = (text("apiVersion"), text("kind"));
        let ours = api_version.split('/').next() == Some(GROUP);
        let outcome = match kind.as_str() {
            _ if resource.is_null() => Ok(()),
            "DatabaseTool" => {
                self.admit(resource, ResourceKind::DatabaseTool, origin).map(|tool| self.tools.push(tool))
            }
            "DisclosurePolicy" => {
                self.admit(resource, ResourceKind::DisclosurePolicy, origin).map(|policy| self.policies.push(policy))
            }
            list if list.ends_with("List") && resource.get("items").is_some_and(Value::is_array) => {
                let items = resource.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
                for (index, item) in items.into_iter().flatten().enumerate() {
                    self.add(
                        item,
                        &Origin { file: origin.file.clone(), path: format!("{}.items[{index}]", origin.path) },
                    );
                }
                Ok(())
            }
            "GatewaySettings" => validated::<GatewaySettings>(resource, origin).map(drop),
            _ if ours && !kind.is_empty() => {
                Err(violation("kind", format!("unknown kind {kind:?}; expected DatabaseTool or DisclosurePolicy")))
            }
            _ if resource.get("spec").is_some() && (kind.is_empty() || api_version.is_empty()) => {
                Err(violation("", "a resource needs apiVersion and kind".to_owned()))
            }
            _ => Ok(()),
        };
        self.diagnostics.extend(outcome.err().into_iter().flatten().map(|violation| origin.diagnose(violation)));
    }

    fn admit<K>(&mut self, resource: Value, kind: ResourceKind, origin: &Origin) -> Result<K, Vec<Violation>>
    where
        K: CustomResourceExt + Resource<DynamicType = ()> + DeserializeOwned,
    {
        let resource: K = validated(resource, origin)?;
        let metadata = resource.meta();
        let name = metadata.name.clone().filter(|name| is_object_name(name)).ok_or_else(|| {
            violation("metadata.name", "expected a name of lower-case letters, digits, '-' and '.'".to_owned())
        })?;
        if let Some(namespace) = &metadata.namespace {
            let first = self.namespace.get_or_insert_with(|| namespace.clone());
            if first != namespace {
                let message = format!("a gateway serves one namespace, and an earlier resource is in {first:?}");
                return Err(violation("metadata.namespace", message));
            }
        }
        if let Some(earlier) = self.origins.get(&(kind, name.clone())) {
            let Diagnostic { file, line, .. } = earlier.diagnose(Default::default());
            // Which of the two was meant is unknown, so neither is served.
            self.tools.retain(|tool| kind != ResourceKind::DatabaseTool || tool.metadata.name != metadata.name);
            self.policies
                .retain(|policy| kind != ResourceKind::DisclosurePolicy || policy.metadata.name != metadata.name);
            return Err(violation("metadata.name", format!("{file}:{line} also defines the {kind:?} {name:?}")));
        }
        self.origins.insert((kind, name), origin.clone());
        Ok(resource)
    }
}

/// What the API server would make of `resource`.
fn validated<K>(mut resource: Value, origin: &Origin) -> Result<K, Vec<Violation>>
where
    K: CustomResourceExt + Resource<DynamicType = ()> + DeserializeOwned,
{
    let api_version = K::api_version(&());
    if resource.get("apiVersion").and_then(Value::as_str) != Some(&api_version) {
        return Err(violation("apiVersion", format!("expected {api_version}")));
    }
    let fields = resource.as_object_mut().ok_or_else(Vec::new)?;
    fields.remove("status");
    if let Some(name) = fields.keys().find(|name| !["apiVersion", "kind", "metadata", "spec"].contains(&name.as_str()))
    {
        return Err(violation(name, format!("unknown field {name:?}; does it belong under spec?")));
    }
    let spec = fields.get_mut("spec").ok_or_else(|| violation("", "the field \"spec\" is missing".to_owned()))?;
    let mut violations = Admission::of::<K>().admit(spec);
    violations.extend(origin.bare_booleans(spec, "spec"));
    violations.extend(fields.get("metadata").map(metadata_violations).unwrap_or_default());
    if !violations.is_empty() {
        return Err(violations);
    }
    serde_json::from_value(resource).map_err(|error| violation("", error.to_string()))
}

fn violation(path: &str, message: String) -> Vec<Violation> {
    vec![(path.to_owned(), message)]
}

fn is_object_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label =
        |part: &str| part.starts_with(plain) && part.ends_with(plain) && part.chars().all(|c| plain(c) || c == '-');
    name.len() <= 253 && name.split('.').all(is_label)
}
