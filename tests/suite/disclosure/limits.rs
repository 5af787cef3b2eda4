//! Large real queries are answered, and absurd ones are refused without harm to the process.

use super::shop::Shop;
use crate::harness::{Engine, on_engines, on_every_engine};

fn chain(count: usize, separator: &str, term: impl Fn(usize) -> String) -> String {
    (0..count).map(term).collect::<Vec<_>>().join(separator)
}

async fn large_queries_are_answered(engine: Engine) {
    let shop = Shop::open(engine).await;
    let count = |from: String| format!("SELECT count(*) FROM {from}");
    for (sql, expected) in [
        (count(format!("orders WHERE abs(total) > 0 AND id IN ({})", chain(5000, ", ", |n| n.to_string()))), "2"),
        (
            count(format!("({}) t", chain(101, " UNION ", |n| format!("SELECT id + {} AS n FROM orders", n * 10)))),
            "202",
        ),
        (count(format!("orders WHERE {}", chain(500, " OR ", |n| format!("id = {n}")))), "2"),
        (format!("SELECT {}", chain(500, " + ", |_| "1".to_owned())), "500"),
        (count(format!("{}orders{}", "(SELECT id FROM ".repeat(12), ") t".repeat(12))), "2"),
        (format!("SELECT {}1{}", "(".repeat(60), ")".repeat(60)), "1"),
    ] {
        assert_eq!(shop.rows(&sql).await, expected, "{sql:.100}");
    }
}
on_every_engine!(large_queries_are_answered);

async fn absurd_queries_leave_the_gateway_serving(engine: Engine) {
    let shop = Shop::open(engine).await;
    let nest =
        |open: &str, middle: &str, close: &str, depth| format!("{}{middle}{}", open.repeat(depth), close.repeat(depth));
    let recursive = |inner: String, _| {
        format!(
            "WITH RECURSIVE r (a, b) AS (SELECT 1, id FROM orders UNION SELECT b, a FROM r, ({inner}) x) SELECT 1 FROM r"
        )
    };
    for sql in [
        format!("SELECT '{}'", "x".repeat(1_100_000)),
        format!("SELECT {}", chain(60_000, "+", |_| "1".to_owned())),
        format!("SELECT {}", nest("(", "1", ")", 5000)),
        format!("SELECT {}1", "- ".repeat(40_000)),
        format!("SELECT 1{}", " IS NULL".repeat(40_000)),
        format!("SELECT {}", chain(40_000, " = ", |_| "1".to_owned())),
        format!("SELECT {} FROM customers", chain(30_000, ",", |_| "*".to_owned())),
        format!("SELECT 1 FROM {}", chain(20_000, ",", |n| format!("orders t{n}"))),
        (0..24).fold("SELECT 1".to_owned(), recursive),
    ] {
        let reply = shop.client.query(&sql).await;
        assert_eq!(reply.class(), "query_exceeded_policy", "{sql:.60}: {}", reply.message());
    }
    // These must only end, one way or the other.
    for sql in [
        format!("SELECT {}", chain(45_000, "+", |_| "1".to_owned())),
        format!("SELECT {}1", "NOT ".repeat(40_000)),
        format!("SELECT {}", nest("CASE WHEN 1 THEN ", "1", " END", 15_000)),
        chain(3000, " UNION ", |_| "SELECT 1".to_owned()),
        format!("SELECT * FROM {}", nest("(", "orders JOIN", ")", 90)),
        format!("SELECT {}", nest("CAST(POSITION(", "1", "))", 45)),
        format!("SELECT 1 FROM orders{}", " JOIN orders".repeat(30_000)),
        format!("SELECT 1 FROM orders{}", " JOIN orders".repeat(2000)),
        format!("SELECT CAST(1 AS {})", nest("ARRAY<", "int", "> ", 20_000)),
        format!("SELECT {}'1'", "INTERVAL ".repeat(40_000)),
        format!("SELECT a{}", ".f(1)".repeat(15_000)),
        format!("SELECT CAST(1 AS int{})", "[]".repeat(45_000)),
        "SELECT count(*) OVER a FROM orders WINDOW a AS (b), b AS (a)".to_owned(),
    ] {
        shop.client.query(&sql).await;
    }
    assert_eq!(shop.rows("SELECT count(*) FROM orders").await, "2");
}
on_engines!(absurd_queries_leave_the_gateway_serving: postgres = Postgres, mariadb = MariaDb, sqlite = Sqlite);
