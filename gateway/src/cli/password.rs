//! Keeps a password that was typed into a URL off the disk and the screen.

use percent_encoding::percent_decode_str;

/// Replaces a literal password in `url` with `${variable}`, and gives the password.
pub(crate) fn extract(url: &str, variable: &str) -> (String, Option<String>) {
    let mut password = None;
    let url = replace(url, |written| {
        if is_reference(written) {
            return written.to_owned();
        }
        password = Some(decode(written));
        format!("${{{variable}}}")
    });
    (url, password)
}

/// Any text with the passwords of its URLs starred out.
pub(super) fn mask(text: &str) -> String {
    let line = |line| replace(line, |written| if is_reference(written) { written } else { "***" }.to_owned());
    text.split_inclusive('\n').map(line).collect()
}

fn replace(url: &str, mut with: impl FnMut(&str) -> String) -> String {
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| !scheme.ends_with("sqlite")) else {
        return url.to_owned();
    };
    let parameter = ["?password=", "&password="].into_iter().find_map(|key| Some((key, rest.split_once(key)?)));
    let (rest, tail) = match parameter {
        Some((key, (before, after))) => {
            let (password, more) = after.split_at(after.find('&').unwrap_or(after.len()));
            (before, format!("{key}{}{more}", with(password)))
        }
        None => (rest, String::new()),
    };
    // A password may hold any character, so it runs to the last `@`.
    match rest.rsplit_once('@').and_then(|(credentials, host)| Some((credentials.split_once(':')?, host))) {
        Some(((user, ""), host)) => format!("{scheme}://{user}@{host}{tail}"),
        Some(((user, password), host)) => format!("{scheme}://{user}:{}@{host}{tail}", with(password)),
        None => format!("{scheme}://{rest}{tail}"),
    }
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
            ("sqlite:///a:b@c.db", "sqlite:///a:b@c.db", None),
        ] {
            assert_eq!(extract(url, "P"), (template.to_owned(), password.map(str::to_owned)));
        }
    }
}
