//! From a tool's `source`, which holds no credential, to the targets that do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use rowveil_crds::settings::{CONFIG_MAPS_FOLDER, SECRETS_FOLDER};
use rowveil_crds::tool::{KeyRef, Source};

use super::{Problem, Reason, Settings};
use crate::engine::{Family, Target};

/// Where the values behind `$(NAME)` and `source.tls` come from.
#[derive(Clone)]
pub enum Secrets {
    /// These values, and then the process's environment.
    Environment(BTreeMap<String, String>),
    /// A pod's mounts, each folder holding `<name>/<key>`.
    Mounted { secrets: PathBuf, config_maps: PathBuf },
}

const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

impl Secrets {
    pub fn environment() -> Self {
        Self::Environment(BTreeMap::new())
    }

    pub fn mounted() -> Self {
        Self::Mounted { secrets: SECRETS_FOLDER.into(), config_maps: CONFIG_MAPS_FOLDER.into() }
    }

    /// The primary, then the replicas.
    pub(super) fn targets(&self, settings: &Settings) -> Result<Vec<Target>, Problem> {
        let source = &settings.source;
        if !source.time_zone.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_+:/-".contains(&byte)) {
            return Err(Problem::new(Reason::InvalidSource, "source.timeZone is not the name of a time zone"));
        }
        let replicas = source.replicas.iter().flat_map(|replicas| &replicas.urls);
        let target = |template: &str| {
            let url = expand(template, |name| self.variable(source, name))?;
            let family = Family::of(&url).map_err(|message| Problem::new(Reason::InvalidSource, message))?;
            if family == Family::Sqlite && matches!(self, Self::Mounted { .. }) {
                return Err(Problem::new(Reason::InvalidSource, "sqlite: URLs work only outside a cluster"));
            }
            if family == Family::Sqlite && settings.limits_cost {
                return Err(Problem::new(Reason::InvalidSource, "SQLite gives no estimates; leave out limits.cost"));
            }
            let mut target = Target {
                url,
                ca: None,
                client_cert: None,
                time_zone: source.time_zone.clone(),
                max_connections: source.max_connections as usize,
                timeout: settings.timeout,
                max_bytes: settings.max_bytes,
                writes: settings.writes,
                local: matches!(self, Self::Environment(_)),
            };
            self.add_certificates(source, &mut target)?;
            Ok(target)
        };
        [&source.url].into_iter().chain(replicas).map(|url| target(&url.0)).collect()
    }

    fn variable(&self, source: &Source, name: &str) -> Result<String, Problem> {
        match self {
            Self::Environment(values) => {
                values.get(name).cloned().or_else(|| std::env::var(name).ok()).ok_or_else(|| {
                    Problem::new(Reason::SecretMissing, format!("the environment variable {name} is not set"))
                })
            }
            Self::Mounted { secrets, .. } => {
                let variable = source.env.iter().find(|variable| variable.name == name).ok_or_else(|| {
                    Problem::new(Reason::InvalidSource, format!("a URL uses $({name}), which source.env does not list"))
                })?;
                let text = String::from_utf8(secret(secrets, &variable.secret_key_ref)?).map_err(|_| {
                    Problem::new(Reason::InvalidSource, format!("the value behind $({name}) is not UTF-8 text"))
                })?;
                // A Secret made from a file, or with `echo`, has what the editor added.
                Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
            }
        }
    }

    fn add_certificates(&self, source: &Source, target: &mut Target) -> Result<(), Problem> {
        let Some(tls) = &source.tls else { return Ok(()) };
        let Self::Mounted { secrets, config_maps } = self else {
            let named = ["sslmode=", "ssl-mode=", "sslrootcert=", "ssl-ca="].iter().any(|key| target.url.contains(key));
            let message =
                "source.tls needs a cluster; here, put sslrootcert, sslcert and sslkey, or sslmode, in the URL";
            return if named { Ok(()) } else { Err(Problem::new(Reason::InvalidSource, message)) };
        };
        if let Some(ca) = &tls.ca {
            target.ca = match (&ca.secret_key_ref, &ca.config_map_key_ref) {
                (Some(entry), _) => Some(secret(secrets, entry)?),
                (None, Some(entry)) => Some(read(config_maps, "ConfigMap", entry)?),
                (None, None) => None,
            };
        }
        if let Some(certificate) = &tls.client_cert {
            let entry =
                |key: &str| secret(secrets, &KeyRef { name: certificate.secret_name.clone(), key: key.to_owned() });
            target.client_cert = Some((entry("tls.crt")?, entry("tls.key")?));
        }
        Ok(())
    }
}

