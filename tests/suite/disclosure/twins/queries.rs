//! Random queries. Most keep to the policy; some break it, and some try to raise an error on a hidden row.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::data::{PEOPLE, POISON, VISIBLE, WORDS, quote};
use super::policy::{Policy, Treatment, Type};
use crate::harness::Engine;

pub struct Query {
    pub sql: String,
    pub is_ordered: bool,
    /// False if it may use something in a way that the policy forbids.
    pub is_permitted: bool,
    /// Whether it raises an error on any row that it is tried on, so that the bare engine's plan decides if it does.
    pub may_raise: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Plain(Type),
    /// Plain, but not to be compared with a finer literal.
    Coarse(Type),
    Token(&'static str),
    Redacted,
}

#[derive(Clone)]
struct Item {
    sql: String,
    usage: Use,
}

pub struct Generator<'a> {
    rng: &'a mut StdRng,
    engine: Engine,
    policy: &'a Policy,
    breaks_rules: bool,
    is_permitted: bool,
    aliases: usize,
    /// Common table expressions in scope, with their columns.
    ctes: Vec<(String, Vec<Item>)>,
}

impl Item {
    fn kind(&self) -> Option<Type> {
        if let Use::Plain(kind) | Use::Coarse(kind) = self.usage { Some(kind) } else { None }
    }
}

impl<'a> Generator<'a> {
    pub fn new(rng: &'a mut StdRng, engine: Engine, policy: &'a Policy) -> Self {
        let breaks_rules = rng.random_bool(0.15);
        Self { rng, engine, policy, breaks_rules, is_permitted: true, aliases: 0, ctes: Vec::new() }
    }

    pub fn query(mut self) -> Query {
        if self.chance(0.05) {
            return self.existence_probe();
        }
        let with = self.with();
        let (mut sql, outputs) = self.compound(2, true);
        let is_ordered = outputs.iter().all(|output| output.kind().is_some()) && self.chance(0.5);
        if is_ordered {
            let keys: Vec<_> =
                (1..=outputs.len()).map(|number| format!("{number}{}", self.pick(&["", " DESC"]))).collect();
            sql += &format!(" ORDER BY {} LIMIT {}", keys.join(", "), self.rng.random_range(1..20));
        } else if self.misuse() {
            return Query {
                sql: format!("{with}{sql} ORDER BY 1 LIMIT 0"),
                is_ordered,
                is_permitted: false,
                may_raise: false,
            };
        }
        Query { sql: with + &sql, is_ordered, is_permitted: self.is_permitted, may_raise: false }
    }

    /// Asks whether a row is there by failing on it, whatever it holds.
    fn existence_probe(&mut self) -> Query {
        let (table, id) =
            (self.pick(&["customers", "orders", "recent"]), self.rng.random_range(VISIBLE - 2..VISIBLE + 9));
        let clock = if self.engine == Engine::Sqlite {
            "length(date())"
        } else {
            "extract(year FROM now()) - extract(year FROM now()) + 10"
        };
        let failure = match self.rng.random_range(0..3) {
            0 => format!("{} > 0", self.fails_when(&format!("id - id + {POISON}"))),
            1 => format!("score < {}", self.fails_when(&format!("{clock} - 10 + {POISON}"))),
            _ => "(SELECT p.id FROM products p WHERE p.id > t.id - t.id) > 0".to_owned(),
        };
        let sql = format!(
            "SELECT count(*) FROM {table} t WHERE {}",
            self.pick(&[format!("id = {id} AND {failure}"), format!("{failure} AND id = {id}")])
        );
        Query { sql, is_ordered: true, is_permitted: true, may_raise: true }
    }

    /// A number that raises an error exactly when `value` is the poison.
    fn fails_when(&self, value: &str) -> String {
        match self.engine {
            Engine::Postgres | Engine::PostgresNewest => format!("(1 / ({value} - {POISON}))"),
            Engine::MariaDb | Engine::MySql => format!("sign(9223372036854775807 + ({value} = {POISON}))"),
            Engine::Sqlite => format!("sign(abs(-9223372036854775807 - ({value} = {POISON})))"),
        }
    }

