//! Keeps a password that was typed into a URL off the disk and the screen.

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};

/// Replaces a literal password in `url` with `${variable}`, and gives the password.
pub(crate) fn extract(url: &str, variable: &str) -> (String, Option<String>) {
    let Some(Parts { scheme, credentials, place, query }) = Parts::of(url) else { return (url.to_owned(), None) };
    let mut password = None;
    let mut take = |written: &str| {
        if is_reference(written) {
            return written.to_owned();
        }
        password = Some(decode(written));
        format!("${{{variable}}}")
    };
    let credentials = match credentials {
        Some((user, "")) => format!("{user}@"),
        Some((user, written)) => format!("{user}:{}@", take(written)),
        None => String::new(),
    };
    let parameter = |pair: &str| match pair.strip_prefix("password=") {
        Some(written) => format!("password={}", take(written)),
        // A manifest's URL may have no `@` past the one before its host.
        None => pair.replace('@', "%40"),
    };
    let query = query.map(|query| format!("?{}", query.split('&').map(parameter).collect::<Vec<_>>().join("&")));
    (format!("{scheme}://{credentials}{place}{}", query.unwrap_or_default()), password)
}

/// Whether an `@` after the host could as well end a password, which would make what follows it the host.
pub(super) fn is_ambiguous(url: &str) -> bool {
    let Some(Parts { credentials, place, query, .. }) = Parts::of(url) else { return false };
    let is_password = |pair: &str| pair.starts_with("password=") && place.contains('/');
    let in_query = query.is_some_and(|query| query.split('&').any(|pair| pair.contains('@') && !is_password(pair)));
    match credentials {
        Some((_, password)) => in_query && !is_reference(password),
        None => place.contains(':') && in_query || place.split_once('/').is_some_and(|(_, path)| path.contains('@')),
    }
}

/// Any text with all that may be a password in its URLs starred out, in malformed ones too.
pub(super) fn mask(text: &str) -> String {
    let patterns = [
        r"(?i)([?&;][\w-]*(?:pass|pwd)[\w-]*=)([^\s]*)()",
        r"(?i)((?:://|(?:postgres|postgresql|mysql|mariadb):/?)[^:/\s]*:)(.+)(@)",
    ];
    let star = |found: &Captures| match found.extract() {
        (all, [_, secret, _]) if secret.split(['&', '@']).next().is_some_and(is_reference) => all.to_owned(),
        (_, [before, _, after]) => format!("{before}***{after}"),
    };
    let masked = patterns.into_iter().try_fold(text.to_owned(), |text, pattern| {
        Regex::new(pattern).map(|pattern| pattern.replace_all(&text, star).into_owned())
    });
    masked.unwrap_or_default()
}

/// A server's URL as it was typed, where a password may hold any character.
struct Parts<'a> {
    scheme: &'a str,
    /// The user and the password. A user with none stays in `place`.
    credentials: Option<(&'a str, &'a str)>,
    /// The host, port and path.
    place: &'a str,
    query: Option<&'a str>,
}

impl<'a> Parts<'a> {
    fn of(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").filter(|(scheme, _)| !scheme.ends_with("sqlite"))?;
        let mut splits = rest.match_indices('?').filter_map(|(at, _)| Some((rest.get(..at)?, rest.get(at + 1..)?)));
        let split = splits.find(|(head, query)| ends_with_place(head) && starts_with_parameter(query));
        let (head, query) = split.map_or((rest, None), |(head, query)| (head, Some(query)));
        let found = head.split_once(':').and_then(|(user, rest)| {
            let after_reference = rest.split_once('@').filter(|(password, _)| is_reference(password));
            let is_port = rest.split_once('/').is_some_and(|(port, _)| !port.is_empty() && is_number(port));
            let (password, place) = after_reference.or_else(|| rest.rsplit_once('@').filter(|_| !is_port))?;
            Some((Some((user, password)), place))
        });
        let (credentials, place) = found.unwrap_or((None, head));
        Some(Self { scheme, credentials, place, query })
    }
}

fn ends_with_place(text: &str) -> bool {
    let host = text.rsplit('@').next().and_then(|place| place.split('/').next()?.rsplit(']').next());
    host.and_then(|host| host.split_once(':')).is_none_or(|(_, port)| is_number(port) || is_reference(port))
}

fn starts_with_parameter(text: &str) -> bool {
    text.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-&".contains(c)))
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_reference(text: &str) -> bool {
    let name =
        [("${", "}"), ("$(", ")")].into_iter().find_map(|(open, close)| text.strip_prefix(open)?.strip_suffix(close));
    name.is_some_and(|name| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
}

/// A shell or an MCP client pastes a variable's value into the URL as it is. A person writes it percent-encoded.
fn decode(written: &str) -> String {
    if std::env::vars_os().any(|(_, value)| value == written) {
        return written.to_owned();
    }
    percent_decode_str(written).decode_utf8().map_or_else(|_| written.to_owned(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_taken_out_wherever_it_stands() {
        for (url, template, password) in [
            ("postgres://me:p@ss/w?r#d:x@db:5432/shop", "postgres://me:${P}@db:5432/shop", Some("p@ss/w?r#d:x")),
            ("mysql://me:a%40b@db/shop", "mysql://me:${P}@db/shop", Some("a@b")),
            ("postgres://db:1/shop?password=a@b&user=me", "postgres://db:1/shop?password=${P}&user=me", Some("a@b")),
            ("postgres://me:${DB}@db/shop", "postgres://me:${DB}@db/shop", None),
            ("postgres://me@db:5432/shop", "postgres://me@db:5432/shop", None),
            ("postgres://me:@db/shop", "postgres://me@db/shop", None),
            ("postgres://me:a&password=b@db/shop", "postgres://me:${P}@db/shop", Some("a&password=b")),
            ("postgres://me:a?password=b@db/shop", "postgres://me:${P}@db/shop", Some("a?password=b")),
            ("postgres://me:${DB}@db:1/shop?user=me@x", "postgres://me:${DB}@db:1/shop?user=me%40x", None),
            ("postgres://db/shop?user=me@x", "postgres://db/shop?user=me%40x", None),
            ("postgres://me:a@[::1]:1/shop?user=me", "postgres://me:${P}@[::1]:1/shop?user=me", Some("a")),
            ("sqlite:///a:b@c.db", "sqlite:///a:b@c.db", None),
        ] {
            assert_eq!(extract(url, "P"), (template.to_owned(), password.map(str::to_owned)));
            assert!(!is_ambiguous(url), "{url}");
        }
    }

    #[test]
    fn an_at_sign_after_the_host_never_changes_the_host() {
        for (url, template) in [
            ("postgres://db:1/shop?user=me@x", "postgres://db:1/shop?user=me%40x"),
            ("postgres://db:1/shop@x", "postgres://db:1/shop@x"),
            ("postgres://me:a@db/shop?user=me@x", "postgres://me:${P}@db/shop?user=me%40x"),
        ] {
            assert!(is_ambiguous(url), "{url}");
            assert_eq!(extract(url, "P").0, template);
        }
    }
}
