//! The second wall, given text that the resolver would never print.

use super::*;

fn target(url: String, writes: bool) -> Target {
    let (timeout, time_zone) = (Duration::from_secs(60), "UTC".to_owned());
    let (max_connections, max_bytes) = (1, 1 << 20);
    Target { url, ca: None, client_cert: None, time_zone, max_connections, timeout, max_bytes, writes, local: true }
}

async fn write(pool: &std::sync::Arc<Pool>, statement: &str) {
    let run = Run::internal(Duration::from_secs(60));
    let mut lease = pool.lease("", &run).await.unwrap();
    lease.begin_write().await.unwrap();
    lease.step(statement, |_| {}).await.unwrap();
    lease.commit().await.unwrap();
}

/// `disguised` writes, but starts like a query.
async fn assert_nothing_writes(url: String, disguised: &str) {
    let table = format!("wall_{:x}", rand::random::<u64>());
    let writable = Pool::new(&target(url.clone(), true)).unwrap();
    // MySQL runs DDL outside the transaction, where our sessions only read.
    let unlock = if writable.family == Family::MySql { "SET SESSION TRANSACTION READ WRITE;" } else { "" };
    let define = async |statement: &str| {
        write(&Pool::new(&target(url.clone(), true)).unwrap(), &format!("{unlock} {statement}")).await;
    };
    define(&format!("CREATE TABLE {table} (i int)")).await;
    write(&writable, &format!("INSERT INTO {table} VALUES (1)")).await;
    // The first has just used its one connection to write.
    for pool in [&writable, &Pool::new(&target(url.clone(), false)).unwrap()] {
        let run = Run::internal(Duration::from_secs(60));
        let read = async |sql: &str| pool.lease("", &run).await?.inspect(&[&sql.replace("TABLE_", &table)]).await;
        for sql in [disguised, "DELETE FROM TABLE_", "SELECT 1; COMMIT; DROP TABLE TABLE_", "COMMIT"] {
            assert_eq!(read(sql).await.unwrap_err().cause, Cause::ReadOnly, "{sql}");
        }
        assert_eq!(read("SELECT count(*) FROM TABLE_").await.unwrap()[0].first(0), Some("1"));
    }
    define(&format!("DROP TABLE {table}")).await;
}

#[tokio::test]
async fn no_read_writes_to_sqlite() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_nothing_writes(format!("sqlite:{}", file.path().display()), "WITH x AS (SELECT 1) DELETE FROM TABLE_").await;
}

#[tokio::test]
async fn no_read_writes_to_a_server() {
    for (variable, disguised) in [
        ("ROWVEIL_TEST_POSTGRES", "WITH x AS (DELETE FROM TABLE_ RETURNING i) SELECT i FROM x"),
        ("ROWVEIL_TEST_MYSQL", "WITH x AS (SELECT 1) DELETE FROM TABLE_"),
        ("ROWVEIL_TEST_MARIADB", "SELECT i FROM TABLE_ FOR UPDATE"),
    ] {
        match std::env::var(variable) {
            Ok(url) => assert_nothing_writes(url, disguised).await,
            Err(_) => eprintln!("skipped: {variable} is not set"),
        }
    }
}

#[test]
fn in_a_pod_a_url_names_no_file_or_socket() {
    for url in [
        "postgres://me@db/shop?sslkey=/etc/passwd",
        "postgres://me@db/shop?host=/run",
        "postgres://me@%2Frun/shop",
        "mysql://me@db/shop?ssl-ca=/etc/passwd",
        "mysql://me@db/shop?socket=/run/socket",
    ] {
        let in_pod = Pool::new(&Target { local: false, ..target(url.to_owned(), false) });
        assert!(in_pod.is_err_and(|message| message.contains("cluster")), "{url}");
    }
}
