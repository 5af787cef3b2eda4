//! Each engine's query language, form by form. A file holds its set-up, a line `-- queries`, and then one query a line.
//! `@name` before a query limits it to the servers whose name starts so.

use super::agreement::{Bare, Verdict, compare, serve_everything};
use crate::harness::{Database, Engine, on_every_engine};

async fn every_form_gets_the_engines_answer(engine: Engine) {
    let own = match engine {
        Engine::Postgres | Engine::PostgresNewest => include_str!("language/postgres.sql"),
        Engine::MariaDb | Engine::MySql => include_str!("language/mysql.sql"),
        Engine::Sqlite => include_str!("language/sqlite.sql"),
    };
    let files = [include_str!("language/standard.sql"), own].map(|file| file.split_once("-- queries\n").unwrap());
    let db = Database::with(engine, &files.map(|(set_up, _)| set_up).concat()).await;
    let mut bare = Bare::open(&db).await;
    let mut failures = Vec::new();
    for filtered in [false, true] {
        let (_server, client) = serve_everything(&db, filtered).await;
        for line in files
            .iter()
            .flat_map(|(_, queries)| queries.lines())
            .filter(|line| !line.is_empty() && !line.starts_with("--"))
        {
            let (servers, sql) = line.strip_prefix('@').and_then(|line| line.split_once(' ')).unwrap_or(("", line));
            if !servers.split(',').any(|server| format!("{engine:?}").starts_with(server)) {
                continue;
            }
            // A last ORDER BY in capitals promises one order.
            let in_order = sql
                .rsplit_once("ORDER BY")
                .is_some_and(|(_, keys)| keys.matches(')').count() == keys.matches('(').count());
            let verdict = compare(&mut bare, &client, sql, in_order).await;
            if verdict != Verdict::Same {
                failures.push(format!("{sql}\n    filtered: {filtered}: {verdict:?}"));
            }
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}
on_every_engine!(every_form_gets_the_engines_answer);
