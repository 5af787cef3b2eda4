//! A quick, seeded stand-in for the fuzzer: real queries with their words shuffled, dropped and swapped.

mod fixture;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const QUERIES: [&str; 4] = [
    include_str!("../../../tests/suite/disclosure/language/standard.sql"),
    include_str!("../../../tests/suite/disclosure/language/postgres.sql"),
    include_str!("../../../tests/suite/disclosure/language/mysql.sql"),
    include_str!("../../../tests/suite/disclosure/language/sqlite.sql"),
];

#[test]
fn no_mutation_panics_or_shows_what_is_hidden() {
    let queries = QUERIES.iter().flat_map(|file| file.lines()).filter(|line| line.contains("SELECT"));
    let queries: Vec<Vec<_>> = queries.map(|line| line.split_inclusive([' ', '(', ')', ',', '.']).collect()).collect();
    let words = queries.concat();
    let mut rng = StdRng::seed_from_u64(1);
    let mut accepted = 0;
    for _ in 0..5000 {
        let mut query = queries.choose(&mut rng).unwrap().clone();
        for _ in 0..rng.random_range(0..3) {
            let (at, word) = (rng.random_range(0..query.len()), *words.choose(&mut rng).unwrap());
            match rng.random_range(0..3) {
                0 => query.insert(at, word),
                1 => query[at] = word,
                _ => query[at] = "",
            }
        }
        accepted += fixture::check(&query.concat());
    }
    assert!(accepted > 1000, "only {accepted} were accepted, so little was tried");
}
