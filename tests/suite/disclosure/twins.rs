//! Two databases that differ only in what a role may not see must give that role the same replies, and those must be
//! the bare engine's answers over a copy that holds only what the role sees.
//!
//! `ROWVEIL_TEST_TWIN_QUERIES` sets the number of queries for each engine, and `ROWVEIL_TEST_SEED` the first seed.

mod data;
mod policy;
mod queries;

use std::sync::LazyLock;

use rand::SeedableRng;
use rand::rngs::StdRng;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use self::data::{Twin, World};
use self::policy::Policy;
use self::queries::{Generator, Query};
use super::UNMETERED;
use super::agreement::{Answer, Bare};
use crate::harness::{self, Client, Database, Engine, KEY, Program, Server, on_every_engine};

/// A long run tries this many policies, and a short one fewer.
const POLICIES: usize = 50;
const BATCH: usize = 10;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new("tok_[a-z]+_[0-9A-Za-z]+").unwrap());

#[derive(Debug, Default)]
struct Tally {
    answered: usize,
    refused: usize,
    /// The engine raised an error in both twins.
    raised: usize,
    /// Of those answered: the bare engine had another answer, and its sibling had ours.
    sided_with_sibling: usize,
    faults: usize,
}

impl Tally {
    /// `expected` is the bare engine's answer over what the role sees.
    fn judge(&mut self, query: &Query, a: &Value, b: &Value, expected: Option<Answer>) -> Result<(), String> {
        if comparable(a, query) != comparable(b, query) {
            return Err(format!("the twins differ\n{a}\n{b}"));
        }
        let rows = if query.is_ordered { Answer::rounded } else { Answer::multiset };
        match (Answer::of(a), expected) {
            (Some(found), Some(expected)) if rows(&found) != rows(&expected) => {
                return Err(format!("the answer is not the engine's\n{:?}\n{:?}", rows(&found), rows(&expected)));
            }
            (Some(_), None) if query.is_permitted && !query.may_raise => return Err("the engine rejects it".into()),
            (None, Some(_)) if !query.may_raise => return Err(format!("a false refusal: {a}")),
            (Some(_), _) => self.answered += 1,
            (None, _) if a["error"]["class"] == "not_permitted" => self.refused += 1,
            (None, _) => self.raised += 1,
        }
        Ok(())
    }
}

async fn hidden_things_have_no_effect(engine: Engine) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<usize>().unwrap());
    let (count, first_seed) = (setting("ROWVEIL_TEST_TWIN_QUERIES", 1000), setting("ROWVEIL_TEST_SEED", 0));
    let per_policy = (count / POLICIES).max(250);
    let mut tally = Tally::default();
    for seed in (first_seed..).take(count.div_ceil(per_policy)) {
        // Each engine takes its own seeds, so that a short run tries more policies.
        let mut rng = StdRng::seed_from_u64((seed * 5 + engine as usize) as u64);
        let policy = Policy::generate(&mut rng);
        let world = World::generate(&mut rng);
        let sides =
            [Side::start(engine, &policy, &world, Twin::A).await, Side::start(engine, &policy, &world, Twin::B).await];
        let visible = world.visible_copy(engine, &policy, &sides[0].disguises);
        let copy = Database::with(engine, &visible).await;
        let mut bare = Bare::open(&copy).await;
        if engine == Engine::MySql {
            // MySQL 8.4 gets some nested subqueries wrong when it turns them into joins.
            bare.answer("SET optimizer_switch = 'semijoin=off'").await.unwrap();
        }
        for _ in 0..per_policy / BATCH {
            let queries: Vec<_> = (0..BATCH).map(|_| Generator::new(&mut rng, engine, &policy).query()).collect();
            let (a, b) = tokio::join!(sides[0].ask(&world, &queries), sides[1].ask(&world, &queries));
            for ((query, a), b) in queries.iter().zip(a).zip(b) {
                let sql = world.fill(&query.sql, Twin::A, &sides[0].disguises, true);
                let expected = if query.is_permitted { bare.answer(&sql).await.ok() } else { None };
                let b = sides[1].in_terms_of(&sides[0], b);
                let mut verdict = tally.judge(query, &a, &b, expected);
                // Each of the two servers gets a few generated queries wrong by itself.
                if let (Err(_), Some(sibling)) = (&verdict, sibling(engine)) {
                    let copy = Database::with(sibling, &visible).await;
                    let second_opinion = Bare::open(&copy).await.answer(&sql).await.ok();
                    if second_opinion.is_some() && tally.judge(query, &a, &b, second_opinion).is_ok() {
                        tally.sided_with_sibling += 1;
                        verdict = Ok(());
                    }
                }
                if let Err(fault) = verdict {
                    tally.faults += 1;
                    let ran = sides[0].explain(&world.fill(&query.sql, Twin::A, &sides[0].disguises, false)).await;
                    println!("{engine:?}, ROWVEIL_TEST_SEED={seed}: {fault}\n{}\n{sql}\n{ran}", policy.tables());
                }
            }
        }
    }
    println!("{engine:?}: {tally:?}");
    assert_eq!(tally.faults, 0);
    assert!(tally.answered * 10 > count * 7, "too few queries were answered to show anything: {tally:?}");
}
on_every_engine!(hidden_things_have_no_effect);

