//! No order in a reply follows the plain order of a tokenized column, whatever sorts and indexes the engine uses.

use std::collections::HashMap;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::shop::Shop;
use crate::harness::{Engine, on_every_engine};

const PEOPLE: usize = 400;
/// Five standard deviations for unrelated orders.
const MAX_CORRELATION: f64 = 0.25;

async fn plain_order_does_not_show(engine: Engine) {
    let mut ranks: Vec<_> = (0..PEOPLE).collect();
    ranks.shuffle(&mut StdRng::seed_from_u64(1));
    let rows: Vec<_> =
        ranks.iter().enumerate().map(|(id, rank)| format!("({id}, 1, 'p{rank:04}@example.com', 'x')")).collect();
    let table = |name: &str, keys: &str| {
        format!(
            "CREATE TABLE {name} (id integer NOT NULL, tenant_id int, email varchar(40) NOT NULL, pad varchar(200), {keys}); INSERT INTO {name} VALUES {};",
            rows.join(", ")
        )
    };
    let tables = [
        ("bare", "PRIMARY KEY (id)"),
        ("covered", "PRIMARY KEY (id), UNIQUE (email)"),
        ("scoped", "PRIMARY KEY (id), UNIQUE (tenant_id, email)"),
        ("keyed", "PRIMARY KEY (email)"),
    ];
    let mut script = tables.map(|(name, keys)| table(name, keys)).concat();
    script += "CREATE VIEW viewed AS SELECT id, email FROM covered;";
    if engine.is_postgres() {
        // Makes the planner reach for sorts and indexes, as it would on a large table.
        script += "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET enable_hashagg = off; ALTER DATABASE %1$I SET enable_hashjoin = off;
                   ALTER DATABASE %1$I SET enable_seqscan = off; ALTER DATABASE %1$I SET enable_bitmapscan = off', current_database()); END $$";
    }
    let rules = r#"[{name: scoped, rows: "tenant_id = :tenant", allow: [id], tokenize: [{column: email}]}, {name: viewed, allow: [id], tokenize: [{column: email}]},
        {name: "*", allow: [id], tokenize: [{column: email}]}]"#;
    let shop = Shop::with(engine, &script, rules).await;
    let tokens = shop.rows("SELECT email FROM bare ORDER BY id").await;
    let by_token = tokens.split(';').map(str::to_owned).zip(ranks.iter().copied());
    let rank_of: HashMap<_, _> =
        by_token.chain(ranks.iter().enumerate().map(|(id, rank)| (id.to_string(), *rank))).collect();
    let every_token = format!("'{}'", tokens.replace(';', "', '"));
    for table in ["bare", "covered", "scoped", "keyed", "viewed"] {
        for sql in [
            format!("SELECT email FROM {table}"),
            format!("SELECT id FROM {table}"),
            format!("SELECT id FROM {table} WHERE email IS NOT NULL"),
            format!("SELECT id FROM {table} WHERE email IN ({every_token})"),
            format!("SELECT DISTINCT email FROM {table} LIMIT {PEOPLE}"),
            format!("SELECT email FROM {table} GROUP BY email"),
            format!("SELECT min(id) FROM {table} GROUP BY email"),
            format!("SELECT email FROM {table} UNION SELECT email FROM bare"),
            format!("SELECT a.id FROM {table} a JOIN covered b ON a.email = b.email"),
            format!("SELECT id FROM {table} WHERE email IN (SELECT email FROM covered)"),
            format!(
                "SELECT id FROM (SELECT id, row_number() OVER () AS n FROM (SELECT id, count(*) OVER (PARTITION BY email) AS c FROM {table}) a WHERE c = 1) b ORDER BY n"
            ),
        ] {
            let seen: Vec<_> = shop.rows(&sql).await.split(';').map(|cell| rank_of[cell] as f64).collect();
            assert_eq!(seen.len(), PEOPLE, "{sql:.200}");
            let squares: f64 = seen.iter().enumerate().map(|(position, rank)| (position as f64 - rank).powi(2)).sum();
            let correlation = 1.0 - 6.0 * squares / (PEOPLE * (PEOPLE * PEOPLE - 1)) as f64;
            assert!(correlation.abs() < MAX_CORRELATION, "rank correlation {correlation:.2} in {sql:.200}");
        }
    }
}
on_every_engine!(plain_order_does_not_show);