fn secret(folder: &Path, entry: &KeyRef) -> Result<Vec<u8>, Problem> {
    read(folder, "Secret", entry)
}

fn read(folder: &Path, kind: &str, KeyRef { name, key }: &KeyRef) -> Result<Vec<u8>, Problem> {
    std::fs::read(folder.join(name).join(key)).map_err(|_| {
        Problem::new(Reason::SecretMissing, format!("the {kind} {name:?} does not exist, or has no entry {key:?}"))
    })
}

/// Replaces each `$(NAME)` or `${NAME}` with its value, percent-encoded for its place in the URL.
fn expand(template: &str, value: impl Fn(&str) -> Result<String, Problem>) -> Result<String, Problem> {
    static VARIABLE: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"\$(?:\(([A-Za-z_][A-Za-z0-9_]*)\)|\{([A-Za-z_][A-Za-z0-9_]*)\})"));
    let variable = VARIABLE.as_ref().map_err(|error| Problem::new(Reason::InvalidSource, error.to_string()))?;
    let template = template.trim();
    let (mut url, mut copied) = (String::new(), 0);
    for found in variable.captures_iter(template) {
        let (place, (_, [name])) = (found.get_match().range(), found.extract());
        url.push_str(template.get(copied..place.start).unwrap_or_default());
        copied = place.end;
        let value = value(name)?;
        let in_authority = url.split_once("://").is_some_and(|(_, authority)| !authority.contains('/'));
        let before_host = template.get(copied..).and_then(|rest| rest.split(['/', '?']).next()?.find('@')).is_some();
        if !url.contains(':') {
            // The whole URL, or its start.
            url.push_str(value.trim());
        } else if url.contains('?')
            || in_authority && !url.starts_with("sqlite") && (before_host || value.starts_with('/'))
        {
            url.extend(utf8_percent_encode(&value, NON_ALPHANUMERIC));
        } else if in_authority && !url.starts_with("sqlite") {
            url.push_str(&value);
        } else {
            url.extend(utf8_percent_encode(&value, PATH));
        }
    }
    url.push_str(template.get(copied..).unwrap_or_default());
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_is_encoded_for_its_place() {
        let value = |name: &str| {
            Ok(match name {
                "URL" => "postgres://me:a%40b@db/shop\n",
                "HOST" => "[::1]:5433",
                "SOCKET" => "/run/db",
                _ => "p@ss/w?#%$(X) é",
            }
            .to_owned())
        };
        let odd = "p%40ss%2Fw%3F%23%25%24%28X%29%20%C3%A9";
        for (template, expanded) in [
            ("$(URL)?sslmode=require", "postgres://me:a%40b@db/shop?sslmode=require".to_owned()),
            ("postgres://$(U):${P}@$(HOST)/shop", format!("postgres://{odd}:{odd}@[::1]:5433/shop")),
            ("postgres://me@$(SOCKET)/shop?password=$(P)", format!("postgres://me@%2Frun%2Fdb/shop?password={odd}")),
            ("sqlite://$(SOCKET)/shop.db", "sqlite:///run/db/shop.db".to_owned()),
        ] {
            assert_eq!(expand(template, value).unwrap(), expanded);
        }
    }

    #[test]
    fn a_mounted_secret_is_read_without_the_editors_additions() {
        let root = tempfile::tempdir().unwrap();
        let source: Source = serde_json::from_value(serde_json::json!({
            "url": "postgres://me:$(P)@db/shop", "env": [{"name": "P", "secretKeyRef": {"name": "db", "key": "password"}}],
        }))
        .unwrap();
        let secrets = Secrets::Mounted { secrets: root.path().join("secrets"), config_maps: root.path().join("maps") };
        assert_eq!(secrets.variable(&source, "P").unwrap_err().reason, Reason::SecretMissing);
        assert_eq!(secrets.variable(&source, "HOME").unwrap_err().reason, Reason::InvalidSource);
        std::fs::create_dir_all(root.path().join("secrets/db")).unwrap();
        std::fs::write(root.path().join("secrets/db/password"), "\u{feff} a b \r\n").unwrap();
        assert_eq!(secrets.variable(&source, "P").unwrap(), " a b ");
    }
}