fn sibling(engine: Engine) -> Option<Engine> {
    let mut siblings = [Engine::MySql, Engine::MariaDb].into_iter();
    siblings.find(|other| engine.is_mysql() && *other != engine && other.is_available())
}

/// One twin behind its own gateway.
struct Side {
    twin: Twin,
    client: Client,
    disguises: data::Disguises,
    server: Server,
    _db: Database,
}

impl Side {
    async fn start(engine: Engine, policy: &Policy, world: &World, twin: Twin) -> Self {
        let db = Database::with(engine, &world.script(engine, policy, twin)).await;
        let server =
            Server::start(&(db.tool_with("shop", UNMETERED) + &harness::policy("shop", &policy.tables()))).await;
        let client = server.client(KEY);
        let disguises = world.learn_disguises(policy, &client).await;
        Self { twin, client, disguises, server, _db: db }
    }

    /// Each query's result, with the parts of the envelope that are about it.
    async fn ask(&self, world: &World, queries: &[Query]) -> Vec<Value> {
        let named = queries.iter().enumerate().map(|(at, query)| json!({"name": format!("q{at}"), "sql": world.fill(&query.sql, self.twin, &self.disguises, false)}));
        let reply = self.client.execute(json!({"queries": named.collect::<Vec<_>>()})).await;
        let envelope = reply.envelope();
        let result = |name: String| {
            let mut result = reply.result["results"][&name].clone();
            assert!(result.is_object(), "{}", reply.text);
            let source = &envelope["source"][&name];
            result["envelope"] = json!([
                source["relations"],
                source["schema_version"],
                envelope["scope"][&name],
                envelope["handling"][&name],
                envelope["policy"]["decisions"][&name]["rules"],
            ]);
            result
        };
        (0..queries.len()).map(|at| result(format!("q{at}"))).collect()
    }

    /// `result` with each of this twin's tokens replaced by the one that `other` has for the same person.
    fn in_terms_of(&self, other: &Self, mut result: Value) -> Value {
        if let Some(data) = result["data"].as_str().filter(|data| data.contains("tok_")) {
            let theirs = |found: &Captures| match self.disguises.tokens.iter().find(|(_, own)| **own == found[0]) {
                Some((person, _)) => other.disguises.tokens[person].clone(),
                None => found[0].to_owned(),
            };
            result["data"] = TOKEN.replace_all(data, theirs).into();
        }
        result
    }

    async fn explain(&self, sql: &str) -> String {
        let manifests = self.server.manifests();
        let args = ["explain", "--attribute", "tenant=1", "-f", manifests.to_str().unwrap(), sql];
        Program::new().run(&args).await.stdout
    }
}

/// Without ids and times, and with unordered rows in one order.
fn comparable(result: &Value, query: &Query) -> Value {
    let mut result = result.clone();
    result.as_object_mut().unwrap().remove("time_ms");
    if let Some(error) = result.get_mut("error").and_then(Value::as_object_mut) {
        error.retain(|key, _| !["operation_id", "trace_id"].contains(&key.as_str()));
    }
    if let Some(answer) = Answer::of(&result) {
        result["data"] = json!([answer.names, if query.is_ordered { answer.rounded() } else { answer.multiset() }]);
    }
    result
}