    fn with(&mut self) -> String {
        match self.rng.random_range(0..8) {
            0 => {
                let (sql, columns) = self.compound(1, false);
                // The name of a table that the filters read.
                let name = self.pick(&["tenants", "w"]);
                self.ctes.push((name.to_owned(), columns));
                format!("WITH {name} AS ({sql}) ")
            }
            1 => {
                let (start, scope) = (self.rng.random_range(1..VISIBLE + 3), self.columns("orders", "o"));
                let (step, test) = (self.pick(&["o.id", "o.product_id"]), self.predicate(&scope, 0));
                self.ctes.push((
                    "r".to_owned(),
                    ["c0", "c1"].map(|name| Item { sql: name.to_owned(), usage: Use::Plain(Type::Int) }).into(),
                ));
                format!(
                    "WITH RECURSIVE r (c0, c1) AS (SELECT {start}, 0 UNION ALL SELECT {step}, c1 + 1 FROM r JOIN orders o ON o.customer_id = c0 WHERE c1 < 2 AND {test}) "
                )
            }
            _ => String::new(),
        }
    }

    /// The outputs are named `c0`, `c1` and so on.
    fn compound(&mut self, depth: usize, is_top: bool) -> (String, Vec<Item>) {
        if !self.chance(0.12) {
            return self.select(depth, is_top);
        }
        let (from, scope) = self.from(0);
        let first = scope
            .iter()
            .filter(|item| item.usage != Use::Redacted)
            .cloned()
            .collect::<Vec<_>>()
            .choose(self.rng)
            .unwrap()
            .clone();
        let (other_from, other_scope) = self.from(0);
        let (test, second) = (self.predicate(&scope, depth.min(1)), self.like(&first, &other_scope));
        let operator = self.pick(&["UNION", "UNION ALL", "INTERSECT", "EXCEPT"]);
        let usage = first.kind().map_or(first.usage, Use::Coarse);
        (
            format!("SELECT {} AS c0 FROM {from} WHERE {test} {operator} SELECT {second} FROM {other_from}", first.sql),
            vec![Item { sql: "c0".into(), usage }],
        )
    }

