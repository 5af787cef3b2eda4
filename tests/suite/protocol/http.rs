use serde_json::{Value, json};

use super::{OTHER_KEY, names, shop, shop_database};
use crate::harness::{Client, KEY, Server, api_key, digest, policy_with};

async fn status(client: Client) -> u16 {
    client.request("tools/list", json!({})).await.status
}

pub(super) fn plain_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

#[tokio::test]
async fn a_stranger_gets_401_with_a_challenge() {
    let (_db, server) = shop().await;
    let metadata = format!("http://{}/.well-known/oauth-protected-resource/mcp", server.address());
    let anonymous = Client::new(&server.url).query("SELECT 1").await;
    assert_eq!(anonymous.status, 401);
    assert_eq!(anonymous.headers["www-authenticate"], format!("Bearer resource_metadata=\"{metadata}\""));

    for credential in ["wrong-secret", &digest(KEY), "a.b.c", "e30.e30."] {
        let reply = server.client(credential).query("SELECT 1").await;
        assert_eq!((reply.status, &reply.rpc["error"]), (401, &json!("invalid_token")), "{credential}");
        assert!(reply.headers["www-authenticate"].to_str().unwrap().contains("error=\"invalid_token\""));
    }
    for authorization in ["Bearer ", KEY, &format!("Basic {KEY}")] {
        assert_eq!(status(Client::new(&server.url).header("authorization", authorization)).await, 401);
    }
    assert_eq!(status(Client::new(&server.url).header("authorization", &format!("bearer  {KEY}"))).await, 200);
    assert!(!server.logs().contains("wrong-secret") && !server.logs().contains(KEY));
}

#[tokio::test]
async fn the_path_chooses_among_the_callers_roles() {
    let (db, server) = shop().await;
    let count = "SELECT count(*) FROM customers";
    let own = async |tenant| db.rows(&format!("{count} WHERE tenant_id = {tenant}")).await;
    assert_eq!(server.client(KEY).query(count).await.rows(), own(42).await);
    assert_eq!(server.client(OTHER_KEY).query(count).await.rows(), own(7).await);

    let catalog = server.client(OTHER_KEY).role("catalog");
    assert_eq!(catalog.query(count).await.class(), "not_permitted");
    assert_eq!(names(&catalog.tools().await), ["execute", "search_objects", "list_connections"]);

    let lacking = server.client(KEY).role("catalog").query(count).await;
    let absent = server.client(KEY).role("nothing").query(count).await;
    assert_eq!((lacking.status, lacking.body.replace("catalog", "?")), (403, absent.body.replace("nothing", "?")));
}

#[tokio::test]
async fn tool_lists_and_keys_follow_the_current_policy() {
    let (db, server) = shop().await;
    let client = server.client(KEY);
    let listed = client.request("tools/list", json!({})).await.rpc["result"].take();
    assert_eq!((&listed["ttlMs"], &listed["cacheScope"]), (&json!(0), &json!("private")));
    assert!(client.call("orders_of", json!({"customer": 1})).await.data().starts_with("id\tstatus"));

    let tables = "[{name: orders, allow: ['*']}]";
    let roles =
        format!("roles: [{{name: r, subjects: [{}], operations: [orders_of], tables: {tables}}}]", api_key(KEY, ""));
    server.apply(&(db.tool_with("shop", super::TOOL) + &policy_with("shop", &roles))).await;
    assert_eq!(names(&client.tools().await), ["search_objects", "list_connections", "orders_of"]);
    assert_eq!(client.query("SELECT id FROM orders").await.class(), "not_permitted");
    assert_eq!(status(server.client(OTHER_KEY)).await, 401);
}

#[tokio::test]
async fn host_and_origin_are_checked() {
    let (_db, manifests) = shop_database().await;
    let options = [
        "--public-url",
        "https://db.example.com",
        "--allow-host",
        "gateway.test",
        "--allow-origin",
        "https://chat.test",
    ];
    let server = Server::prepare(&manifests).args(&options).start().await;
    for (host, expected) in [
        ("localhost:9999", 200),
        ("[::1]:80", 200),
        ("10.96.0.7:8080", 200),
        ("DB.example.com", 200),
        ("gateway.test:8443", 200),
        ("rebound.test", 403),
        ("localhost.rebound.test", 403),
        ("db.example.com.rebound.test", 403),
        ("rebound.test@localhost", 403),
    ] {
        assert_eq!(status(server.client(KEY).header("host", host)).await, expected, "{host}");
    }
    for (host, origin, expected) in [
        ("db.example.com", "https://db.example.com", 200),
        ("db.example.com", "https://chat.test:443", 200),
        ("localhost", "http://localhost:6274", 200),
        ("db.example.com", "http://localhost:6274", 403),
        ("db.example.com", "http://chat.test", 403),
        ("localhost", "https://rebound.test", 403),
        ("localhost", "null", 403),
    ] {
        assert_eq!(
            status(server.client(KEY).header("host", host).header("origin", origin)).await,
            expected,
            "{origin}"
        );
    }

    let request = plain_client().request(reqwest::Method::OPTIONS, &server.url).header("origin", "https://chat.test");
    let preflight = request.header("access-control-request-headers", "authorization").send().await.unwrap();
    assert_eq!(preflight.status(), 204);
    assert_eq!(preflight.headers()["access-control-allow-origin"], "https://chat.test");
    assert_eq!(preflight.headers()["access-control-allow-headers"], "authorization");
}

