//! The parts of a server's URL that PostgreSQL and MySQL share. No message here repeats a value from it.

use regex::Regex;
use url::Url;

use super::{Family, Target};

const MALFORMED: &str = "the URL is malformed. If its password holds / ? # or %, percent-encode the password, \
                         or write $(PASSWORD) in its place";

const TLS: &[&str] = &["sslmode", "sslrootcert", "sslcert", "sslkey"];
const POSTGRES: &[&str] = &["host", "hostaddr", "port", "dbname", "user", "password", "application_name", "options"];
const MYSQL: &[&str] = &["socket", "collation", "tls-sni-servername"];

/// Parameters that providers put in their URLs for other drivers, and that change nothing here.
const IGNORED: &[&str] = &[
    "channel_binding",
    "charset",
    "client_encoding",
    "connect_timeout",
    "connection_limit",
    "gssencmode",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "parseTime",
    "pgbouncer",
    "pool_timeout",
    "target_session_attrs",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TlsMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub(super) struct ServerUrl {
    /// Holds only the parameters that the driver knows.
    pub url: Url,
    /// `None` leaves the driver's default.
    pub tls_mode: Option<TlsMode>,
}

impl ServerUrl {
    pub fn parse(target: &Target, family: Family) -> Result<Self, String> {
        let mut url = read(&target.url)?;
        let (mut mode, mut kept) = (None, Vec::new());
        let (mut has_ca, mut has_certificate) = (target.ca.is_some(), target.client_cert.is_some());
        for (key, value) in url.query_pairs() {
            let Some(key) = parameter(&url, &key, Some(family))? else { continue };
            has_ca |= key == "ssl-ca";
            has_certificate |= key == "ssl-cert";
            if key == "sslmode" {
                mode = Some(TlsMode::parse(&value)?);
                continue;
            }
            if key == "ssl-ca" && value == "system" {
                continue;
            }
            if key.starts_with("ssl-") && !target.local {
                return Err("in a cluster the URL cannot name a file; put certificates under source.tls".to_owned());
            }
            if key.starts_with("ssl-") && !std::path::Path::new(&*value).is_file() {
                return Err(format!("the file that the URL names as {key} does not exist"));
            }
            kept.push((key.to_owned(), value.into_owned()));
        }
        url.query_pairs_mut().clear().extend_pairs(kept);
        // Whoever names an authority means it to be checked.
        let tls_mode = match mode {
            None | Some(TlsMode::Prefer) if has_ca => Some(TlsMode::VerifyFull),
            Some(TlsMode::Require) if has_ca => Some(TlsMode::VerifyCa),
            None if has_certificate => Some(TlsMode::Require),
            mode => mode,
        };
        Ok(Self { url, tls_mode })
    }
}

/// Checks a URL that is to be saved with its variables unread, since a part that makes no sense may be a password.
/// It has no `family` if it starts with a variable.
pub(crate) fn check_template(template: &str, family: Option<Family>) -> Result<(), String> {
    /// Fits the place of a port too.
    const VALUE: &str = "1";
    let variable = Regex::new(r"\$\{\w+\}|\$\(\w+\)").map_err(|error| error.to_string())?;
    let text = variable.replace_all(template, VALUE);
    let rest = text.split_once("://").map_or(&*text, |(_, rest)| rest);
    let url = if family.is_some() { read(&text)? } else { read(&format!("any://{rest}"))? };
    let holds_setting = url.path().contains('=') || url.host_str().is_some_and(|host| host.contains('='));
    let passwords = url.query_pairs().filter(|(key, _)| key == "password").map(|(_, value)| value);
    let holds_password = passwords.chain(url.password().map(Into::into)).any(|password| password != VALUE);
    if !url.has_authority() || holds_setting || holds_password {
        return Err(MALFORMED.to_owned());
    }
    url.query_pairs().try_for_each(|(key, _)| parameter(&url, &key, family).map(drop))
}

fn read(text: &str) -> Result<Url, String> {
    // A socket's URL may have a user and no host, which the parser does not accept.
    let url = Url::parse(text).or_else(|_| Url::parse(&text.replacen("@/", "@localhost/", 1))).ok();
    url.filter(|url| !url.path().contains('@') && url.fragment().is_none()).ok_or_else(|| MALFORMED.to_owned())
}

/// The driver's name for a parameter, or `None` for one that is ignored.
fn parameter<'a>(url: &Url, key: &'a str, family: Option<Family>) -> Result<Option<&'a str>, String> {
    let known = match family {
        Some(Family::Postgres) => [TLS, POSTGRES].concat(),
        Some(_) => [TLS, MYSQL].concat(),
        None => [TLS, POSTGRES, MYSQL].concat(),
    };
    Ok(Some(match key {
        "sslmode" | "ssl-mode" | "ssl_mode" => "sslmode",
        "sslrootcert" | "ssl-root-cert" | "sslca" | "ssl-ca" | "ssl_ca" => "ssl-ca",
        "sslcert" | "ssl-cert" | "ssl_cert" => "ssl-cert",
        "sslkey" | "ssl-key" | "ssl_key" => "ssl-key",
        key if known.contains(&key) => key,
        key if IGNORED.contains(&key) => return Ok(None),
        _ if url.query().is_some_and(|query| query.contains('@')) => return Err(MALFORMED.to_owned()),
        // A misspelt `sslmode` must not pass for none. The name may be the end of a password, so it is not repeated.
        _ => return Err(format!("the URL has an unknown parameter; the known ones are {}", known.join(", "))),
    }))
}

/// For the driver's reading of the URL, which may have come to a socket in several ways.
pub(super) fn check_socket(target: &Target, is_socket: bool) -> Result<(), String> {
    if is_socket && !target.local { Err("Unix sockets work only outside a cluster".to_owned()) } else { Ok(()) }
}

impl TlsMode {
    /// Takes either engine's spelling.
    fn parse(text: &str) -> Result<Self, String> {
        Ok(match text.to_ascii_lowercase().replace('_', "-").as_str() {
            "disable" | "disabled" => Self::Disable,
            "allow" | "prefer" | "preferred" => Self::Prefer,
            "require" | "required" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" | "verify-identity" => Self::VerifyFull,
            _ => return Err("sslmode must be disable, prefer, require, verify-ca or verify-full".to_owned()),
        })
    }
}
