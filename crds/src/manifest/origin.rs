//! A file's documents, and where in it each field was written.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use saphyr::{LoadableYamlNode, MarkedYaml, YamlData};
use serde::Deserialize;
use serde_json::Value;

use super::Diagnostic;
use crate::admission::{Violation, boolean_word};

/// Where a resource was written.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub(super) file: Arc<File>,
    /// From the file's list of documents down to the resource, such as `[0].items[2]`.
    pub(super) path: String,
}

#[derive(Debug)]
pub(super) struct File {
    name: String,
    text: String,
    /// By path. Built when first needed, since most files have no fault.
    places: OnceLock<BTreeMap<String, Place>>,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    line: usize,
    /// Whether it is a scalar with no quotes.
    is_bare: bool,
}

impl File {
    pub(super) fn new(name: &str, text: String) -> Self {
        Self { name: name.to_owned(), text, places: OnceLock::new() }
    }

    /// Ends with the first that cannot be read.
    pub(super) fn documents(&self) -> Vec<Result<Value, Diagnostic>> {
        // Read as YAML values, since those refuse a repeated key where JSON's would keep the last.
        let json: Result<Vec<serde_yaml::Value>, _> =
            serde_json::Deserializer::from_str(&self.text).into_iter().collect();
        let read: Box<dyn Iterator<Item = _>> = match json {
            Ok(values) => Box::new(values.into_iter().map(Ok)),
            Err(_) => Box::new(serde_yaml::Deserializer::from_str(&self.text).map(serde_yaml::Value::deserialize)),
        };
        let mut documents = Vec::new();
        for value in read {
            let value = value.and_then(|mut value| {
                value.apply_merge()?;
                serde_json::to_value(value).map_err(serde::de::Error::custom)
            });
            documents.push(value.map_err(|error| Diagnostic {
                file: self.name.clone(),
                line: error.location().map_or(1, |location| location.line()),
                path: String::new(),
                message: format!("not valid YAML: {error}"),
            }));
            if documents.last().is_some_and(Result::is_err) {
                break;
            }
        }
        documents
    }

    fn places(&self) -> &BTreeMap<String, Place> {
        self.places.get_or_init(|| {
            let mut places = BTreeMap::new();
            for (index, document) in MarkedYaml::load_from_str(&self.text).iter().flatten().enumerate() {
                index_places(document, format!("[{index}]"), document.span.start.line(), &mut places);
            }
            places
        })
    }
}

impl Origin {
    pub(super) fn diagnose(&self, (path, message): Violation) -> Diagnostic {
        let full = format!("{}.{path}", self.path);
        let mut ancestors = std::iter::successors(Some(full.as_str()), |path| Some(path.rsplit_once(['.', '['])?.0));
        let line = ancestors.find_map(|path| self.file.places().get(path)).map_or(1, |place| place.line);
        Diagnostic { file: self.file.name.clone(), line, path, message }
    }

    /// Texts such as `no`, which `kubectl` would send as booleans.
    pub(super) fn bare_booleans(&self, value: &Value, path: &str) -> Vec<Violation> {
        let is_bare = || self.file.places().get(&format!("{}.{path}", self.path)).is_some_and(|place| place.is_bare);
        match value {
            Value::String(word) if boolean_word(word).is_some() && is_bare() => {
                vec![(path.to_owned(), format!("kubectl reads {word} as true or false; put it in quotes: {value}"))]
            }
            Value::Array(items) => items
                .iter()
                .enumerate()
                .flat_map(|(at, item)| self.bare_booleans(item, &format!("{path}[{at}]")))
                .collect(),
            Value::Object(fields) => {
                fields.iter().flat_map(|(name, field)| self.bare_booleans(field, &format!("{path}.{name}"))).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn index_places(node: &MarkedYaml<'_>, path: String, line: usize, places: &mut BTreeMap<String, Place>) {
    match &node.data {
        YamlData::Sequence(items) => {
            for (index, item) in items.iter().enumerate() {
                index_places(item, format!("{path}[{index}]"), item.span.start.line(), places);
            }
        }
        YamlData::Mapping(fields) => {
            for (key, value) in fields {
                let name = key.data.as_str().unwrap_or_default();
                index_places(value, format!("{path}.{name}"), key.span.start.line(), places);
            }
        }
        _ => {}
    }
    let is_bare = node.data.as_str().is_some_and(|text| text.len() == node.span.len());
    places.insert(path, Place { line, is_bare });
}
