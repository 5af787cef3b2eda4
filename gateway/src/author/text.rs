//! Names and numbers as the author's tools write them, and the names that SQL or a URL mentions.

use std::collections::BTreeSet;

use rowveil_crds::policy::{Generalization, Subject, TableRule, Through};
use rowveil_sql::{Attributes, Relation, Schema, Treatment};

/// `1 table`, `2 tables`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 6;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// On one line, and unable to command a terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// A YAML scalar that every reader takes for this text, `kubectl` with its `no` and `on` included.
pub fn scalar(text: &str) -> String {
    let is_keyword = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&&*text.to_lowercase());
    let bare = text.strip_suffix(" = :tenant").unwrap_or(text);
    if !is_keyword
        && bare.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && bare.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
    {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        c if is_unprintable(c) => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// As a `generalize` entry spells it, such as `to: year`.
pub fn generalize_fields(generalization: Generalization) -> String {
    match generalization.to_string().split_once(' ') {
        Some((field, number)) => format!("{field}: {number}"),
        None => format!("to: {generalization}"),
    }
}

/// The shortest name by which a rule means exactly `relation`.
pub fn rule_name(schema: &Schema, relation: &Relation) -> String {
    let part = |name: &str| match name.contains(['.', '*', '"', '`']) || name.trim() != name {
        true => format!("\"{}\"", name.replace('"', "\"\"")),
        false => name.to_owned(),
    };
    match schema.relation(None, &relation.name) {
        Some(found) if std::ptr::eq(&**found, relation) => part(&relation.name),
        _ => format!("{}.{}", part(&relation.schema), part(&relation.name)),
    }
}

/// The names behind `$(NAME)` and `${NAME}`.
pub fn variables(url: &str) -> BTreeSet<&str> {
    let names =
        url.split('$').skip(1).filter_map(|rest| Some(rest.strip_prefix(['(', '{'])?.split_once([')', '}'])?.0));
    names.filter(|name| !name.is_empty() && name.chars().all(is_name_character)).collect()
}

/// The `:name`s of a row filter.
pub fn attributes(condition: &str) -> BTreeSet<String> {
    let code = condition.split('\'').step_by(2).collect::<Vec<_>>().join(" ").replace("::", " ");
    let names = code.split(':').skip(1).filter_map(|rest| rest.split(|c| !is_name_character(c)).next());
    names.filter(|name| name.starts_with(|c: char| !c.is_ascii_digit())).map(str::to_owned).collect()
}

/// Every word and quoted name in SQL of any dialect or procedural language, in lower case. It finds too much rather
/// than too little: a name in a string may be run as SQL.
pub fn mentions(sql: &str) -> BTreeSet<String> {
    let sql = sql.to_lowercase();
    let quoted = ['"', '`'].into_iter().flat_map(|quote| sql.split(quote).skip(1).step_by(2));
    let words = sql.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.chain(quoted).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// A treatment in the policy's own terms. `None` is hidden.
pub fn treatment(treatment: Option<&Treatment>) -> String {
    match treatment {
        None => "hidden".to_owned(),
        Some(Treatment::Allow) => "plain".to_owned(),
        Some(Treatment::Generalize(how)) => format!("generalized to {how}"),
        Some(Treatment::Tokenize { class, lookup: false }) => format!("tokenized as {class}"),
        Some(Treatment::Tokenize { class, lookup: true }) => format!("tokenized as {class}, with lookup"),
        Some(other @ (Treatment::Verbatim | Treatment::Redact)) => other.to_string(),
    }
}

/// Who a subject is. `namespace` is the policy's.
pub fn subject(subject: &Subject, namespace: &str) -> String {
    if let Some(account) = &subject.service_account {
        format!("ServiceAccount {}/{}", account.namespace.as_deref().unwrap_or(namespace), account.name)
    } else if let Some(oidc) = &subject.oidc {
        let claims: String = oidc.claims.iter().map(|(claim, value)| format!(", {claim}={value}")).collect();
        format!("OIDC {} (audience {}{claims})", oidc.issuer, oidc.audience)
    } else {
        subject.api_key.iter().map(|key| format!("API key {} ({:.8})", key.name, key.sha256)).collect()
    }
}

/// Such as `tenant=42, region=eu`.
pub fn assignments(attributes: &Attributes) -> String {
    attributes.iter().map(|(name, values)| format!("{name}={}", values.join(","))).collect::<Vec<_>>().join(", ")
}

/// A rule's `rows` and `through`, in words.
pub fn filter(rule: &TableRule) -> Option<String> {
    let parts: Vec<_> =
        rule.rows.iter().map(|rows| rows.trim().to_owned()).chain(rule.through.iter().map(through)).collect();
    (!parts.is_empty()).then(|| parts.join(", and "))
}

pub fn through(Through { column, table }: &Through) -> String {
    format!("{column} refers to a visible row of {table}")
}
