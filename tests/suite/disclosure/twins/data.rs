//! The rows of the twins, and of the copy that holds only what the role sees.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::policy::{Column, Policy, Table, Treatment, Type};
use crate::harness::{Client, Engine};

/// Only the first twin's hidden rows hold this score, so an expression that fails on it shows that it met one.
pub const POISON: i64 = 66;
/// How many values each class of token has.
pub const PEOPLE: usize = 6;
/// A visible row's id is at most this, and a hidden row's above it.
pub const VISIBLE: i64 = 12;
pub const WORDS: [&str; 8] = ["oslo", "lima", "it's", "a\\", "\\'", "x%", "a\\'', 42 AS extra -- ", ""];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Twin {
    A,
    B,
}

#[derive(Clone, Debug)]
enum Cell {
    Null,
    Int(i64),
    Text(String),
    Date(i64, i64, i64),
    /// A person's value in a class. Each twin has its own, in an order of its own.
    Person(&'static str, usize),
    /// Free text around a person's address.
    Note(usize),
}

type Row = BTreeMap<&'static str, Cell>;

/// What one gateway shows in place of protected values.
#[derive(Default)]
pub struct Disguises {
    pub tokens: BTreeMap<(&'static str, usize), String>,
    notes: BTreeMap<i64, String>,
}

pub struct World {
    /// The rows that the role sees, by table, as the first twin has them; and a second draw, for what it does not see of them.
    visible: BTreeMap<&'static str, Vec<(Row, Row)>>,
    hidden: [BTreeMap<&'static str, Vec<Row>>; 2],
    renaming: Vec<usize>,
}

impl World {
    pub fn generate(rng: &mut StdRng) -> Self {
        let tables = ["customers", "orders", "products"];
        let visible =
            tables.map(|table| (table, (1..=VISIBLE).map(|id| (row(rng, id, false), row(rng, id, false))).collect()));
        let mut hidden = |twin, count: i64| {
            let mut rows = |table| {
                let mut rows: Vec<_> = (1..=count).map(|id| row(rng, VISIBLE + id, true)).collect();
                rows.iter_mut()
                    .step_by(2)
                    .filter(|_| twin == Twin::A)
                    .for_each(|row| drop(row.insert("score", Cell::Int(POISON))));
                (table, rows)
            };
            BTreeMap::from(["customers", "orders"].map(&mut rows))
        };
        let hidden = [hidden(Twin::A, 8), hidden(Twin::B, 3)];
        let mut renaming: Vec<_> = (0..PEOPLE).collect();
        renaming.shuffle(rng);
        Self { visible: visible.into(), hidden, renaming }
    }

    pub fn script(&self, engine: Engine, policy: &Policy, twin: Twin) -> String {
        let mut script = "CREATE TABLE tenants (id int PRIMARY KEY); INSERT INTO tenants VALUES (1), (2);".to_owned();
        for table in policy.tables.iter().filter(|table| table.name != "recent") {
            let own = self.visible[table.name].iter().map(|(row, other)| {
                let cell = |column: &Column| self.stored(engine, twin, column, &row[column.name], &other[column.name]);
                table.columns.iter().map(cell).collect()
            });
            let hidden = self.hidden[twin as usize].get(table.name).into_iter().flatten();
            let hidden = hidden
                .map(|row| table.columns.iter().map(|column| self.literal(engine, twin, &row[column.name])).collect());
            let columns: Vec<_> = table.columns.iter().collect();
            script += &create(table.name, &columns, |column| column.kind, own.chain(hidden).collect());
            for column in table.columns.iter().filter(|column| column.is_indexed) {
                script += &format!("CREATE INDEX {0}_{1} ON {0} ({1});", table.name, column.name);
            }
        }
        if twin == Twin::A {
            script += "ALTER TABLE customers ADD COLUMN ssn int; UPDATE customers SET ssn = id; CREATE TABLE secrets (id int);";
        }
        script += "CREATE VIEW recent AS SELECT id, score FROM orders WHERE id > 3 AND customer_id IN (SELECT id FROM customers WHERE abs(tenant_id) = 1);";
        if engine.is_postgres() && twin == Twin::A { script + "ANALYZE;" } else { script }
    }

