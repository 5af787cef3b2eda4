//! A random policy over a fixed shop.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Int,
    Text,
    Date,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    Hide,
    Plain,
    Token(&'static str),
    Year,
    Prefix,
    Bucket,
    Redact,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: &'static str,
    pub kind: Type,
    pub treatment: Treatment,
    pub is_indexed: bool,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: &'static str,
    pub columns: Vec<Column>,
    filter: Value,
}

#[derive(Debug)]
pub struct Policy {
    pub tables: Vec<Table>,
    pub has_lookup: bool,
}

impl Policy {
    pub fn generate(rng: &mut StdRng) -> Self {
        use Treatment::*;
        // All cost more than a caller's comparison but the first, so that a planner is tempted to run them last.
        let tenant_filters = [
            "tenant_id = :tenant",
            "tenant_id IN (SELECT id FROM tenants WHERE id = :tenant)",
            "abs(abs(abs(abs(tenant_id)))) + 0 = :tenant",
            "EXISTS (SELECT 1 FROM tenants t WHERE t.id = tenant_id AND t.id + 0 = :tenant) OR tenant_id < 0",
        ];
        let customers = json!({"rows": tenant_filters.choose(rng).unwrap()});
        let orders = match rng.random_bool(0.7) {
            true => json!({"through": {"column": "customer_id", "table": "customers"}}),
            false => json!({"rows": "(SELECT tenant_id FROM customers WHERE customers.id = customer_id) = :tenant"}),
        };
        let email = *[Token("email"), Token("email"), Token("email"), Hide].choose(rng).unwrap();
        let mut column = |name, kind, choices: &[Treatment]| Column {
            name,
            kind,
            treatment: *choices.choose(rng).unwrap(),
            is_indexed: name != "id" && name != "notes" && rng.random_bool(0.4),
        };
        let customers = Table {
            name: "customers",
            filter: customers,
            columns: vec![
                column("id", Type::Int, &[Plain]),
                column("tenant_id", Type::Int, &[Hide, Plain]),
                column("name", Type::Text, &[Token("name"), Token("name"), Plain]),
                column("email", Type::Text, &[email]),
                column("member", Type::Int, &[Token("member"), Hide, Plain]),
                column("dob", Type::Date, &[Year, Year, Plain, Hide]),
                column("zip", Type::Text, &[Prefix, Prefix, Plain]),
                column("balance", Type::Int, &[Bucket, Bucket, Plain]),
                column("notes", Type::Text, &[Redact, Redact, Hide]),
                column("city", Type::Text, &[Plain]),
                column("score", Type::Int, &[Plain]),
            ],
        };
        let orders = Table {
            name: "orders",
            filter: orders,
            columns: vec![
                column("id", Type::Int, &[Plain]),
                column("customer_id", Type::Int, &[Plain]),
                column("product_id", Type::Int, &[Plain]),
                column("score", Type::Int, &[Plain]),
                column("status", Type::Text, &[Plain, Plain, Hide]),
                column("contact", Type::Text, &[email]),
                column("placed", Type::Date, &[Plain, Year]),
            ],
        };
        let products = Table {
            name: "products",
            filter: json!({}),
            columns: vec![
                column("id", Type::Int, &[Plain]),
                column("city", Type::Text, &[Plain]),
                column("cost", Type::Int, &[Hide, Bucket]),
            ],
        };
        // A view over the orders that the role sees, with a filter of its own.
        let recent = Table {
            name: "recent",
            filter: json!({}),
            columns: vec![column("id", Type::Int, &[Plain]), column("score", Type::Int, &[Plain])],
        };
        Self { tables: vec![customers, orders, products, recent], has_lookup: rng.random_bool(0.5) }
    }

    /// The role's `tables`.
    pub fn tables(&self) -> String {
        let rule = |table: &Table| {
            let entries =
                |pick: &dyn Fn(&Column) -> Option<Value>| table.columns.iter().filter_map(pick).collect::<Value>();
            let named = |treatment| entries(&|column| (column.treatment == treatment).then(|| column.name.into()));
            let mut rule = table.filter.clone();
            rule["name"] = table.name.into();
            rule["verbatim"] = named(Treatment::Plain);
            rule["redact"] = named(Treatment::Redact);
            rule["tokenize"] = entries(&|column| match column.treatment {
                Treatment::Token(class) => {
                    Some(json!({"column": column.name, "class": class, "lookup": self.has_lookup}))
                }
                _ => None,
            });
            rule["generalize"] = entries(&|column| match column.treatment {
                Treatment::Year => Some(json!({"column": column.name, "to": "year"})),
                Treatment::Prefix => Some(json!({"column": column.name, "prefix": 2})),
                Treatment::Bucket => Some(json!({"column": column.name, "bucket": 100})),
                _ => None,
            });
            rule
        };
        self.tables.iter().map(rule).collect::<Value>().to_string()
    }
}
