//! The ids that tie a reply, its audit record and its traces together.

pub fn operation_id() -> String {
    dated("op")
}

/// A new id that starts with the time, so that ids sort by age.
pub(crate) fn dated(kind: &str) -> String {
    let seconds = jiff::Timestamp::now().as_second() as u32;
    let id = (u128::from(seconds) << 96) | (rand::random::<u128>() >> 32);
    prefixed(kind, id.to_be_bytes().split_at(12).0)
}

/// The id of the policy decision made for an operation.
pub fn decision_id(operation_id: &str) -> String {
    ["dec_", operation_id.trim_start_matches("op_")].concat()
}

/// The trace id of a valid W3C `traceparent`, or else a new one. Always 32 hex digits, so it is safe in SQL comments.
pub fn trace_id(traceparent: Option<&str>) -> String {
    traceparent.and_then(continued).map_or_else(|| prefixed("", &rand::random::<[u8; 16]>()), str::to_owned)
}

fn continued(traceparent: &str) -> Option<&str> {
    let mut fields = traceparent.trim().split('-');
    let mut field = |length| {
        let hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        fields.next().filter(|field| field.len() == length && field.bytes().all(hex))
    };
    let (version, trace, parent, _flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
    let zero = |id: &str| id.bytes().all(|byte| byte == b'0');
    // Later versions may add fields.
    let valid = version != "ff" && !zero(trace) && !zero(parent) && (version != "00" || fields.next().is_none());
    valid.then_some(trace)
}

/// `<kind>_<hex>`, or the digits alone for an empty `kind`, of at most 32 bytes.
pub(crate) fn prefixed(kind: &str, bytes: &[u8]) -> String {
    let mut digits = [0; 64];
    let digits = digits.get_mut(..bytes.len() * 2).unwrap_or_default();
    let digits = hex::encode_to_slice(bytes, digits).map_or("", |()| str::from_utf8(digits).unwrap_or_default());
    [kind, if kind.is_empty() { "" } else { "_" }, digits].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_traceparent_is_continued() {
        let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
        assert_eq!(trace_id(Some(&format!("00-{trace}-00f067aa0ba902b7-01"))), trace);
        assert_eq!(trace_id(Some(&format!("01-{trace}-00f067aa0ba902b7-01-more"))), trace);
        for invalid in [
            format!("00-{trace}-0000000000000000-01"),
            format!("ff-{trace}-00f067aa0ba902b7-01"),
            format!("00-{trace}"),
            "00-*/ DROP TABLE customers; --aaaaa-00f067aa0ba902b7-01".to_owned(),
        ] {
            let id = trace_id(Some(&invalid));
            assert!(id != trace && hex::decode(&id).is_ok_and(|bytes| bytes.len() == 16), "{invalid}");
        }
    }
}
