//! Which columns a MySQL trigger may set. Other engines return the rows that a write leaves, so nobody need ask.

use std::sync::LazyLock;

use regex::Regex;

/// MySQL drops the escapes from a trigger's text, so nothing can tell where its strings end. They are searched too.
const MENTION: &str = r#"(?ix)
    (?<call> \bcall\b ) | (?<end> ;\s*(?:\n|\z) )
    | (?<test> \( \s* | \b(?:if|elseif|when|then|else|and|or|not|where|on|while|until|case)[\ \t]+ )?
      ["`]?\bnew["`]? \s*\.\s* (?: `(?<a>[^`]+)` | "(?<b>[^"]+)" | (?<c>[\w$]+) ) \s* (?<sets> :?= )?"#;

/// The columns of `NEW` that `body` assigns, or passes to a procedure. `None` if any may be.
pub(super) fn assigned_columns(body: &str) -> Option<Vec<&str>> {
    static MENTIONS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(MENTION).ok());
    let (mut assigned, mut in_call) = (Vec::new(), false);
    for found in MENTIONS.as_ref()?.captures_iter(body) {
        let has = |group| found.name(group).is_some();
        in_call = has("call") || in_call && !has("end");
        let column = ["a", "b", "c"].into_iter().find_map(|group| found.name(group));
        assigned.extend(column.filter(|_| in_call || has("sets") && !has("test")).map(|column| column.as_str()));
    }
    Some(assigned)
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_is_set_is_told_from_what_is_read() {
        for (body, columns) in [
            ("BEGIN SET NEW.s='it's'; SET NEW.t=2; SET NEW.s='it's'; END", &["s", "t", "s"][..]),
            ("set new . \"t\" := 2, -- and\n `NEW`.`a b` = NEW.c", &["t", "a b"]),
            ("BEGIN IF NEW.t = 1 AND (NEW.u = 2) THEN SET NEW.s = IF(NEW.v = 1, OLD.t, renew.t); END IF; END", &["s"]),
            ("BEGIN CALL fill(';', NEW.t);\n INSERT INTO log VALUES (NEW.u); END", &["t"]),
        ] {
            assert_eq!(super::assigned_columns(body).unwrap(), columns, "{body}");
        }
    }
}