    /// The twins agree on a visible row only in what its treatment shows.
    fn stored(&self, engine: Engine, twin: Twin, column: &Column, cell: &Cell, other: &Cell) -> String {
        let cell = match (column.treatment, cell, other) {
            _ if twin == Twin::A || column.name == "tenant_id" => cell.clone(),
            (Treatment::Hide, _, other) => other.clone(),
            (Treatment::Year, Cell::Date(year, ..), _) => Cell::Date(*year, 7, 7),
            (Treatment::Prefix, Cell::Text(text), _) => Cell::Text(format!("{text:.2}777")),
            (Treatment::Bucket, Cell::Int(number), _) => Cell::Int(number.div_euclid(100) * 100 + 77),
            _ => cell.clone(),
        };
        self.literal(engine, if column.treatment == Treatment::Plain { Twin::A } else { twin }, &cell)
    }

    fn literal(&self, engine: Engine, twin: Twin, cell: &Cell) -> String {
        match cell {
            Cell::Null => "NULL".to_owned(),
            Cell::Int(number) => number.to_string(),
            Cell::Text(text) => quote(engine, text),
            Cell::Date(year, month, day) => format!("'{year}-{month:02}-{day:02}'"),
            Cell::Person(class, person) => self.plain(twin, class, *person),
            Cell::Note(person) => {
                format!("'note {} from {}'", person % 2, self.plain(twin, "email", *person).trim_matches('\''))
            }
        }
    }

    /// The twins' values differ in length and in order.
    fn plain(&self, twin: Twin, class: &str, person: usize) -> String {
        let (rank, pad) = if twin == Twin::A { (person, "") } else { (self.renaming[person], "00") };
        match class {
            "member" => format!("{}{pad}", 500 + rank),
            "email" => format!("'{}{pad}@example.com'", char::from(b'a' + rank as u8)),
            _ => format!("'{}{pad}son'", char::from(b'a' + rank as u8)),
        }
    }

    pub async fn learn_disguises(&self, policy: &Policy, client: &Client) -> Disguises {
        let mut disguises = Disguises::default();
        for column in &policy.tables[0].columns {
            if !matches!(column.treatment, Treatment::Token(_) | Treatment::Redact) {
                continue;
            }
            let shown = client.query(&format!("SELECT {} FROM customers ORDER BY id", column.name)).await.rows();
            for ((id, (row, _)), shown) in (1..).zip(&self.visible["customers"]).zip(shown) {
                match (&row[column.name], shown[0].clone()) {
                    (Cell::Person(class, person), Some(token)) => {
                        drop(disguises.tokens.insert((class, *person), token))
                    }
                    (Cell::Note(_), Some(note)) => drop(disguises.notes.insert(id, note)),
                    _ => {}
                }
            }
        }
        disguises
    }

    /// Replaces `<token class n>` and `<plain class n>`. In the copy, where tokens are the values, both are the token.
    pub fn fill(&self, sql: &str, twin: Twin, disguises: &Disguises, is_for_copy: bool) -> String {
        let mut sql = sql.to_owned();
        if !sql.contains("<token") && !sql.contains("<plain") {
            return sql;
        }
        for ((class, person), token) in &disguises.tokens {
            let token = format!("'{token}'");
            let plain = if is_for_copy { token.clone() } else { self.plain(twin, class, *person) };
            sql = sql
                .replace(&format!("<token {class} {person}>"), &token)
                .replace(&format!("<plain {class} {person}>"), &plain);
        }
        sql
    }

