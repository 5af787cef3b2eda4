//! How one value is written in TSV and in JSON.

use std::collections::HashSet;

use serde::de::IgnoredAny;

use crate::engine::Kind;

/// Clients' JSON parsers give up somewhere past this depth.
const MAX_JSON_DEPTH: usize = 64;

/// When serde_json reads an object with this key back into a tree, it takes the key for a marker of its own.
pub(super) const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// Copies `text`, with `escape` writing each byte that is `special`. Only ASCII bytes may be.
fn push_escaped(out: &mut String, mut text: &str, special: impl Fn(u8) -> bool, escape: impl Fn(&mut String, u8)) {
    while let Some((at, byte)) = text.bytes().enumerate().find(|(_, byte)| special(*byte)) {
        out.push_str(text.get(..at).unwrap_or_default());
        escape(out, byte);
        text = text.get(at + 1..).unwrap_or_default();
    }
    out.push_str(text);
}

fn escape(out: &mut String, byte: u8) {
    match byte {
        b'\t' => out.push_str("\\t"),
        b'\n' => out.push_str("\\n"),
        b'\r' => out.push_str("\\r"),
        b'\\' => out.push_str("\\\\"),
        b'"' => out.push_str("\\\""),
        _ => out.push_str(&format!("\\u{byte:04x}")),
    }
}

fn is_special_in_json(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

/// With no early exit, the compiler checks many bytes at once.
fn is_plain(text: &str) -> bool {
    !text.bytes().fold(false, |found, byte| found | is_special_in_json(byte))
}

/// Writes a cell of TSV inside a JSON string, after the `opening` quote or an escaped separator.
/// Gives the bytes that this takes beyond the TSV's own.
pub(super) fn push_tsv(out: &mut String, opening: &str, cell: Option<&str>) -> usize {
    out.push_str(opening);
    let mut tsv = String::new();
    match cell {
        Some(text) if is_plain(text) => {
            out.push_str(text);
            return 1;
        }
        Some(text) => push_escaped(&mut tsv, text, |byte| matches!(byte, b'\t' | b'\n' | b'\r' | b'\\'), escape),
        None => {
            out.push_str(r"\\N");
            return 2;
        }
    }
    let start = out.len();
    push_escaped(out, &tsv, is_special_in_json, escape);
    1 + out.len() - start - tsv.len()
}

/// Writes `text` as a JSON string.
pub(super) fn push_string(out: &mut String, text: &str) {
    out.push('"');
    if is_plain(text) {
        out.push_str(text)
    } else {
        push_escaped(out, text, is_special_in_json, escape)
    }
    out.push('"');
}

/// A value is a string unless another JSON type holds it exactly, for a client that reads numbers as doubles.
pub(super) fn push_value(out: &mut String, kind: Kind, text: &str) {
    match kind {
        Kind::Integer | Kind::Decimal if survives_as_double(text) => out.push_str(text),
        Kind::Float if is_json_number(text) && text.parse().is_ok_and(f64::is_finite) => out.push_str(text),
        Kind::Boolean if text == "t" => out.push_str("true"),
        Kind::Boolean if text == "f" => out.push_str("false"),
        Kind::Json => {
            let start = out.len();
            if push_document(out, text).is_none() {
                out.truncate(start);
                push_string(out, text);
            }
        }
        _ => push_string(out, text),
    }
}

/// Not `007`, `NaN` or `Infinity`.
fn is_json_number(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_digit()) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn survives_as_double(text: &str) -> bool {
    if let Ok(whole) = text.parse::<i64>() {
        let digits = text.strip_prefix('-').unwrap_or(text);
        return whole.unsigned_abs() < 1 << 53 && (digits.len() == 1 || !digits.starts_with('0'));
    }
    let significant = |text: &str| {
        let digits: String =
            text.chars().take_while(|c| !matches!(c, 'e' | 'E')).filter(char::is_ascii_digit).collect();
        digits.trim_matches('0').to_owned()
    };
    // Up to 15 digits always do. Longer ones do if they are what the nearest double prints as.
    let short = text.len() <= 15 && !text.contains(['e', 'E']);
    let prints_back =
        |double: f64| double.abs() < 2f64.powi(53) && significant(&format!("{double:e}")) == significant(text);
    is_json_number(text) && (short || text.parse().is_ok_and(prints_back))
}

/// Writes a JSON document without its spaces. Fails on one that a client's parser would change or refuse, and on a
/// lone `null`, which would pass for SQL's NULL.
fn push_document(out: &mut String, document: &str) -> Option<()> {
    if document.trim() == "null" || document.contains("\\ud") || document.contains("\\uD") {
        return None;
    }
    serde_json::from_str::<IgnoredAny>(document).ok()?;
    // The keys seen in each open object or array.
    let mut open: Vec<HashSet<&str>> = Vec::new();
    let (mut rest, mut previous) = (document.trim_start(), "");
    while let Some(first) = rest.bytes().next() {
        let length = match first {
            b'"' => {
                let mut escaped = true;
                let closes = |byte: u8| {
                    !std::mem::replace(&mut escaped, false)
                        && (byte == b'"' || {
                            escaped = byte == b'\\';
                            false
                        })
                };
                rest.bytes().position(closes)? + 1
            }
            b'-' | b'0'..=b'9' => {
                rest.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)).unwrap_or(rest.len())
            }
            _ => 1,
        };
        let (token, tail) = rest.split_at_checked(length)?;
        match first {
            b'{' | b'[' => open.push(HashSet::new()),
            b'}' | b']' => drop(open.pop()),
            b':' if previous.len() > RESERVED_KEY.len()
                && serde_json::from_str::<String>(previous).ok()? == RESERVED_KEY =>
            {
                return None;
            }
            b':' if !open.last_mut()?.insert(previous) => return None,
            b'-' | b'0'..=b'9' if !survives_as_double(token) => return None,
            _ => {}
        }
        if open.len() > MAX_JSON_DEPTH {
            return None;
        }
        out.push_str(token);
        (rest, previous) = (tail.trim_start(), token);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(kind: Kind, text: &str) -> String {
        let mut out = String::new();
        push_value(&mut out, kind, text);
        out
    }

    #[test]
    fn a_number_is_a_string_exactly_when_a_double_would_change_it() {
        for text in ["0", "-7", "9007199254740991", "12.50", "0.1000000000000000000", "0.30000000000000004"] {
            assert_eq!(json(Kind::Decimal, text), text);
        }
        for text in ["9007199254740993", "100000000000000000000", "0.12345678901234567891", "007", "NaN", "1e999"] {
            assert_eq!(json(Kind::Decimal, text), format!("\"{text}\""));
        }
    }

    #[test]
    fn a_document_is_embedded_only_if_a_parser_keeps_it() {
        assert_eq!(
            json(Kind::Json, r#" {"a\" ": [1.5, true, null], "b\\": {"a": "é"}}"#),
            r#"{"a\" ":[1.5,true,null],"b\\":{"a":"é"}}"#
        );
        let reserved = format!(r#"[{{"\u0024{}": "7"}}]"#, RESERVED_KEY.trim_start_matches('$'));
        let deep = "[".repeat(200) + &"]".repeat(200);
        for text in
            [r#"{"n": 12345678901234567890}"#, r#"{"a": 1, "a": 2}"#, r#""\ud800""#, "null", "{", &deep, &reserved]
        {
            assert_eq!(serde_json::from_str::<String>(&json(Kind::Json, text)).unwrap(), text);
        }
    }
}
