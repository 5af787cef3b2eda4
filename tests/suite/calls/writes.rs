//! Writes: held to the caller's rows, alike for invisible and absent ones, and truthful about completion.

use futures::future::join_all;
use serde_json::{Value, json};

use super::proxy::{Mode, Proxy};
use super::{OTHER_KEY, on_each_kind, on_servers, role, running, serve, serve_at, traced, without_ids};
use crate::harness::{Database, Engine, KEY, Reply, Server, eventually};

const SHOP: &str = "
    CREATE TABLE customers (id int PRIMARY KEY, tenant int NOT NULL, email varchar(40), visits int NOT NULL DEFAULT 0);
    INSERT INTO customers (id, tenant, email) VALUES (1, 1, 'a@x.io'), (2, 1, 'b@x.io'), (3, 1, 'c@x.io'), (9, 2, 'z@x.io');
    CREATE TABLE coupons (tenant int NOT NULL, code varchar(20) NOT NULL, percent int, customer int,
        CONSTRAINT canary_unique UNIQUE (code), CONSTRAINT canary_check CHECK (percent <> 13),
        CONSTRAINT canary_parent FOREIGN KEY (customer) REFERENCES customers (id));
    INSERT INTO coupons VALUES (1, 'MINE', 5, 1), (2, 'THEIRS', 5, 9);
    CREATE TABLE ledger (id varchar(64) PRIMARY KEY, arguments varchar(64) NOT NULL, outcome text NOT NULL);";

const OPERATIONS: &str = r#"
ledger: {table: ledger}
operations:
  - name: add_coupon
    writes: true
    parameters:
      - {name: code, type: string}
      - {name: percent, type: integer, default: 10}
      - {name: customer, type: integer, optional: true}
      - {name: tenant, type: integer, fromCaller: tenant}
    sql: INSERT INTO coupons (tenant, code, percent, customer) VALUES (:tenant, :code, :percent, :customer)
  - name: visit
    writes: true
    maxRows: 2
    parameters: [{name: ids, type: integer, list: true}]
    sql: UPDATE customers SET visits = visits + 1 WHERE id IN (:ids)
  - name: move
    writes: true
    parameters: [{name: id, type: integer}, {name: to, type: integer}]
    sql: UPDATE customers SET tenant = :to WHERE id = :id
  - name: drop_coupon
    writes: true
    idempotent: true
    parameters: [{name: code, type: string}]
    sql: DELETE FROM coupons WHERE code = :code
"#;

const ROLE: &str = r#"operations: [add_coupon, visit, move, drop_coupon, rename], tables: [
    {name: customers, rows: "tenant = :tenant", allow: [id, tenant, visits], tokenize: [{column: email}]},
    {name: coupons, rows: "tenant = :tenant", allow: [code, percent, customer]}]"#;

const VISITS: &str = "SELECT sum(visits) FROM customers";

fn outcome(reply: &Reply) -> (&str, &Value, &Value) {
    (reply.class(), &reply.error()["completion"], &reply.error()["retryable"])
}

/// `canary` is in the call's sealed record, and nowhere that a caller or a log reader could see.
pub async fn assert_only_sealed(server: &Server, reply: &Reply, canary: &str) {
    let mut open = reply.body.clone() + &server.logs();
    for file in std::fs::read_dir(server.state().join("audit")).unwrap() {
        open.push_str(&std::fs::read_to_string(file.unwrap().path()).unwrap());
    }
    assert!(!open.contains(canary), "{open}");
    let record = server.command(&["audit", "show", reply.error()["operation_id"].as_str().unwrap()]).await.success();
    assert!(record.contains(canary), "{record}");
}

