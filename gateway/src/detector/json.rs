//! Scans the keys, strings and numbers of a JSON text one by one, and leaves every other byte as it is.

use std::borrow::Cow;

use super::{Edit, Redacted, labels, scan_nested};

/// JSON inside a JSON string is followed this deep, and scanned as plain text below that.
pub const DEEPEST: u8 = 4;

pub fn scan(json: &str, depth: u8) -> Option<Redacted> {
    let mut edit = Edit::new(json);
    // The key that the next value stands under. It also holds for the items of a list.
    let mut key = Cow::Borrowed("");
    let mut at = 0;
    while let Some(rest) = json.get(at..).filter(|rest| !rest.is_empty()) {
        let length = match rest.bytes().next() {
            Some(b'"') => string_length(rest),
            Some(b'-' | b'0'..=b'9') => rest.bytes().take_while(|byte| b"+-.eE0123456789".contains(byte)).count(),
            other => {
                if matches!(other, Some(b'{' | b'}')) {
                    key = Cow::Borrowed("");
                }
                at += rest.chars().next().map_or(1, char::len_utf8);
                continue;
            }
        };
        let (literal, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
        let is_number = !literal.starts_with('"');
        let is_key = after.trim_ascii_start().starts_with(':');
        let value = if is_number { Cow::Borrowed(literal) } else { unquote(literal) };

        let redacted = match labels::class_under_key(&key, &value).filter(|_| !is_key) {
            Some(class) => Some(Redacted { text: class.placeholder().concat(), classes: class.into() }),
            // One long numeric id in ten passes the Luhn check.
            None if is_number && (key == "id" || key.ends_with("_id") || key.ends_with("Id")) => None,
            None => scan_nested(&value, depth + 1),
        };
        if let Some(Redacted { text, classes }) = redacted {
            let quoted = serde_json::Value::String(text).to_string();
            edit.replace(at..at + literal.len(), [quoted.as_str()], classes);
        }
        if is_key {
            key = value;
        }
        at += literal.len();
    }
    edit.finish()
}

/// The length of the string literal that `json` starts with, quotes included.
fn string_length(json: &str) -> usize {
    let mut escaped = false;
    let end = json.bytes().skip(1).position(|byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    });
    end.map_or(json.len(), |end| end + 2)
}

fn unquote(literal: &str) -> Cow<'_, str> {
    let raw = literal.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(literal);
    // A lone surrogate does not decode. The raw text is still worth a scan.
    let decoded = raw.contains('\\').then(|| serde_json::from_str(literal).ok()).flatten();
    decoded.map_or(Cow::Borrowed(raw), Cow::Owned)
}
