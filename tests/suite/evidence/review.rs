//! `audit show`, `audit list` and `reveal`.

use serde_json::{Value, json};

use super::{OTHER_KEY, TOOL, assert_says, files, id, list, records, shop, support, trail};
use crate::harness::{Engine, KEY, Program};

#[tokio::test]
async fn an_old_decision_is_rebuilt_from_the_trail_alone_after_the_contract_changed() {
    let (db, mut server, client) = shop(Engine::Sqlite).await;
    let find = async || client.call("find", json!({"email": "ada@example.com"})).await;
    let (before, refused) = (find().await, client.query("SELECT ssn FROM customers").await);
    let tool =
        TOOL.replace(r#"version: "1""#, r#"version: "2""#).replace("type: string}]", "type: string, pattern: '.+'}]");
    server.apply(&(db.tool_with("shop", &tool) + &support("second", "month"))).await;
    let after = find().await;
    assert_eq!((before.data(), after.data()), ("id\tdob\n1\t1985-01-01", "id\tdob\n1\t1985-12-01"));
    for pointer in ["/contract/version", "/contract/input_schema_version", "/contract/digest", "/policy/version"] {
        assert_ne!(
            before.envelope().pointer(pointer).unwrap(),
            after.envelope().pointer(pointer).unwrap(),
            "{pointer}"
        );
    }
    assert_eq!(before.envelope()["contract"]["arguments_digest"], after.envelope()["contract"]["arguments_digest"]);

    // The reviewer has the key and the records, on another machine.
    server.stop().await;
    drop(db);
    let reviewer = Program::new();
    reviewer.write("keys/key-1", std::fs::read(server.state().join("keys/key-1")).unwrap());
    reviewer.write("trail.jsonl", trail(&server));
    let show =
        async |id| reviewer.run(&["audit", "show", id, "--keys", "keys", "--from", "trail.jsonl"]).await.success();
    assert_says(
        &show(id(&before)).await,
        &[
            "test-key",
            "tenant = acme-tenant",
            "find, version 1",
            r#"{"email":"ada@example.com"}"#,
            "first+",
            "SELECT id, dob FROM customers WHERE email = :email",
            "allowed by customers",
            r#"rows: "tenant = :tenant""#,
            "generalize: [{column: dob, to: year}]",
            "shop (sqlite primary)",
            "dob ← customers.dob (year/1)",
            "1 row, 19 bytes, complete",
        ],
    );
    assert_says(&show(id(&after)).await, &["find, version 2", "second+", "to: month"]);
    let decision = refused.envelope()["policy"]["decision_id"].as_str().unwrap();
    assert_says(
        &show(decision).await,
        &["not_permitted", "SELECT ssn FROM customers", "refused", "allow: [id]", "No column"],
    );
    let unknown = reviewer.run(&["audit", "show", "op_nothing", "--keys", "keys", "--from", "trail.jsonl"]).await;
    assert_says(&unknown.stderr, &["no record has the id op_nothing"]);
}

#[tokio::test]
async fn a_saved_reply_matches_in_any_form_and_not_after_an_edit() {
    let (_db, server, client) = shop(Engine::Sqlite).await;
    let saved = server.state().join("saved.json");
    for format in ["tsv", "json"] {
        let sql = "SELECT dob, 'é' AS letter, id AS letter, notes FROM customers ORDER BY id";
        let reply = client.execute(json!({"sql": sql, "limit": 1, "format": format})).await;
        let pretty = serde_json::to_string_pretty(&reply.result).unwrap();
        for (text, code) in [
            (reply.text.clone(), 0),
            (reply.rpc["result"].to_string(), 0),
            (format!("\u{feff}{}", pretty.replace('\n', "\r\n").replace('é', "\\u00e9")), 0),
            (reply.text.replace("1985", "1986"), 1),
            (reply.text.replace(r#""next_offset":1"#, r#""next_offset":2"#), 1),
            (reply.text.replace(r#""filtered":["customers"],"#, ""), 1),
            (reply.text.replace(r#""customers.dob":"year""#, r#""customers.dob":"month""#), 1),
            (reply.text.replace(r#""redacted":["#, r#""redacted":["card","#), 1),
            (reply.text.replace(r#""columns":["dob""#, r#""columns":["day""#), i32::from(format == "json")),
            (reply.body.replace(r#""role":"support""#, r#""role":"admin""#), 1),
            (reply.text.replace(r#""truncated":true"#, r#""truncated":false"#), 1),
            (reply.text.replace(r#""complete":false"#, r#""complete":true"#), 1),
        ] {
            std::fs::write(&saved, &text).unwrap();
            let shown = server.command(&["audit", "show", id(&reply), "--reply", saved.to_str().unwrap()]).await;
            assert_eq!(
                (shown.code, shown.stdout.contains("does NOT match")),
                (Some(code), code == 1),
                "{text}\n{shown:?}"
            );
            assert_says(&shown.stdout, &["Not checked", "time_ms"]);
        }
    }
}

#[tokio::test]
async fn markup_and_terminal_codes_in_sql_stay_text() {
    let (_db, server, client) = shop(Engine::Sqlite).await;
    let sql = "SELECT id AS \"</text></svg><script>alert(1)</script>\" FROM customers -- <img src=x onerror=alert(2)> \x1b[2J";
    let reply = client.execute(json!({"queries": [{"name": "<b>name\x1b[1m", "sql": sql}]})).await;
    let page = server.command(&["audit", "show", id(&reply), "--html"]).await.success();
    assert_says(&page, &["&lt;script&gt;alert(1)", "&lt;img src=x", "&lt;b&gt;name", "<svg", "customers.id"]);
    for markup in ["<script", "<img", "<b>", "<link", "http://", "https://"] {
        assert!(!page.contains(markup), "{markup} in {page}");
    }
    let text = server.command(&["audit", "show", id(&reply)]).await.success();
    assert!(text.contains("<script>alert(1)") && !text.contains('\x1b'), "{text}");
}

#[tokio::test]
async fn list_filters_by_caller_table_column_and_outcome() {
    let (_db, server, client) = shop(Engine::Sqlite).await;
    let replies = [
        client.query("SELECT dob AS born FROM customers").await,
        client.query("SELECT count(*) FROM customers WHERE dob > '1980-01-01'").await,
        client.query("SELECT ssn FROM customers").await,
        server.client(OTHER_KEY).query("SELECT code FROM coupons").await,
        client.execute(json!({"sql": "SELECT id FROM customers", "limit": 1})).await,
        client.call("add_coupon", json!({"code": "A"})).await,
    ];
    let reference = replies[3].envelope()["identity"]["subject_ref"].as_str().unwrap();
    for (filters, expected) in [
        (&["--caller", OTHER_KEY][..], &[3][..]),
        (&["--caller", reference], &[3]),
        (&["--table", "Coupons"], &[3, 5]),
        (&["--table", "main.coupons", "--caller", "test-key"], &[5]),
        (&["--column", "customers.dob"], &[0, 1]),
        (&["--column", "code", "--outcome", "ok", "--caller", OTHER_KEY], &[3]),
        (&["--outcome", "refused"], &[2]),
        (&["--outcome", "truncated"], &[4]),
        (&["--outcome", "committed"], &[5]),
        (&["--since", "1h", "--limit", "2"], &[4, 5]),
        (&["--since", "2999-01-01"], &[]),
    ] {
        let listed: Vec<Value> = list(&server, filters).await.iter().map(|item| item["operation_id"].clone()).collect();
        assert_eq!(listed, expected.iter().map(|index| id(&replies[*index])).collect::<Vec<_>>(), "{filters:?}");
    }
    assert_says(&server.command(&["audit", "list"]).await.success(), &["OUTCOME", id(&replies[2]), "not_permitted"]);
}

#[tokio::test]
async fn a_write_has_an_intent_and_then_an_outcome() {
    let (_db, mut server, client) = shop(Engine::Sqlite).await;
    let reply = client.call("add_coupon", json!({"code": "SPRING"})).await;
    let own = records(&server).into_iter().filter(|record| record["body"]["operation_id"] == id(&reply));
    assert_eq!(own.map(|record| record["kind"].clone()).collect::<Vec<_>>(), ["intent", "call"]);
    assert_says(
        &server.command(&["audit", "show", id(&reply)]).await.success(),
        &["to commit 1 row on shop", "committed"],
    );

    // What a crash between the two leaves.
    server.kill().await;
    let text = trail(&server);
    std::fs::write(&files(&server)[0], text.trim_end().rsplit_once('\n').unwrap().0).unwrap();
    assert_eq!(list(&server, &["--outcome", "unfinished"]).await[0]["operation_id"], id(&reply));
    assert_says(
        &server.command(&["audit", "show", id(&reply)]).await.success(),
        &["may have been committed", "SPRING"],
    );
}

#[tokio::test]
async fn reveal_turns_tokens_back_and_is_recorded() {
    let (_db, server, _) = shop(Engine::Sqlite).await;
    let token = async |key| {
        server.client(key).query("SELECT email FROM customers ORDER BY id").await.rows()[0][0].clone().unwrap()
    };
    let (own, other) = (token(KEY).await, token(OTHER_KEY).await);
    let shown = server.command(&["reveal", &own, &format!("'{other}',"), "--reason", "ticket 4711"]).await.success();
    assert_eq!(shown, "ada@example.com\ncy@example.com\n");

    let revealed = list(&server, &["--outcome", "revealed"]).await;
    let record = server.command(&["audit", "show", revealed[0]["operation_id"].as_str().unwrap()]).await.success();
    assert_says(&record, &["ticket 4711", &own]);
    assert!(!record.contains("ada@") && !trail(&server).contains("ticket"));

    let changed = server.command(&["reveal", &own, &own.replace("tok_email", "tok_name")]).await;
    assert_eq!((changed.code, changed.stdout.as_str()), (Some(1), ""));
    assert_eq!(list(&server, &["--outcome", "failed"]).await.len(), 1);

    // With nowhere to record it, nothing is revealed.
    let (stranger, keys) = (Program::new(), server.state().join("keys"));
    stranger.write("state/audit", "a file in the folder's place");
    let unrecorded = stranger.run(&["reveal", &own, "--keys", keys.to_str().unwrap(), "--state", "state"]).await;
    assert_eq!((unrecorded.code, unrecorded.stdout.as_str()), (Some(1), ""));
}

#[tokio::test]
async fn rotation_keeps_old_tokens_and_records_readable() {
    let (_db, mut server, client) = shop(Engine::Sqlite).await;
    let sql = "SELECT email FROM customers WHERE id = 1";
    let old = client.query(sql).await;
    assert_says(&server.command(&["key", "rotate"]).await.success(), &["key-2"]);
    server.restart().await;
    let client = server.client(KEY);
    let tokens = [&old, &client.query(sql).await].map(|reply| reply.rows()[0][0].clone().unwrap());
    assert!(tokens[0].starts_with("tok_email_a1") && tokens[1].starts_with("tok_email_a2"), "{tokens:?}");
    for token in &tokens {
        assert_eq!(client.query(&format!("SELECT id FROM customers WHERE email = '{token}'")).await.data(), "id\n1");
        assert_eq!(server.command(&["reveal", token]).await.success(), "ada@example.com\n");
    }
    assert_says(&server.command(&["audit", "show", id(&old)]).await.success(), &[sql]);
    assert_says(&server.command(&["audit", "verify"]).await.success(), &["is intact"]);

    std::fs::remove_file(server.state().join("keys/key-1")).unwrap();
    assert_says(&server.command(&["audit", "verify"]).await.stdout, &["needs key-1", "NOT intact"]);
}