async fn writes_stay_inside_the_callers_rows(engine: Engine) {
    let db = Database::with(engine, SHOP).await;
    let (_server, client) = serve(&db, OPERATIONS, ROLE).await;
    let reply = client.call("add_coupon", json!({"code": "NEW", "customer": 2})).await;
    assert_eq!((&reply.only()["rows_affected"], &reply.only()["completion"]), (&json!(1), &json!("committed")));
    assert_eq!(db.value("SELECT tenant * 100 + percent FROM coupons WHERE code = 'NEW'").await, "110");

    assert_eq!(client.call("visit", json!({"ids": [1, 2, 9]})).await.only()["rows_affected"], 2);
    let reply = client.call("visit", json!({"ids": [1, 2, 3]})).await;
    assert_eq!(outcome(&reply), ("query_exceeded_policy", &json!("rolled_back"), &json!(false)));
    assert_eq!(db.value(VISITS).await, "2");

    let reply = client.call("move", json!({"id": 3, "to": 2})).await;
    assert_eq!(outcome(&reply), ("not_permitted", &json!("rolled_back"), &json!(false)));
    assert_eq!(client.call("drop_coupon", json!({"code": "THEIRS"})).await.only()["rows_affected"], 0);
    assert_eq!(client.call("drop_coupon", json!({"code": "MINE"})).await.only()["rows_affected"], 1);
    assert_eq!(db.value("SELECT count(*) FROM customers WHERE tenant = 2").await, "1");
    assert_eq!(db.value("SELECT count(*) FROM coupons").await, "2");

    let tools = client.tools().await;
    for (name, destructive, idempotent) in
        [("add_coupon", false, false), ("visit", true, false), ("drop_coupon", true, true)]
    {
        let hints = &tools.iter().find(|tool| tool["name"] == name).unwrap()["annotations"];
        let found = ["readOnlyHint", "destructiveHint", "idempotentHint"].map(|hint| hints[hint].as_bool());
        assert_eq!(found, [false, destructive, idempotent].map(Some), "{name}");
    }
}
on_each_kind!(writes_stay_inside_the_callers_rows);

async fn invisible_and_absent_rows_get_the_same_reply(engine: Engine) {
    let db = Database::with(engine, SHOP).await;
    let (_server, client) = serve(&db, OPERATIONS, ROLE).await;
    for (tool, invisible, absent, class) in [
        ("visit", json!({"ids": [9]}), json!({"ids": [8]}), None),
        ("add_coupon", json!({"code": "A", "customer": 9}), json!({"code": "A", "customer": 8}), Some("conflict")),
        ("add_coupon", json!({"code": "THEIRS"}), json!({"code": "MINE"}), Some("conflict")),
    ] {
        let (invisible, absent) = (client.call(tool, invisible).await, client.call(tool, absent).await);
        assert_eq!(invisible.only()["error"]["class"].as_str(), class, "{}", invisible.text);
        assert_eq!(without_ids(&invisible), without_ids(&absent));
    }
    assert_eq!((db.value("SELECT count(*) FROM coupons").await, db.value(VISITS).await), ("2".into(), "0".into()));
}
on_each_kind!(invisible_and_absent_rows_get_the_same_reply);

async fn returning_is_disclosed_and_replayed(engine: Engine) {
    let operation = "
        ledger: {table: ledger}
        operations:
          - name: rename
            writes: true
            parameters: [{name: id, type: integer}, {name: email, type: string}]
            sql: UPDATE customers SET email = :email WHERE id = :id RETURNING id, email";
    let db = Database::with(engine, SHOP).await;
    let (_server, client) = serve(&db, operation, ROLE).await;
    let token = client.query("SELECT email FROM customers WHERE id = 1").await.rows().remove(0).remove(0).unwrap();
    for replayed in [Value::Null, json!(true)] {
        let reply = client.call("rename", json!({"id": 2, "email": token, "idempotency_key": "k"})).await;
        assert_eq!((reply.data(), &reply.only()["replayed"]), (format!("id\temail\n2\t{token}").as_str(), &replayed));
    }
    assert_eq!(db.value("SELECT email FROM customers WHERE id = 2").await, "a@x.io");
    assert!(!db.value("SELECT outcome FROM ledger").await.contains(&token));
}
crate::harness::on_engines!(returning_is_disclosed_and_replayed: postgres = Postgres, sqlite = Sqlite);

