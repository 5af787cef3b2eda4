//! A small shop with two tenants, seen by a role of the first.

use super::UNMETERED;
use crate::harness::{Client, Database, Engine, KEY, Server, policy};

const DATA: &str = "
    CREATE TABLE customers (id integer PRIMARY KEY, tenant_id int, first_name varchar(20), last_name varchar(20),
      email varchar(40), member bigint, ssn varchar(11), dob date, zip varchar(5), phone varchar(20), balance decimal(10, 2),
      site varchar(40), notes varchar(200), bio varchar(200));
    CREATE TABLE orders (id integer PRIMARY KEY, customer_id int REFERENCES customers (id), total int, contact varchar(60), member smallint);
    CREATE TABLE secrets (id int);
    INSERT INTO customers VALUES
      (1, 1, 'Ann', 'Ash', 'ann@example.com', 7001, '219-09-9999', '1990-06-15', '94107', '555-0100', 1999.99, 'a@b@one.example', 'Call ann@example.com', 'x@example.com'),
      (2, 2, 'Bob', 'Birch', 'bob@example.com', 7002, '457-55-5462', '1985-01-02', '10001', '555-0101', 5, 'b@two.example', 'private', 'plain'),
      (3, 1, 'Cy', NULL, 'cy@example.com', 7003, '078-05-1120', '1990-12-31', '94110', NULL, -0.01, 'no address', NULL, 'plain');
    INSERT INTO orders VALUES (1, 1, 5, 'cy@example.com', 7003), (2, 2, 6, 'bob@example.com', 7002), (3, 3, 7, 'cy@example.com', 7001);";

const TABLES: &str = r#"[
    {name: customers, rows: "tenant_id = :tenant", allow: [id, bio], redact: [notes],
     tokenize: [{column: first_name}, {column: last_name}, {column: email, lookup: true}, {column: member}],
     generalize: [{column: dob, to: year}, {column: zip, prefix: 3}, {column: phone, suffix: 4},
                  {column: balance, bucket: 1000}, {column: site, to: domain}]},
    {name: orders, through: {column: customer_id, table: customers}, allow: ["*"],
     tokenize: [{column: contact, class: email}, {column: member}]}]"#;

pub struct Shop {
    pub client: Client,
    pub db: Database,
    server: Server,
}

impl Shop {
    pub async fn open(engine: Engine) -> Self {
        Self::with(engine, DATA, TABLES).await
    }

    /// Any other database, under these rules.
    pub async fn with(engine: Engine, script: &str, tables: &str) -> Self {
        Self::under(engine, script, &policy("shop", tables)).await
    }

    pub async fn under(engine: Engine, script: &str, policy: &str) -> Self {
        let db = Database::with(engine, script).await;
        let server = Server::start(&(db.tool_with("shop", UNMETERED) + policy)).await;
        Self { client: server.client(KEY), db, server }
    }

    pub fn client_for(&self, key: &str) -> Client {
        self.server.client(key)
    }

    /// The rows, with `|` between cells and `;` between rows.
    pub async fn rows(&self, sql: &str) -> String {
        let reply = self.client.query(sql).await;
        reply.data().split_once('\n').map_or("", |(_, rows)| rows).replace('\t', "|").replace('\n', ";")
    }

    /// Requires a refusal with `words` in it, made before the database was asked.
    pub async fn refuses(&self, sql: &str, words: &str) {
        let reply = self.client.query(sql).await;
        assert!(reply.is_error, "{sql} was answered: {}", reply.text);
        assert!(reply.message().contains(words), "{sql}: expected {words:?} in {:?}", reply.message());
        assert_eq!(reply.error()["completion"], "not_started", "{sql}");
    }
}