    fn select(&mut self, depth: usize, is_top: bool) -> (String, Vec<Item>) {
        let (from, scope) = self.from(depth);
        let filter = if self.chance(0.8) { format!(" WHERE {}", self.predicate(&scope, depth)) } else { String::new() };
        let groupable: Vec<_> = scope.iter().filter(|item| item.usage != Use::Redacted).cloned().collect();
        let (mut head, mut tail, mut outputs) = ("SELECT", String::new(), Vec::new());
        let number = |sql| Item { sql, usage: Use::Plain(Type::Int) };
        match self.rng.random_range(0..10) {
            0..3 => {
                outputs.extend(self.chance(0.8).then(|| groupable.choose(self.rng).unwrap().clone()));
                tail = outputs.first().map(|key| format!(" GROUP BY {}", key.sql)).unwrap_or_default();
                let (any, distinct) = (scope.choose(self.rng).unwrap(), groupable.choose(self.rng).unwrap());
                outputs
                    .extend([format!("count({})", any.sql), format!("count(DISTINCT {})", distinct.sql)].map(number));
                outputs.push(number(format!("{}({})", self.pick(&["min", "max"]), self.value(Type::Int, &scope, 1))));
                if self.chance(0.3) {
                    // PostgreSQL moves the half with no aggregate to WHERE.
                    let score = outputs.first().filter(|key| key.sql.ends_with(".score") && !tail.is_empty());
                    let other = score.map_or("1".to_owned(), |key| self.fails_when(&key.sql));
                    tail += &format!(" HAVING NOT (count(*) <= {} OR {other} < 0)", self.rng.random_range(0..3));
                }
            }
            3 => {
                head = "SELECT DISTINCT";
                outputs.extend(groupable.sample(self.rng, 2).cloned());
            }
            4 => {
                let (key, order) = (groupable.choose(self.rng).unwrap().clone(), self.column(Type::Int, &scope));
                outputs.push(number(format!("count(*) OVER (PARTITION BY {})", key.sql)));
                let rank = format!("rank() OVER (PARTITION BY {} ORDER BY {order})", key.sql);
                // MySQL's is unsigned, and an error on a visible row may come or not as the plan has it.
                let rank = if self.engine.is_mysql() { format!("CAST({rank} AS SIGNED)") } else { rank };
                outputs.extend([number(rank), key]);
            }
            _ => {
                let count = self.rng.random_range(1..4);
                outputs.extend(scope.sample(self.rng, count).cloned());
                let kind = self.pick(&[Type::Int, Type::Text]);
                let computed = Item { sql: self.value(kind, &scope, depth), usage: Use::Coarse(kind) };
                outputs.extend(self.chance(0.6).then_some(computed));
                if let Some(token) = self.token(&scope).filter(|_| self.chance(0.3)) {
                    let (test, other) = (self.predicate(&scope, 0), self.like(&token, &scope));
                    let joined = if self.engine.is_mysql() {
                        format!("concat({}, ' ', {other})", token.sql)
                    } else {
                        format!("{} || ' ' || {other}", token.sql)
                    };
                    let choices = [
                        format!("CASE WHEN {test} THEN {} END", token.sql),
                        format!("coalesce({}, {other})", token.sql),
                        joined,
                    ];
                    outputs.push(Item { sql: self.pick(&choices[..2 + usize::from(is_top)]), ..token });
                }
            }
        }
        // A query further out needs something that it may group on.
        if outputs.iter().all(|output| output.usage == Use::Redacted) {
            outputs.push(number("abs(3)".to_owned()));
        }
        let list: Vec<_> = outputs.iter().enumerate().map(|(at, output)| format!("{} AS c{at}", output.sql)).collect();
        let named = outputs.into_iter().enumerate().map(|(at, output)| Item { sql: format!("c{at}"), ..output });
        (format!("{head} {} FROM {from}{filter}{tail}", list.join(", ")), named.collect())
    }

    fn from(&mut self, depth: usize) -> (String, Vec<Item>) {
        let (mut sql, mut scope) = self.relation(depth);
        for _ in 0..self.pick(&[0, 0, 1, 1, 2]).min(depth) {
            let (right, columns) = self.relation(depth - 1);
            let (own, theirs) = match self.token(&scope).filter(|_| self.chance(0.3)) {
                Some(token) => (token.sql.clone(), self.like(&token, &columns)),
                None => (self.column(Type::Int, &scope), self.column(Type::Int, &columns)),
            };
            scope.extend(columns);
            // PostgreSQL needs an equality of two columns for FULL JOIN, and MySQL has none.
            let has_full = !self.engine.is_mysql() && own.contains('.') && theirs.contains('.');
            let join =
                self.pick(&["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"][..4 + usize::from(has_full)]);
            let more = if join != "FULL JOIN" && self.chance(0.5) {
                format!(" AND {}", self.predicate(&scope, 0))
            } else {
                String::new()
            };
            sql += &format!(" {join} {right} ON {own} = {theirs}{more}");
        }
        (sql, scope)
    }

    fn relation(&mut self, depth: usize) -> (String, Vec<Item>) {
        self.aliases += 1;
        let alias = format!("a{}", self.aliases);
        let (source, columns) = match self.ctes.first().cloned() {
            Some(cte) if self.chance(0.5) => cte,
            _ if depth > 0 && self.chance(0.2) => {
                let (sql, columns) = self.compound(depth - 1, false);
                (format!("({sql})"), columns)
            }
            _ => {
                let table = self.pick(&["customers", "customers", "orders", "orders", "products", "recent"]);
                return (
                    format!("{} {alias}", if self.chance(0.1) && self.misuse() { "secrets" } else { table }),
                    self.columns(table, &alias),
                );
            }
        };
        (
            format!("{source} {alias}"),
            columns.into_iter().map(|item| Item { sql: format!("{alias}.{}", item.sql), ..item }).collect(),
        )
    }