async fn constraint_names_and_trigger_messages_stay_sealed(engine: Engine) {
    let trigger = match engine {
        Engine::Sqlite => "WHEN NEW.percent = 14 BEGIN SELECT RAISE(ABORT, 'canary_trigger'); END",
        Engine::MariaDb | Engine::MySql => {
            "BEGIN IF NEW.percent = 14 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'canary_trigger'; END IF; END"
        }
        _ => "WHEN (NEW.percent = 14) EXECUTE FUNCTION sing()",
    };
    let db = Database::with(engine, SHOP).await;
    if engine.is_postgres() {
        let body = "BEGIN RAISE WARNING 'canary_trigger'; RAISE 'canary_trigger'; END";
        db.run(&format!("CREATE FUNCTION sing() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")).await;
    }
    db.run(&format!("CREATE TRIGGER sing BEFORE INSERT ON coupons FOR EACH ROW {trigger}")).await;
    let server =
        Server::prepare(&(db.tool_with("shop", OPERATIONS) + &role(ROLE))).env("ROWVEIL_LOG", "trace").start().await;
    for (percent, canary) in [(13, "canary_check"), (14, "canary_trigger")] {
        let reply = server.client(KEY).call("add_coupon", json!({"code": "A", "percent": percent})).await;
        assert_eq!(outcome(&reply), ("invalid_input", &json!("rolled_back"), &json!(false)));
        assert_only_sealed(&server, &reply, canary).await;
    }
}
on_each_kind!(constraint_names_and_trigger_messages_stay_sealed);

async fn a_connection_cut_at_commit_is_told_truly(engine: Engine) {
    let db = Database::with(engine, SHOP).await;
    let proxy = Proxy::new(&db).await;
    let (_server, client) = serve_at(&proxy.url, &db, OPERATIONS, ROLE).await;

    // Without a key, nobody can know, so nothing is retried.
    proxy.set(Mode::CutAfterCommit);
    let reply = client.call("visit", json!({"ids": [1]})).await;
    assert_eq!(outcome(&reply), ("temporarily_unavailable", &json!("unknown"), &json!(false)));
    assert_eq!((proxy.commits(), db.value(VISITS).await.as_str()), (1, "1"));

    for (mode, replayed, visits) in
        [(Mode::CutAfterCommit, json!(true), "2"), (Mode::CutBeforeCommit, Value::Null, "3")]
    {
        proxy.set(mode);
        let arguments = json!({"ids": [1], "idempotency_key": format!("{mode:?}")});
        let reply = client.call("visit", arguments.clone()).await;
        assert_eq!(outcome(&reply), ("temporarily_unavailable", &json!("unknown"), &json!(true)));
        let reply = client.call("visit", arguments).await;
        assert_eq!((&reply.only()["rows_affected"], &reply.only()["replayed"]), (&json!(1), &replayed));
        assert_eq!(db.value(VISITS).await, visits);
    }

    // Before COMMIT, a lost connection is only a retry.
    proxy.cut();
    assert_eq!(client.call("visit", json!({"ids": [1]})).await.envelope()["result"]["visit"]["attempts"], 2);
    assert_eq!(db.value(VISITS).await, "4");
}
on_servers!(a_connection_cut_at_commit_is_told_truly);

