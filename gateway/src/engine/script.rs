//! Several statements sent as one message, and what each of them is for.

use std::sync::atomic::{AtomicU64, Ordering};

/// The comment that starts a message. It lets an operator find a query in the database, and lets us stop it.
#[derive(Clone, Debug)]
pub struct Tag(String);

impl Tag {
    pub fn new(operation_id: &str, trace_id: &str) -> Self {
        static RUNS: AtomicU64 = AtomicU64::new(1);
        let run = RUNS.fetch_add(1, Ordering::Relaxed);
        let plain = |id: &&str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let [operation_id, trace_id] = [operation_id, trace_id].map(|id| Some(id).filter(plain).unwrap_or_default());
        Self(format!("/* rowveil operation_id={operation_id} trace_id={trace_id} run={run} */"))
    }

    /// For work that belongs to no call.
    pub fn internal() -> Self {
        Self::new("none", &format!("{:032x}", rand::random::<u128>()))
    }

    /// Holds no quote or backslash, so it can stand inside a literal.
    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Control,
    /// Prepares the query of this index.
    Prepare(usize),
    Query(usize),
}

pub(super) struct Script<'a> {
    tag: &'a Tag,
    pub text: String,
    pub steps: Vec<Step>,
}

impl<'a> Script<'a> {
    pub fn new(tag: &'a Tag) -> Self {
        Self { tag, text: String::with_capacity(512), steps: Vec::with_capacity(8) }
    }

    /// Adds the statement that `parts` spell together.
    pub fn push(&mut self, step: Step, parts: &[&str]) {
        if !self.text.is_empty() {
            self.text.push_str(";\n");
        }
        // PostgreSQL shows a whole message as its activity, and MySQL only the statement that is running.
        if self.text.is_empty() || matches!(step, Step::Query(_)) {
            self.text.push_str(self.tag.as_str());
            self.text.push(' ');
        }
        self.text.extend(parts.iter().copied());
        self.steps.push(step);
    }

    pub fn control(&mut self, statement: &str) {
        self.push(Step::Control, &[statement]);
    }
}

/// Whether `sql` is one query. Servers run every statement of a message, so a `COMMIT` that got past the resolver
/// would end the read-only transaction. This check shares no code with the resolver.
///
/// `escapes` says whether a backslash escapes the next character, given a quote and the byte before it.
pub(super) fn is_one_query(sql: &str, escapes: impl Fn(u8, u8) -> bool) -> bool {
    let keyword = sql.trim_start_matches(|c: char| c == '(' || c.is_ascii_whitespace());
    let starts = |word: &&str| keyword.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    if !["SELECT", "WITH", "VALUES"].iter().any(starts) {
        return false;
    }
    if !sql.contains(';') {
        return true;
    }
    let mut bytes = sql.bytes();
    let mut previous = b' ';
    while let Some(byte) = bytes.next() {
        match (previous, byte) {
            // A comment or a dollar quote could hide where a literal starts.
            (_, b';') | (b'-', b'-') | (b'/', b'*') => return false,
            (b'$', next) if !next.is_ascii_digit() => return false,
            (_, b'\'' | b'"' | b'`') => {
                let escapes = escapes(byte, previous);
                loop {
                    match bytes.next() {
                        None => return false,
                        Some(b'\\') if escapes => drop(bytes.next()),
                        Some(next) if next == byte && bytes.clone().next() == Some(byte) => drop(bytes.next()),
                        Some(next) if next == byte => break,
                        Some(_) => {}
                    }
                }
            }
            _ => {}
        }
        previous = byte;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::is_one_query;

    #[test]
    fn a_second_statement_is_found_however_it_is_hidden() {
        let postgres = |sql| is_one_query(sql, |quote, before| quote == b'\'' && before == b'E');
        for sql in ["SELECT 1", "(select ';')", r"SELECT E'a''\';', $1", r#"WITH "a;" AS (SELECT '\') SELECT 1"#] {
            assert!(postgres(sql), "{sql}");
        }
        for sql in [
            "COMMIT",
            "SET default_transaction_read_only = off",
            "SELECT 1; COMMIT; DROP TABLE t",
            r"SELECT '\'; COMMIT; SELECT '\'",
            r"SELECT E'\''; COMMIT; SELECT ''",
            "SELECT 1 /* ' */; COMMIT; /* ' */",
            "SELECT $$'$$; COMMIT; SELECT $$'$$",
        ] {
            assert!(!postgres(sql), "{sql}");
        }
    }
}
