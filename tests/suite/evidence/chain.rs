//! Tampering shows, a crash does not pass for it, and no reply leaves unrecorded.

use std::cell::RefCell;
use std::collections::HashSet;

use futures::future::join_all;
use serde_json::json;

use super::{assert_says, files, id, records, shop, trail};
use crate::harness::{Engine, Program, eventually};

#[tokio::test]
async fn an_edit_a_gap_and_a_reordering_all_show() {
    let (_db, mut server, client) = shop(Engine::Sqlite).await;
    let mut replies = Vec::new();
    for _ in 0..4 {
        replies.push(client.query("SELECT id FROM customers").await);
    }
    server.stop().await;
    let intact = server.command(&["audit", "verify"]).await.success();
    assert_eq!(intact, "The trail is intact: 7 records in 1 chain.\n");

    let (file, original) = (files(&server).remove(0), trail(&server));
    type Tamper = fn(&mut Vec<String>);
    let cases: [(Tamper, i32, &str); 9] = [
        (|lines| lines[3] = lines[3].replace(r#""rows":2"#, r#""rows":0"#), 1, "line 4: the record was changed"),
        (
            |lines| lines[3] = lines[3].replace(r#""sealed":""#, r#""sealed":"AAAA"#),
            1,
            "line 4: the record was changed",
        ),
        (|lines| lines[6] = lines[6].replace(r#""kind":"#, "oops"), 1, "line 7: the record is damaged"),
        (|lines| drop(lines.remove(3)), 1, "lacks record 3"),
        (|lines| drop(lines.drain(..3)), 1, "lacks records 0 to 2"),
        (|lines| lines.swap(3, 4), 1, "is out of order"),
        (|lines| lines[3].truncate(100), 1, "lacks record 3"),
        // A crash leaves the same.
        (|lines| lines.truncate(5), 0, "was never closed after record 4"),
        (|lines| lines[6].truncate(100), 0, "1 line cut short"),
    ];
    for (tamper, code, words) in cases {
        let mut lines: Vec<_> = original.lines().map(str::to_owned).collect();
        tamper(&mut lines);
        std::fs::write(&file, lines.join("\n")).unwrap();
        let verdict = server.command(&["audit", "verify"]).await;
        assert_says(&verdict.stdout, &[words]);
        assert_eq!(verdict.code, Some(code), "{verdict:?}");
    }

    std::fs::write(&file, original.replace(r#""rows":2"#, r#""rows":0"#)).unwrap();
    let shown = server.command(&["audit", "show", id(&replies[0])]).await;
    assert_says(&shown.stderr, &["the record was changed"]);
    let listed = server.command(&["audit", "list"]).await;
    assert_eq!((shown.code, listed.code, listed.stdout.contains("op_")), (Some(1), Some(1), false));
}

#[tokio::test]
async fn collected_logs_are_read_as_kubectl_prints_them() {
    let (_db, mut server, client) = shop(Engine::Sqlite).await;
    let reply = client.query("SELECT id FROM customers").await;
    server.restart().await;
    server.stop().await;
    // Two pods' lines, mixed with each other and with the program's own log.
    let pods: Vec<_> = files(&server).iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    let mut lines: Vec<_> = pods.iter().flat_map(|pod| pod.lines().enumerate()).collect();
    lines.sort_by_key(|(number, _)| *number);
    let logged = |(_, line): &(usize, &str)| {
        format!("[pod/rowveil-x/gateway] 2027-01-02T10:00:00Z {line}\r\n{{\"level\":\"INFO\"}}\r\n")
    };
    let logs: Vec<_> = lines.iter().map(logged).collect();

    let (reviewer, keys) = (Program::new(), server.state().join("keys"));
    let read = async |command: &[&str], logs: &str| {
        reviewer
            .run_with_input(&[&["audit"], command, &["--keys", keys.to_str().unwrap(), "--from", "-"]].concat(), logs)
            .await
    };
    assert_says(&read(&["verify"], &logs.concat()).await.success(), &["intact: 7 records in 2 chains"]);
    assert_says(&read(&["show", id(&reply)], &logs.concat()).await.success(), &["rows: \"tenant = :tenant\""]);
    assert_says(&read(&["verify"], &logs.concat().repeat(2)).await.success(), &["7 records read twice"]);
    assert_says(&read(&["verify"], &logs[2..].concat()).await.stdout, &["NOT intact", "add --partial"]);
    assert_says(&read(&["verify", "--partial"], &logs[2..].concat()).await.success(), &["is intact"]);
    let empty = read(&["verify"], "Error from server (NotFound)\n").await;
    assert_eq!((empty.code, empty.stderr.contains("no audit record")), (Some(1), true), "{empty:?}");
}

#[tokio::test]
async fn every_reply_has_a_record_after_a_kill_under_load() {
    let (_db, mut server, client) = shop(Engine::Sqlite).await;
    let received = RefCell::new(Vec::new());
    for round in 1..=3 {
        let callers = (0..16).map(async |_| {
            while let Ok(reply) = client.try_call("execute", json!({"sql": "SELECT id, email FROM customers"})).await {
                received.borrow_mut().push(id(&reply).to_owned());
            }
        });
        let killer = async {
            eventually("the load has run", async || received.borrow().len() > 150 * round).await;
            server.kill().await;
        };
        tokio::join!(join_all(callers), killer);
        server.restart().await;
    }
    let recorded: HashSet<_> = records(&server).iter().map(|record| record["body"]["operation_id"].clone()).collect();
    let lost: Vec<_> = received.take().into_iter().filter(|id| !recorded.contains(&json!(id))).collect();
    assert_eq!(lost, [""; 0]);
    assert_says(&server.command(&["audit", "verify"]).await.success(), &["was never closed", "is intact"]);
}