async fn a_key_writes_once_across_replicas_and_restarts(engine: Engine) {
    let db = Database::with(engine, SHOP).await;
    let manifests = db.tool_with("shop", OPERATIONS) + &role(ROLE);
    let mut first = Server::start(&manifests).await;
    let second = Server::prepare(&manifests).state(first.state()).start().await;
    let arguments = json!({"ids": [1, 9], "idempotency_key": "k'1"});
    let clients = [first.client(KEY), second.client(KEY)];
    let replies = join_all(clients.iter().cycle().take(12).map(|client| client.call("visit", arguments.clone()))).await;
    assert!(replies.iter().all(|reply| reply.only()["rows_affected"] == 1), "{replies:?}");
    assert_eq!(replies.iter().filter(|reply| reply.only()["replayed"] != true).count(), 1);

    first.restart().await;
    assert_eq!(first.client(KEY).call("visit", arguments.clone()).await.only()["replayed"], true);
    let reply = first.client(KEY).call("visit", json!({"ids": [2], "idempotency_key": "k'1"})).await;
    assert_eq!(reply.class(), "conflict");
    assert_eq!(db.value(VISITS).await, "1");
    // Keys are each caller's own.
    assert_eq!(first.client(OTHER_KEY).call("visit", arguments).await.only()["replayed"], Value::Null);
    assert_eq!(db.value(VISITS).await, "2");
}
on_each_kind!(a_key_writes_once_across_replicas_and_restarts);

async fn guessing_unique_values_in_parallel_gains_nothing(engine: Engine) {
    let db = Database::with(engine, SHOP).await;
    let (server, client) = serve(&db, OPERATIONS, ROLE).await;
    let replies = join_all((0..20).map(|_| client.call("add_coupon", json!({"code": "THEIRS"})))).await;
    assert_eq!(replies.iter().filter(|reply| reply.class() == "conflict").count(), 5);
    for code in ["THEIRS", "FREE"] {
        let reply = client.call("add_coupon", json!({"code": code})).await;
        assert_eq!(outcome(&reply), ("query_exceeded_policy", &json!("not_started"), &json!(true)));
        assert!(reply.error()["retry_after_ms"].is_u64());
    }
    let files = std::fs::read_dir(server.state().join("audit")).unwrap();
    let trail: String = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert_eq!(trail.matches("repeated_conflicts").count(), 1);

    // Writes that succeed spend nothing, however many run at once.
    let other = server.client(OTHER_KEY);
    let replies = join_all((0..20).map(|at| other.call("add_coupon", json!({"code": format!("C{at}")})))).await;
    assert!(replies.iter().all(|reply| !reply.is_error));
}
super::on_postgres!(guessing_unique_values_in_parallel_gains_nothing);

async fn an_upsert_never_touches_another_tenants_row(engine: Engine) {
    let scoped = "CREATE TABLE prices (tenant int, sku int, cents int, PRIMARY KEY (tenant, sku));
        INSERT INTO prices VALUES (2, 1, 100)";
    let db = Database::with(engine, &format!("{SHOP} {scoped}")).await;
    let upsert = |name, table, key, column, target| {
        let tail = match engine.is_mysql() {
            true => format!("ON DUPLICATE KEY UPDATE {column} = :value"),
            false => format!("ON CONFLICT ({target}) DO UPDATE SET {column} = :value"),
        };
        let parameters = json!([
            {"name": "key", "type": "string"}, {"name": "value", "type": "integer"},
            {"name": "tenant", "type": "integer", "fromCaller": "tenant"},
        ]);
        let sql = format!("INSERT INTO {table} (tenant, {key}, {column}) VALUES (:tenant, :key, :value) {tail}");
        json!({"name": name, "writes": true, "maxRows": 1, "parameters": parameters, "sql": sql})
    };
    let operations = [
        upsert("price", "prices", "sku", "cents", "tenant, sku"),
        upsert("coupon", "coupons", "code", "percent", "code"),
    ];
    let members = r#"operations: [price, coupon], tables: [{name: prices, rows: "tenant = :tenant", allow: [sku, cents]},
        {name: coupons, rows: "tenant = :tenant", allow: [code, percent]}]"#;
    let (_server, client) = serve(&db, &json!({"operations": operations}).to_string(), members).await;
    for value in [5, 6] {
        let reply = client.call("price", json!({"key": "1", "value": value})).await;
        assert_eq!(reply.only()["rows_affected"], 1, "{}", reply.text);
    }
    assert_eq!(db.value("SELECT sum(cents) FROM prices").await, "106");

    // MySQL cannot hold an upsert on a global key to the filter, so there the operation is withdrawn.
    let reply = client.call("coupon", json!({"key": "THEIRS", "value": 50})).await;
    assert_eq!(reply.class(), if engine.is_mysql() { "not_permitted" } else { "conflict" });
    assert_eq!(db.value("SELECT percent FROM coupons WHERE code = 'THEIRS'").await, "5");
}
on_each_kind!(an_upsert_never_touches_another_tenants_row);