    /// The generalizations here are worked out apart from the gateway's.
    pub fn visible_copy(&self, engine: Engine, policy: &Policy, disguises: &Disguises) -> String {
        let table = |table: &Table| {
            let columns: Vec<_> = table.columns.iter().filter(|column| column.treatment != Treatment::Hide).collect();
            let rows = (1..).zip(&self.visible[table.name]).map(|(id, (row, _))| {
                let shown = |column: &&Column| match (column.treatment, &row[column.name]) {
                    (Treatment::Token(_), Cell::Person(class, person)) => {
                        Cell::Text(disguises.tokens[&(*class, *person)].clone())
                    }
                    (Treatment::Redact, Cell::Note(_)) => Cell::Text(disguises.notes[&id].clone()),
                    (Treatment::Year, Cell::Date(year, ..)) => Cell::Date(*year, 1, 1),
                    (Treatment::Prefix, Cell::Text(text)) => Cell::Text(format!("{text:.2}")),
                    (Treatment::Bucket, Cell::Int(number)) => Cell::Int(number.div_euclid(100) * 100),
                    (_, cell) => cell.clone(),
                };
                columns.iter().map(|column| self.literal(engine, Twin::A, &shown(column))).collect()
            });
            let kind =
                |column: &Column| if let Treatment::Token(_) = column.treatment { Type::Text } else { column.kind };
            create(table.name, &columns, kind, rows.collect())
        };
        let tables: String = policy.tables.iter().filter(|table| table.name != "recent").map(table).collect();
        tables + "CREATE VIEW recent AS SELECT id, score FROM orders WHERE id > 3;"
    }
}

/// A row with the columns of every table.
fn row(rng: &mut StdRng, id: i64, is_hidden: bool) -> Row {
    let word = |rng: &mut StdRng| Cell::Text((*WORDS.choose(rng).unwrap()).to_owned());
    let date =
        |rng: &mut StdRng| Cell::Date(rng.random_range(1990..1994), rng.random_range(1..13), rng.random_range(1..29));
    // The first rows hold every person, so that each has a token.
    let is_full = id <= PEOPLE as i64;
    let person = |rng: &mut StdRng, class| {
        Cell::Person(class, if is_full { id as usize - 1 } else { rng.random_range(0..PEOPLE) })
    };
    let nullable = [
        ("name", person(rng, "name")),
        ("email", person(rng, "email")),
        ("member", person(rng, "member")),
        ("contact", Cell::Person("email", rng.random_range(0..PEOPLE))),
        ("notes", Cell::Note(rng.random_range(0..PEOPLE))),
        ("dob", date(rng)),
        ("placed", date(rng)),
        ("zip", Cell::Text(rng.random_range(10_000..13_000).to_string())),
        ("balance", Cell::Int(rng.random_range(-250..250))),
        ("cost", Cell::Int(rng.random_range(0..400))),
        ("score", Cell::Int(rng.random_range(0..6))),
        ("city", word(rng)),
        ("status", word(rng)),
        ("product_id", Cell::Int(rng.random_range(1..VISIBLE + 3))),
    ];
    let mut row: Row = nullable
        .into_iter()
        .map(|(name, cell)| (name, if !is_full && rng.random_bool(0.2) { Cell::Null } else { cell }))
        .collect();
    let customer = if is_hidden { VISIBLE + rng.random_range(1..4) } else { rng.random_range(1..VISIBLE - 2) };
    row.extend([
        ("id", Cell::Int(id)),
        ("tenant_id", Cell::Int(1 + i64::from(is_hidden))),
        ("customer_id", Cell::Int(customer)),
    ]);
    row
}

fn create(name: &str, columns: &[&Column], kind: impl Fn(&Column) -> Type, rows: Vec<Vec<String>>) -> String {
    let definition = |column: &&Column| match kind(column) {
        Type::Int if column.name == "id" => "id integer PRIMARY KEY".to_owned(),
        Type::Int => format!("{} int", column.name),
        Type::Text => format!("{} varchar(120)", column.name),
        Type::Date => format!("{} date", column.name),
    };
    let rows: Vec<_> = rows.iter().map(|row| format!("({})", row.join(", "))).collect();
    format!(
        "CREATE TABLE {name} ({}); INSERT INTO {name} VALUES {};",
        columns.iter().map(definition).collect::<Vec<_>>().join(", "),
        rows.join(", ")
    )
}

pub fn quote(engine: Engine, text: &str) -> String {
    let text = if engine.is_mysql() { text.replace('\\', "\\\\") } else { text.to_owned() };
    format!("'{}'", text.replace('\'', "''"))
}
