//! Checks a saved reply against its record.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::audit::keyed_digest;
use crate::envelope::{ByQuery, Column, DataDigest, Envelope};
use crate::keys::Key;

/// What the record does not hold.
pub const UNCHECKED: &str =
    "next, warning, replayed, time_ms, an error's members other than its class, and members added to a result";

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(default, borrow)]
    results: ByQuery<'a, Answer<'a>>,
    error: Option<Receipt>,
    evidence: Value,
}

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    #[serde(default)]
    rows: u64,
    #[serde(default)]
    truncated: bool,
    rows_affected: Option<u64>,
    next_offset: Option<u64>,
    completion: Option<String>,
    columns: Option<Vec<String>>,
    #[serde(default)]
    filtered: Vec<String>,
    #[serde(default)]
    handling: BTreeMap<String, String>,
    #[serde(default)]
    redacted: Vec<String>,
    error: Option<Receipt>,
}

#[derive(Deserialize)]
struct Receipt {
    class: String,
}

/// `saved` is the tool's text, or the tool result or JSON-RPC response around it.
pub fn differences(saved: &str, record: &Envelope<'_>, key: &Key) -> anyhow::Result<Vec<String>> {
    const FORMS: &str = "the saved reply must be JSON: a tool's text, a tool result, or the JSON-RPC response";
    let saved = saved.trim_start_matches('\u{feff}');
    let outer: Value = serde_json::from_str(saved).context(FORMS)?;
    let result = outer.get("result").unwrap_or(&outer);
    let text = result.pointer("/content/0/text").and_then(Value::as_str).unwrap_or(saved);
    let reply: Reply<'_> = serde_json::from_str(text).context(FORMS)?;

    let mut differences = Vec::new();
    let mut expect = |same: bool, what: String| differences.extend((!same).then_some(what));
    if let Some(structured) = result.get("structuredContent") {
        expect(serde_json::from_str::<Value>(text)? == *structured, "its structuredContent differs".to_owned());
    }
    let in_meta = result.get("_meta").and_then(|meta| meta.get(crate::envelope::META_KEY));
    // Past its three usual members, `evidence` is the whole envelope.
    let in_text = Some(&reply.evidence).filter(|it| it.as_object().is_some_and(|members| members.len() > 3));
    for sent in in_meta.into_iter().chain(in_text) {
        let same = Envelope::deserialize(sent).is_ok_and(|mut sent| {
            sent.integrity.digest = keyed_digest(key, &sent.integrity.digest).into();
            sent.to_json() == record.to_json()
        });
        expect(same, "its envelope differs".to_owned());
    }
    let evidence = |name| reply.evidence.get(name).cloned().unwrap_or_default();
    expect(evidence("operation_id") == *record.operation_id, "it has another operation id".to_owned());
    expect(evidence("policy_version") == *record.policy.version, "it has another policy version".to_owned());
    expect(evidence("complete") == record.integrity.complete, "its `complete` differs".to_owned());
    let class = |receipt: &Option<Receipt>| receipt.as_ref().map(|receipt| Cow::Owned(receipt.class.clone()));
    expect(class(&reply.error) == record.integrity.error, "its error differs".to_owned());

    for (name, outcome) in record.result.iter().filter(|_| reply.error.is_none()) {
        let same = reply.results.get(name).is_some_and(|answer| {
            let said = (answer.rows, answer.truncated, answer.rows_affected);
            class(&answer.error) == outcome.error && said == (outcome.rows, outcome.truncated, outcome.rows_affected)
        });
        expect(same, format!("the row count, truncation or error of {name} differs"));

        let Some(answer) = reply.results.get(name).filter(|_| outcome.error.is_none()) else { continue };
        let handling = record.handling.get(name).cloned().unwrap_or_default();
        let filtered = record.scope.get(name).map(|scope| &*scope.filtered).unwrap_or_default();
        let is_json = answer.data.is_some_and(|data| data.get().starts_with('['));
        for (member, same) in [
            ("next_offset", answer.next_offset == outcome.next_offset),
            ("completion", answer.completion.as_deref() == outcome.completion.as_deref()),
            ("columns", answer.columns == is_json.then(|| json_keys(&handling.columns))),
            ("filtered", answer.filtered == filtered),
            ("handling", answer.handling == *handling.treated),
            ("redacted", answer.redacted == handling.redacted),
        ] {
            expect(same, format!("`{member}` of {name} differs"));
        }
    }
    for (name, _) in reply.results.iter() {
        expect(record.result.get(name).is_some(), format!("the call had no query {name}"));
    }

    // A tool that reads no rows has its data in the reply's own members.
    let members: ByQuery<'_, &RawValue> = serde_json::from_str(text).context(FORMS)?;
    let members = members.iter().filter(|(name, _)| !["results", "error", "evidence"].contains(name));
    let answers = reply.results.iter().filter_map(|(name, answer)| Some((name, answer.data?)));
    // A reply that an editor has indented or escaped anew holds the same data.
    let (mut exact, mut respelled) = (DataDigest::default(), DataDigest::default());
    for (name, data) in answers.chain(members.map(|(name, data)| (name, *data))) {
        exact.add(name, data.get().as_bytes());
        respelled.add(name, serde_json::from_str::<Value>(data.get())?.to_string().as_bytes());
    }
    let same = [exact, respelled].map(|digest| keyed_digest(key, &digest.finish()) == record.integrity.digest);
    expect(same.contains(&true), "its data differs".to_owned());
    Ok(differences)
}

/// A repeated name has the first suffix that no column has.
fn json_keys(columns: &[Column<'_>]) -> Vec<String> {
    let (mut taken, mut seen): (BTreeSet<_>, _) =
        (columns.iter().map(|it| it.name.to_string()).collect(), BTreeSet::new());
    let key = |Column { name, .. }: &Column<'_>| {
        let repeated = !seen.insert(name.to_string());
        let mut suffixed = (2..).map(|suffix: u32| format!("{name}_{suffix}")).take_while(|_| repeated);
        suffixed.find(|key| taken.insert(key.clone())).unwrap_or_else(|| name.to_string())
    };
    columns.iter().map(key).collect()
}