async fn a_write_that_times_out_is_rolled_back(engine: Engine) {
    let db = Database::with(engine, SHOP).await;
    let (_server, client) = serve(&db, &format!("{OPERATIONS}limits: {{timeout: 4s}}"), ROLE).await;
    eventually("the tool answers", async || !client.query("SELECT 1").await.is_error).await;
    let (client, trace_id) = traced(&client);
    db.run("BEGIN; UPDATE customers SET visits = 0 WHERE id = 2").await;
    let reply = client.call("visit", json!({"ids": [1, 2]})).await;
    assert_eq!(outcome(&reply), ("query_exceeded_policy", &json!("rolled_back"), &json!(false)));
    db.run("COMMIT").await;
    eventually("the write stops", async || running(&db, &trace_id).await == 0).await;
    assert_eq!(db.value(VISITS).await, "0");
}
on_servers!(a_write_that_times_out_is_rolled_back);

async fn a_commit_that_the_database_refuses_is_rolled_back(engine: Engine) {
    let deferred = "ALTER TABLE coupons DROP CONSTRAINT canary_unique, ADD UNIQUE (code) DEFERRABLE INITIALLY DEFERRED";
    let db = Database::with(engine, &format!("{SHOP} {deferred}")).await;
    let (_server, client) = serve(&db, OPERATIONS, ROLE).await;
    let reply = client.call("add_coupon", json!({"code": "THEIRS", "idempotency_key": "k"})).await;
    assert_eq!(outcome(&reply), ("conflict", &json!("rolled_back"), &json!(false)));
    assert_eq!(db.value("SELECT count(*) FROM ledger").await, "0");
}
super::on_postgres!(a_commit_that_the_database_refuses_is_rolled_back);

async fn a_trigger_cannot_move_a_row_out_of_the_filter(engine: Engine) {
    let db = Database::with(engine, SHOP).await;
    for (table, event, body) in [
        ("customers", "UPDATE", "NEW.visits = 7, NEW.Tenant = 2"),
        ("coupons", "INSERT", "NEW.percent = CASE WHEN NEW.tenant = 1 THEN 7 + length('it''s') END"),
    ] {
        let trigger = format!("CREATE TRIGGER on_{table} BEFORE {event} ON {table} FOR EACH ROW");
        db.run(&match engine.is_postgres() {
            true => format!(
                "CREATE FUNCTION on_{table}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {}; RETURN NEW; END $$;
                 {trigger} EXECUTE FUNCTION on_{table}()",
                body.replace(',', ";")
            ),
            false => format!("{trigger} SET {body}"),
        })
        .await;
    }
    let (_server, client) = serve(&db, OPERATIONS, ROLE).await;
    // This trigger only reads the tenant.
    assert_eq!(client.call("add_coupon", json!({"code": "NEW"})).await.only()["rows_affected"], 1);
    assert_eq!(db.value("SELECT percent FROM coupons WHERE code = 'NEW'").await, "11");
    assert_eq!(client.call("visit", json!({"ids": [1]})).await.class(), "not_permitted");
    assert_eq!(db.value("SELECT tenant FROM customers WHERE id = 1").await, "1");
}
on_servers!(a_trigger_cannot_move_a_row_out_of_the_filter);
