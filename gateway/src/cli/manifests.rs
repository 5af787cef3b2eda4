//! Finds and reads the manifests that `-f` names.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use anyhow::Context;
use rowveil_crds::manifest::Manifests;

/// A file stands for itself. A folder stands for the YAML and JSON files directly in it, as it does for `kubectl`.
pub fn files(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", path.display()))?;
    files.retain(|file| {
        // Editors keep their drafts and locks under names that begin with a dot.
        let hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        !hidden && ["yaml", "yml", "json"].iter().any(|known| extension == *known) && !file.is_dir()
    });
    files.sort();
    Ok(files)
}

pub fn read(paths: &[PathBuf]) -> anyhow::Result<Manifests> {
    let mut texts: Vec<(String, String)> = Vec::new();
    for path in paths {
        for file in files(path)? {
            let name = file.display().to_string();
            if texts.iter().all(|(earlier, _)| *earlier != name) {
                let text = text(&file).with_context(|| format!("cannot read {name}"))?;
                texts.push((name, text));
            }
        }
    }
    Ok(Manifests::read(texts))
}

/// `-` is standard input. Like any pipe, such as `<(kustomize build)`, it can be read only once, so its text is kept.
fn text(file: &Path) -> io::Result<String> {
    static PIPED: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());
    let mut piped = PIPED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(text) = piped.get(file) {
        return Ok(text.clone());
    }
    let text = if is_stdin(file) { io::read_to_string(io::stdin()) } else { fs::read_to_string(file) }?;
    if !is_stdin(file) && file.metadata()?.is_file() {
        return Ok(text);
    }
    piped.insert(file.to_owned(), text.clone());
    Ok(text)
}

pub(super) fn is_stdin(file: &Path) -> bool {
    file == Path::new("-")
}
