//! The parts of a server's URL that PostgreSQL and MySQL share. No message here repeats a value from it.

use url::Url;

use super::Target;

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
    /// `known` lists the engine's parameters beyond those for TLS.
    pub fn parse(target: &Target, known: &[&str]) -> Result<Self, String> {
        const MALFORMED: &str = "the URL is malformed. If its password holds / ? # or %, percent-encode the password, \
                                 or write $(PASSWORD) in its place";
        // A socket's URL may have a user and no host, which the parser does not accept.
        let mut url = Url::parse(&target.url)
            .or_else(|_| Url::parse(&target.url.replacen("@/", "@localhost/", 1)))
            .map_err(|_| MALFORMED)?;
        if url.path().contains('@') || url.fragment().is_some() {
            return Err(MALFORMED.to_owned());
        }
        let (mut mode, mut kept) = (None, Vec::new());
        let (mut has_ca, mut has_certificate) = (target.ca.is_some(), target.client_cert.is_some());
        for (key, value) in url.query_pairs() {
            let key = match &*key {
                "sslmode" | "ssl-mode" | "ssl_mode" => {
                    mode = Some(TlsMode::parse(&value)?);
                    continue;
                }
                "sslrootcert" | "ssl-root-cert" | "sslca" | "ssl-ca" | "ssl_ca" => {
                    has_ca = true;
                    if value == "system" {
                        continue;
                    }
                    "ssl-ca"
                }
                "sslcert" | "ssl-cert" | "ssl_cert" => {
                    has_certificate = true;
                    "ssl-cert"
                }
                "sslkey" | "ssl-key" | "ssl_key" => "ssl-key",
                key if known.contains(&key) => key,
                key if IGNORED.contains(&key) => continue,
                _ if url.query().is_some_and(|query| query.contains('@')) => return Err(MALFORMED.to_owned()),
                // A misspelt `sslmode` must not pass for none.
                key => return Err(format!("the URL has the unknown parameter {key:?}")),
            };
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
