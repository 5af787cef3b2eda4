use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::*;

/// Lines of text, with each value that must be replaced written as `«class:value»`.
const CASES: &str = include_str!("cases.txt");

fn cases() -> impl Iterator<Item = (String, String)> {
    let marked = regex::Regex::new("«([a-z_]+):([^»]*)»").unwrap();
    let lines = CASES.lines().filter(|line| !line.is_empty() && !line.starts_with("# "));
    // The bar keeps made-up credentials from looking real to secret scanners.
    lines.map(move |line| {
        (marked.replace_all(line, "$2").replace('¦', ""), marked.replace_all(line, "[redacted:$1]").into())
    })
}

fn scanned(text: &str) -> String {
    scan(text).map_or_else(|| text.to_owned(), |redacted| redacted.text)
}

#[test]
fn replaces_the_marked_values_and_nothing_else() {
    let wrong: Vec<_> = cases().map(|(text, expected)| (scanned(&text), expected)).filter(|(a, b)| a != b).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn finds_the_same_inside_json_however_it_is_escaped() {
    for (text, expected) in cases() {
        let escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
        for document in [json!({"note": [text]}).to_string(), format!(r#"{{"note": ["{escaped}"]}}"#)] {
            assert_eq!(serde_json::from_str::<Value>(&scanned(&document)).unwrap(), json!({"note": [expected]}));
        }
    }
}

#[test]
fn json_keeps_its_other_bytes_and_reports_its_classes() {
    let document = r#"{"ada@example.com": 1.10, "n": 4111111111111111, "order_id": 4111111111111111,
        "homePhone": ["4155552671"], "ssn":123456789, "db": {"password": "open sesame", "port": 5432}}"#;
    let expected = r#"{"[redacted:email]": 1.10, "n": "[redacted:card]", "order_id": 4111111111111111,
        "homePhone": ["[redacted:phone]"], "ssn":"[redacted:national_id]", "db": {"password": "[redacted:credential]", "port": 5432}}"#;
    let redacted = scan_json(document).unwrap();
    assert_eq!(redacted.text, expected);
    assert_eq!(redacted.classes.names().collect::<Vec<_>>(), ["credential", "email", "card", "national_id", "phone"]);
    assert_eq!(scan_json("4111111111111111").unwrap().text, r#""[redacted:card]""#);
}

#[test]
fn generated_ids_dates_and_amounts_are_left_alone() {
    let mut random = StdRng::seed_from_u64(3);
    for _ in 0..3000 {
        let hex = format!("{:032x}", random.random::<u128>());
        let part = |range: Range<usize>| hex.get(range).unwrap();
        let time = jiff::Timestamp::from_microsecond(random.random_range(0..2_000_000_000_000_000)).unwrap();
        for text in [
            [part(0..8), part(8..12), part(12..16), part(16..20), part(20..32)].join("-"),
            hex.clone(),
            time.to_string(),
            time.strftime("%F %T%.f+00").to_string(),
            time.strftime("%d.%m.%Y %H:%M").to_string(),
            time.as_millisecond().to_string(),
            random.random::<u32>().to_string(),
            random.random::<f64>().to_string(),
            format!("{:+.2}", random.random_range(-1e10..1e10)),
            std::net::Ipv4Addr::from(random.random::<u32>()).to_string(),
        ] {
            assert_eq!(scan(&text), None, "{text}");
        }
    }
}

#[test]
fn spliced_text_never_panics_and_json_stays_valid() {
    let mut random = StdRng::seed_from_u64(5);
    let texts: Vec<Vec<char>> = cases().map(|(text, _)| text.chars().collect()).collect();
    for _ in 0..3000 {
        let mut text = String::new();
        for _ in 0..4 {
            let source = texts.choose(&mut random).unwrap();
            text.extend(source.iter().skip(random.random_range(0..source.len())).take(random.random_range(1..40)));
            text.push_str(["", "é", "\"", "\\", "\n", "語"].choose(&mut random).unwrap());
        }
        scan(&text);
        scan_json(&text);
        let document = json!({&text: [text, {"inner": json!([text]).to_string()}]}).to_string();
        assert!(serde_json::from_str::<Value>(&scanned(&document)).is_ok(), "{document}");
    }
}