    fn columns(&self, table: &str, alias: &str) -> Vec<Item> {
        let columns = self.policy.tables.iter().filter(|own| own.name == table).flat_map(|table| &table.columns);
        let item = |column: &super::policy::Column| {
            let usage = match column.treatment {
                Treatment::Hide => return None,
                Treatment::Plain => Use::Plain(column.kind),
                Treatment::Year | Treatment::Prefix | Treatment::Bucket => Use::Coarse(column.kind),
                Treatment::Token(class) => Use::Token(class),
                Treatment::Redact => Use::Redacted,
            };
            Some(Item { sql: format!("{alias}.{}", column.name), usage })
        };
        columns.filter_map(item).collect()
    }

    fn predicate(&mut self, scope: &[Item], depth: usize) -> String {
        let item = scope.choose(self.rng).unwrap().clone();
        let order = self.pick(&["<", "<=", ">", ">="]);
        let operator = self.pick(&["=", "=", "<>", order]);
        match (self.rng.random_range(0..if depth > 0 { 14 } else { 11 }), item.usage) {
            (0..2, _) => format!(
                "({} {} {})",
                self.predicate(scope, 0),
                self.pick(&["AND", "AND", "OR"]),
                self.predicate(scope, depth.saturating_sub(1))
            ),
            (2, _) => format!("NOT ({})", self.predicate(scope, 0)),
            (3..5, _) => {
                let score = scope
                    .iter()
                    .filter(|item| item.sql.ends_with(".score"))
                    .collect::<Vec<_>>()
                    .choose(self.rng)
                    .map(|item| item.sql.clone());
                let score = score.unwrap_or_else(|| "1".to_owned());
                let pin = if score == "1" || self.chance(0.5) {
                    String::new()
                } else {
                    format!(" AND {}.id = {}", score.split('.').next().unwrap(), self.rng.random_range(8..VISIBLE + 4))
                };
                format!("({} >= 0{pin})", self.fails_when(&score))
            }
            (5, _) | (6..11, Use::Redacted) => format!("{} IS {}NULL", item.sql, self.pick(&["", "NOT "])),
            (6..11, Use::Token(class)) => {
                let mut input = || {
                    let form =
                        if self.policy.has_lookup && self.chance(0.3) || self.misuse() { "plain" } else { "token" };
                    format!("<{form} {class} {}>", self.rng.random_range(0..PEOPLE))
                };
                let tests = [
                    format!("= {}", input()),
                    format!("<> {}", input()),
                    format!("IN ({}, {})", input(), input()),
                    format!("NOT IN ({})", input()),
                ];
                let with_column = format!("= {}", self.like(&item, scope));
                format!("{} {}", item.sql, if self.chance(0.2) { with_column } else { self.pick(&tests) })
            }
            (6..8, Use::Plain(Type::Int)) => format!(
                "{} {} ({}, {})",
                item.sql,
                self.pick(&["IN", "NOT IN"]),
                self.literal(Type::Int),
                self.literal(Type::Int)
            ),
            (6, Use::Plain(Type::Text) | Use::Coarse(Type::Text)) => {
                format!("{} LIKE '{}'", item.sql, self.pick(&["%a%", "1_", "o%", "%''%"]))
            }
            (6..10, Use::Plain(kind)) => format!("{} {operator} {}", item.sql, self.literal(kind)),
            (6..10, Use::Coarse(kind)) => format!("{} {order} {}", item.sql, self.literal(kind)),
            (10, Use::Plain(kind) | Use::Coarse(kind)) => {
                format!("{} {order} {}", item.sql, self.value(kind, scope, depth))
            }
            (_, usage) => {
                let (from, inner) = self.from(depth - 1);
                let both = [scope, &inner].concat();
                let test = self.predicate(&both, depth - 1);
                let not = self.pick(&["", "NOT "]);
                match usage != Use::Redacted && self.chance(0.5) {
                    true => {
                        format!("{} {not}IN (SELECT {} FROM {from} WHERE {test})", item.sql, self.like(&item, &inner))
                    }
                    false => format!(
                        "{not}EXISTS (SELECT 1 FROM {from} WHERE {} = {} AND {test})",
                        self.column(Type::Int, &inner),
                        self.column(Type::Int, scope)
                    ),
                }
            }
        }
    }

