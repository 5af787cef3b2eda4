//! Any text survives as a literal and as a name, on the way through our parser and our printer.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::agreement::Answer;
use super::shop::Shop;
use crate::harness::{Engine, on_every_engine};

#[rustfmt::skip]
const PIECES: [&str; 28] = [
    "'", "''", "\"", "`", "\\", "\\\\", "\\'", "%", "_", ";", "--", "/*", "*/", "#", "$$", "$1", "?", ":a", "[", "]", "\n", "\t", "a", "E",
    "é", "ß", "縺", "\u{2019}",
];

fn text(rng: &mut StdRng) -> String {
    (0..rng.random_range(0..7)).map(|_| *PIECES.choose(rng).unwrap()).collect()
}

fn literal(engine: Engine, text: &str) -> String {
    let text = if engine.is_mysql() { text.replace('\\', "\\\\") } else { text.to_owned() };
    format!("'{}'", text.replace('\'', "''"))
}

fn name(engine: Engine, text: &str) -> String {
    let quote = if engine.is_mysql() { "`" } else { "\"" };
    format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
}

async fn literals_and_names_come_back_as_they_were_sent(engine: Engine) {
    let mut rng = StdRng::seed_from_u64(7);
    let cases: Vec<_> = (0..40)
        .map(|at| (format!("t{}x{at}", text(&mut rng)), format!("c{}x", text(&mut rng)), text(&mut rng)))
        .collect();
    let create = |(table, column, value): &(String, String, String)| {
        let (table, column) = (name(engine, table), name(engine, column));
        format!(
            "CREATE TABLE {table} (tenant_id int, {column} varchar(40)); INSERT INTO {table} VALUES (1, {});",
            literal(engine, value)
        )
    };
    let rules = r#"[{name: "*", rows: "tenant_id = :tenant", verbatim: ["*"]}]"#;
    let shop = Shop::with(engine, &cases.iter().map(create).collect::<String>(), rules).await;
    for (table, column, value) in cases.iter().cycle().take(200) {
        let (alias, free) = (format!("a{}z", text(&mut rng)), text(&mut rng));
        let [table, column, quoted] = [table, column, &alias].map(|text| name(engine, text));
        let (stored, sent) = (literal(engine, value), literal(engine, &free));
        let sql = format!(
            "SELECT {quoted}.{quoted}, {sent} AS b FROM (SELECT {column} AS {quoted} FROM {table} WHERE {column} = {stored}) AS {quoted}"
        );
        let reply = shop.client.query(&sql).await;
        let expected =
            Answer { names: Some(vec![alias, "b".to_owned()]), rows: vec![vec![Some(value.clone()), Some(free)]] };
        assert_eq!(Answer::of(reply.only()), Some(expected), "{sql}\n{}", reply.text);
    }
}
on_every_engine!(literals_and_names_come_back_as_they_were_sent);
