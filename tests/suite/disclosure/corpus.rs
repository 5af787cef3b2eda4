//! Public query sets, which stay outside the repository. `ROWVEIL_TEST_CORPORA` names a folder with one folder for each
//! set, holding `queries.<engine>.jsonl` (`id`, `db`, `sql`) and `[<db>/]<engine>.sql[.gz]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::Regex;
use serde::Deserialize;

use super::agreement::{Answer, Bare, Verdict, compare, serve_everything};
use crate::harness::{Client, Database, Engine, on_every_engine};

const REQUIRED_SHARE: f64 = 0.995;

#[derive(Deserialize)]
struct Query {
    id: String,
    db: String,
    sql: String,
}

async fn public_queries_get_the_engines_answer(engine: Engine) {
    let Some(root) = std::env::var_os("ROWVEIL_TEST_CORPORA").map(PathBuf::from) else {
        return eprintln!("skipped: ROWVEIL_TEST_CORPORA is not set");
    };
    let dialect = match engine {
        Engine::Postgres | Engine::PostgresNewest => "postgres",
        Engine::MariaDb | Engine::MySql => "mysql",
        Engine::Sqlite => "sqlite",
    };
    let mut databases = BTreeMap::<_, Vec<Query>>::new();
    for set in std::fs::read_dir(&root).unwrap().map(|entry| entry.unwrap().path()) {
        for line in std::fs::read_to_string(set.join(format!("queries.{dialect}.jsonl"))).unwrap_or_default().lines() {
            let query: Query = serde_json::from_str(line).unwrap();
            databases.entry((set.clone(), query.db.clone())).or_default().push(query);
        }
    }
    let mut tally = BTreeMap::<_, usize>::new();
    for ((set, name), queries) in databases {
        let db = load(engine, &dump(&set, &name, dialect)).await;
        let mut bare = Bare::open(&db).await;
        let own_name = Regex::new(&format!(r"(?i)\b(FROM|JOIN)(\s+){name}\.")).unwrap();
        for filtered in [false, true] {
            let (_server, client) = serve_everything(&db, filtered).await;
            for Query { id, sql, .. } in &queries {
                let sql = if engine.is_mysql() {
                    own_name.replace_all(sql, format!("${{1}}${{2}}{}.", db.name))
                } else {
                    sql.into()
                };
                let verdict = judge(&mut bare, &client, &sql).await;
                let word = match &verdict {
                    Verdict::Same => "same",
                    Verdict::Refused(_) => "refused",
                    Verdict::Different(_) => "different",
                    Verdict::Invalid(_) => "invalid on this server",
                };
                if !matches!(verdict, Verdict::Same) {
                    eprintln!("{engine:?} {name} {id} (filtered: {filtered}): {:.300}", format!("{verdict:?}"));
                }
                *tally.entry((filtered, word)).or_default() += 1;
            }
        }
    }
    for filtered in [false, true] {
        let count = |word| tally.get(&(filtered, word)).copied().unwrap_or(0);
        let (same, refused, different) = (count("same"), count("refused"), count("different"));
        println!(
            "{engine:?}, filtered: {filtered}: {same} same, {refused} refused, {different} different, {} invalid on this server",
            count("invalid on this server")
        );
        assert!(different == 0 && same > 0 && same as f64 >= REQUIRED_SHARE * (same + refused) as f64, "{tally:?}");
    }
}
on_every_engine!(public_queries_get_the_engines_answer);

/// Allows for what the query leaves open: the moment that it runs, the order of an unordered list, and which rows win a tie under its last `LIMIT`.
async fn judge(bare: &mut Bare, client: &Client, sql: &str) -> Verdict {
    let verdict = compare(bare, client, sql, false).await;
    let Verdict::Different(_) = verdict else { return verdict };
    let Some(found) = Answer::of(client.query(sql).await.only()) else { return verdict };
    let first = bare.answer(sql).await.unwrap();
    if first.names.is_some() && first.names != found.names || first.rows.len() != found.rows.len() {
        return verdict;
    }
    if Regex::new(r"(?i)\b(now|current_timestamp)\b").unwrap().is_match(sql) {
        // The cells that move with the clock are those that differ between two bare runs.
        tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
        let (first, second, found) = (first.multiset(), bare.answer(sql).await.unwrap().multiset(), found.multiset());
        let cells = first.iter().flatten().zip(second.iter().flatten()).zip(found.iter().flatten());
        if cells.into_iter().all(|((first, second), found)| first != second || first == found) {
            return Verdict::Same;
        }
    }
    if Regex::new(r"(?i)\b(group_concat|string_agg|array_agg)\b").unwrap().is_match(sql) {
        let letters = |answer: &Answer| {
            let mut cells: Vec<Vec<char>> =
                answer.rows.iter().flatten().flatten().map(|cell| cell.chars().collect()).collect();
            cells.iter_mut().for_each(|cell| cell.sort_unstable());
            cells.sort();
            cells
        };
        if !Regex::new(r"(?i)(concat|agg)\s*\([^)]*ORDER BY").unwrap().is_match(sql)
            && letters(&first) == letters(&found)
        {
            eprintln!("a list in another order: {sql:.200}");
            return Verdict::Same;
        }
    }
    let unlimited = Regex::new(r"(?i)\bLIMIT\s+\d+\s*;?\s*$").unwrap().replace(sql, "");
    if unlimited != sql && compare(bare, client, &unlimited, false).await == Verdict::Same {
        let all = bare.answer(&unlimited).await.unwrap().multiset();
        if found.multiset().iter().all(|row| all.contains(row)) {
            eprintln!("a tie under LIMIT: {sql:.200}");
            return Verdict::Same;
        }
    }
    verdict
}

fn dump(set: &Path, db: &str, dialect: &str) -> String {
    let paths = [set.join(db), set.to_owned()]
        .map(|folder| ["sql", "sql.gz"].map(|end| folder.join(format!("{dialect}.{end}"))));
    let path = paths.into_iter().flatten().find(|path| path.exists()).unwrap();
    let output = Command::new("gzip").arg("-dcf").arg(path).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

async fn load(engine: Engine, dump: &str) -> Database {
    let db = Database::new(engine).await;
    if engine.is_postgres() {
        let mut psql = Command::new("psql")
            .args(["-qX", "-v", "ON_ERROR_STOP=1", &db.url])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        std::io::Write::write_all(&mut psql.stdin.take().unwrap(), format!("{dump}\nANALYZE;").as_bytes()).unwrap();
        assert!(psql.wait().unwrap().success());
    } else {
        db.run(&format!("{}{dump}", if engine == Engine::Sqlite { "PRAGMA synchronous = OFF;" } else { "" })).await;
    }
    db
}