    fn value(&mut self, kind: Type, scope: &[Item], depth: usize) -> String {
        let column = self.column(kind, scope);
        match (kind, self.rng.random_range(0..if depth > 0 { 6 } else { 5 })) {
            (Type::Int, 0) => format!("({column} {} {})", self.pick(&["+", "-", "*"]), self.column(kind, scope)),
            (Type::Int, 1) => format!("length({})", self.column(Type::Text, scope)),
            (Type::Text, 0) => format!("{}({column})", self.pick(&["upper", "lower", "trim"])),
            (Type::Text, 1) => format!("replace({column}, 'o', {})", self.literal(kind)),
            (Type::Int | Type::Text, 2) => format!("coalesce({column}, {})", self.literal(kind)),
            (Type::Int | Type::Text, 3) => {
                format!("CASE WHEN {} THEN {column} ELSE {} END", self.predicate(scope, 0), self.literal(kind))
            }
            (Type::Int, 5) => {
                let (from, inner) = self.from(0);
                format!(
                    "(SELECT count(*) FROM {from} WHERE {} = {column} AND {})",
                    self.column(kind, &inner),
                    self.predicate(&inner, 0)
                )
            }
            _ => column,
        }
    }

    /// A plain column of this type, or a literal if there is none.
    fn column(&mut self, kind: Type, scope: &[Item]) -> String {
        if self.misuse() {
            let item = scope.choose(self.rng).unwrap();
            let hidden =
                format!("{}.{}", item.sql.split('.').next().unwrap(), self.pick(&["ssn", "tenant_id", "cost"]));
            let protected: Vec<_> = scope.iter().filter(|item| item.kind().is_none()).collect();
            let sql = protected.choose(self.rng).map_or(hidden, |item| item.sql.clone());
            return if kind == Type::Int { format!("length({sql})") } else { sql };
        }
        let fitting: Vec<_> = scope.iter().filter(|item| item.kind() == Some(kind)).collect();
        match (fitting.choose(self.rng), kind) {
            (Some(item), _) => item.sql.clone(),
            (None, Type::Int) => "abs(3)".to_owned(),
            (None, Type::Text) => "lower('LIMA')".to_owned(),
            (None, Type::Date) => "date('1991-01-01')".to_owned(),
        }
    }

    /// Something in `scope` that may meet `model`.
    fn like(&mut self, model: &Item, scope: &[Item]) -> String {
        let Use::Token(class) = model.usage else { return self.column(model.kind().unwrap(), scope) };
        if self.misuse() {
            return scope.choose(self.rng).unwrap().sql.clone();
        }
        let fitting: Vec<_> = scope.iter().filter(|item| item.usage == model.usage).collect();
        let token = format!("<token {class} {}>", self.rng.random_range(0..PEOPLE));
        // A token is no column, so it cannot be all that a subquery selects.
        fitting.choose(self.rng).map_or_else(
            || format!("(SELECT {class} FROM customers WHERE {class} = {token} LIMIT 1)"),
            |item| item.sql.clone(),
        )
    }

    fn token(&mut self, scope: &[Item]) -> Option<Item> {
        scope
            .iter()
            .filter(|item| matches!(item.usage, Use::Token(_)))
            .cloned()
            .collect::<Vec<_>>()
            .choose(self.rng)
            .cloned()
    }

    fn literal(&mut self, kind: Type) -> String {
        match kind {
            Type::Int => self.rng.random_range(-1..VISIBLE + 6).to_string(),
            Type::Text => quote(self.engine, self.pick(&WORDS)),
            Type::Date => format!("'199{}-0{}-01'", self.rng.random_range(0..4), self.rng.random_range(1..9)),
        }
    }

    /// Whether to break a rule here.
    fn misuse(&mut self) -> bool {
        let breaks = self.breaks_rules && self.chance(0.3);
        self.is_permitted &= !breaks;
        breaks
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(self.rng).unwrap().clone()
    }
}
