//! Benchmarks of times that the docs promise. `docs/errors.md` has their command.

use std::time::{Duration, Instant};

use rand::seq::SliceRandom;
use serde_json::json;

use super::{ENDLESS, EVERYTHING, NUMBERS, running, serve, traced};
use crate::harness::{Database, Engine, eventually};

const ROUNDS: usize = 3000;

const SCHEMA: &str = "CREATE TABLE people (id int PRIMARY KEY, tenant int, ssn text); CREATE TABLE salaries (id int);
    INSERT INTO people SELECT i, 2, 'x' FROM generate_series(2, 20000, 2) i;
    CREATE TABLE notes (person int REFERENCES people); ANALYZE";

const TOOL: &str = "
errors: {refusalsPerMinute: 1000000, conflictsPerMinute: 1000000}
operations:
  - {name: payroll, sql: SELECT 1}
  - {name: note, writes: true, parameters: [{name: id, type: integer}], sql: 'INSERT INTO notes (person) VALUES (:id)'}
";

const ROLE: &str = r#"operations: [note],
    tables: [{name: people, rows: "tenant = :tenant", allow: [id]}, {name: notes, allow: [person]}]"#;

#[tokio::test]
#[ignore = "a benchmark"]
async fn hidden_against_absent() {
    let db = Database::with(Engine::Postgres, SCHEMA).await;
    let (_server, client) = serve(&db, TOOL, ROLE).await;
    let sql = |sql: String| ("execute", json!({"sql": sql}));
    // Two absent things give the noise.
    let cases = [
        ("column", ["ssn", "ssm", "ssl"].map(|name| sql(format!("SELECT {name} FROM people")))),
        ("table", ["salaries", "salariez", "salariex"].map(|name| sql(format!("SELECT id FROM {name}")))),
        ("operation", ["payroll", "payrolk", "payrolj"].map(|name| (name, json!({})))),
        ("parent row", [1000, 1001, 1003].map(|id| ("note", json!({"id": id})))),
    ];
    // A low percentile leaves out the machine's other work, as a patient prober would.
    println!("10th percentile in µs of {ROUNDS} calls each: hidden, absent, another absent");
    for (what, calls) in cases {
        let (mut times, mut order) = ([const { Vec::new() }; 3], [0, 1, 2]);
        for _ in 0..ROUNDS {
            order.shuffle(&mut rand::rng());
            for index in order {
                let (tool, arguments) = calls[index].clone();
                let start = Instant::now();
                let reply = client.call(tool, arguments).await;
                times[index].push(start.elapsed().as_micros());
                assert!(["not_permitted", "conflict"].contains(&reply.class()), "{}", reply.text);
            }
        }
        println!("{what}: {:?}", times.map(|mut times| *times.select_nth_unstable(ROUNDS / 10).1));
    }
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn time_to_stop_a_query() {
    const TIMEOUT: Duration = Duration::from_secs(1);
    println!("The longest of 5 times, in ms, until the database has stopped: after a disconnect, after a timeout");
    for engine in [Engine::Postgres, Engine::MariaDb, Engine::MySql, Engine::Sqlite] {
        let db = Database::with(engine, NUMBERS).await;
        let (_patient, patient) = serve(&db, "limits: {timeout: 10m}", EVERYTHING).await;
        let (_hasty, hasty) = serve(&db, "limits: {timeout: 1s}", EVERYTHING).await;
        let ((patient, first), (hasty, second)) = (traced(&patient), traced(&hasty));
        let is_running = async |trace_id: &str| match engine {
            // A running query keeps writers out.
            Engine::Sqlite => db.try_rows("PRAGMA busy_timeout = 0; UPDATE d SET i = i + 1").await.is_err(),
            _ => running(&db, trace_id).await > 0,
        };
        let (mut left, mut timed_out) = (Duration::ZERO, Duration::ZERO);
        for _ in 0..5 {
            tokio::select! {
                reply = patient.query(ENDLESS) => panic!("{}", reply.body),
                () = eventually("the query runs", async || is_running(&first).await) => {}
            }
            let start = Instant::now();
            eventually("the query stops", async || !is_running(&first).await).await;
            left = left.max(start.elapsed());

            let start = Instant::now();
            assert_eq!(hasty.query(ENDLESS).await.class(), "query_exceeded_policy");
            eventually("the query stops", async || !is_running(&second).await).await;
            timed_out = timed_out.max(start.elapsed().saturating_sub(TIMEOUT));
        }
        println!("{engine:?}: {}, {}", left.as_millis(), timed_out.as_millis());
    }
}