#[tokio::test]
async fn metadata_and_challenges_are_built_from_the_public_url() {
    let (db, _) = shop_database().await;
    let subjects = format!("{}, {{oidc: {{issuer: 'http://127.0.0.1:1/realm', audience: a}}}}", api_key(KEY, ""));
    let launch = Server::prepare(&super::shop_manifests(&db, &subjects));
    let server = launch.args(&["--public-url", "https://example.com/shop/"]).start().await;

    let stranger = Client::new(&server.url).role("support").header("x-forwarded-host", "elsewhere.test");
    let path = "/.well-known/oauth-protected-resource/shop/mcp/support";
    let challenge = format!("Bearer resource_metadata=\"https://example.com{path}\"");
    assert_eq!(stranger.query("SELECT 1").await.headers["www-authenticate"], challenge);

    let get = async |path: &str| -> Value {
        let url = format!("http://{}{path}", server.address());
        plain_client().get(url).send().await.unwrap().json().await.unwrap()
    };
    let metadata = get(path).await;
    assert_eq!(metadata["resource"], "https://example.com/shop/mcp/support");
    assert_eq!(metadata["authorization_servers"], json!(["http://127.0.0.1:1/realm"]));
    assert_eq!(get("/.well-known/oauth-protected-resource").await["resource"], "https://example.com/shop/mcp");

    // An ingress may pass its prefix on, or cut it.
    let prefixed =
        Client::new(&server.url.replace("/mcp", "/shop/mcp")).header("authorization", &format!("Bearer {KEY}"));
    assert_eq!((status(prefixed).await, status(server.client(KEY)).await), (200, 200));
}

#[tokio::test]
async fn a_malformed_request_is_refused_and_the_server_goes_on() {
    let (_db, server) = shop().await;
    let client = server.client(KEY);
    for body in ["", "{", "[]", "{\"jsonrpc\":\"2.0\"}", &"[".repeat(100_000)] {
        assert_eq!(client.post(body.to_owned()).await.unwrap().status, 400, "{body:.20}");
    }
    assert_eq!(client.post(" ".repeat((4 << 20) + 1)).await.unwrap().status, 413);
    assert_eq!(plain_client().get(&server.url).bearer_auth(KEY).send().await.unwrap().status(), 405);
    assert_eq!(status(Client::new(&server.url.replace("/mcp", "/sse"))).await, 404);
    assert_eq!(client.header("accept", "*/*").query("SELECT 1 AS one").await.data(), "one\n1");
}

#[tokio::test]
async fn a_trace_continues_from_meta_or_the_header() {
    let (_db, server) = shop().await;
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let parent = format!("00-{trace}-00f067aa0ba902b7-01");
    for client in [server.client(KEY).meta("traceparent", &parent), server.client(KEY).header("traceparent", &parent)] {
        assert_eq!(client.query("SELECT 1").await.envelope()["trace_id"], trace);
    }
}

/// The gateway answers a plain call by itself, and leaves one with an unknown member to rmcp.
#[tokio::test]
async fn a_plain_call_gets_what_an_unusual_one_gets() {
    let (_db, server) = shop().await;
    let varying =
        regex::Regex::new(r#"\b(op_|dec_|snap_)?[0-9a-f]{24,32}\b|\d{4}-[\d-]+T[\d:.]+Z|time_ms\\?":\d+"#).unwrap();
    let modern = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {},
    });
    let incomplete = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    for (version, meta, name, status) in [
        ("2026-07-28", &modern, "execute", 200),
        ("2025-11-25", &json!({}), "execute", 200),
        ("2025-06-18", &json!({"progressToken": 1}), "other", 200),
        ("2026-07-28", &modern, "other", 400),
        ("2026-07-28", &incomplete, "execute", 400),
        ("2025-11-25", &modern, "execute", 400),
        ("2024-01-01", &json!({}), "execute", 400),
    ] {
        let client = server.client(KEY).header("mcp-protocol-version", version);
        let client = client.header("mcp-method", "tools/call").header("mcp-name", name);
        let sql = r#"SELECT '"structuredContent":{}' AS "rowveil.dev/evidence""#;
        for (format, sql) in [("tsv", sql), ("json", sql), ("json", "SELECT nope")] {
            let arguments = json!({"queries": {"structuredContent": {"sql": sql}}, "format": format});
            let params = json!({"name": "execute", "arguments": arguments, "_meta": meta});
            let mut call = json!({"jsonrpc": "2.0", "id": "a\"1", "method": "tools/call", "params": params});
            let plain = client.post(call.to_string()).await.unwrap();
            call["unknown"] = true.into();
            let unusual = client.post(call.to_string()).await.unwrap();
            assert_eq!((plain.status, unusual.status), (status, status), "{call}: {}", plain.body);
            assert_eq!(plain.headers.get("content-type"), unusual.headers.get("content-type"));
            assert_eq!(varying.replace_all(&plain.body, ""), varying.replace_all(&unusual.body, ""));
        }
    }
}
