use aws_lc_rs::hmac;
use serde_json::json;

use super::{
    issuer::{Issuer, Key, encode, now},
    shop_database, shop_manifests,
};
use crate::harness::{Database, Server, eventually};

const COUNT: &str = "SELECT count(*) FROM customers";

fn manifests(db: &Database, issuer: &Issuer, audience: &str) -> String {
    let oidc = format!("oidc: {{issuer: '{}', audience: {audience}}}", issuer.url);
    shop_manifests(db, &format!("{{{oidc}, attributesFromClaims: {{tenant: org}}}}"))
}

async fn serve(issuer: &Issuer) -> (Database, Server) {
    let (db, _) = shop_database().await;
    let server = Server::start(&manifests(&db, issuer, "rowveil")).await;
    (db, server)
}

async fn status(server: &Server, token: &str) -> u16 {
    server.client(token).request("tools/list", json!({})).await.status
}

#[tokio::test]
async fn issuer_audience_time_signature_and_algorithm_are_checked() {
    let (ec, rsa, encrypting) = (Key::ec("ec"), Key::rsa("rsa"), Key::ec("encrypting"));
    let mut for_encryption = encrypting.jwk();
    for_encryption["use"] = "enc".into();
    let symmetric = json!({"kty": "oct", "kid": "shared", "k": encode("secret")});
    let issuer = Issuer::start(vec![json!({"kty": 7}), symmetric, for_encryption, ec.jwk(), rsa.jwk()]).await;
    let (_db, server) = serve(&issuer).await;
    for (changes, expected) in [
        (json!({}), 200),
        (json!({"aud": ["account", "rowveil"]}), 200),
        (json!({"nbf": now() + 5}), 200),
        (json!({"aud": "another"}), 401),
        (json!({"aud": null}), 401),
        (json!({"iss": format!("{}/", issuer.url)}), 401),
        (json!({"exp": now() - 2}), 401),
        (json!({"exp": "never"}), 401),
        (json!({"exp": null}), 401),
        (json!({"nbf": now() + 600}), 401),
        (json!({"sub": null}), 401),
    ] {
        for key in [&ec, &rsa] {
            assert_eq!(status(&server, &key.sign(&issuer.claims(changes.clone()))).await, expected, "{changes}");
        }
    }

    let claims = issuer.claims(json!({}));
    let unsigned = |header: serde_json::Value| format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
    let message = unsigned(json!({"alg": "HS256", "kid": "shared"}));
    let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"secret"), message.as_bytes());
    let signed = ec.sign(&claims);
    let edited = signed.replace(&encode(claims.to_string()), &encode(issuer.claims(json!({"org": 7})).to_string()));
    for token in [
        format!("{}.", unsigned(json!({"alg": "none"}))),
        format!("{message}.{}", encode(mac)),
        Key::ec("ec").sign(&claims),
        encrypting.sign(&claims),
        edited,
    ] {
        assert_eq!(status(&server, &token).await, 401, "{token}");
    }
}

#[tokio::test]
async fn list_and_nested_claims_pick_the_role_and_fill_attributes() {
    let key = Key::ec("ec");
    let issuer = Issuer::start(vec![key.jwk()]).await;
    let (db, _) = shop_database().await;
    let subject = |claims: &str, tenant: &str| {
        let oidc = format!("{{issuer: '{}', audience: rowveil, claims: {{{claims}}}}}", issuer.url);
        format!("{{oidc: {oidc}, attributesFromClaims: {{tenant: '{tenant}'}}}}")
    };
    let subjects = [
        subject("realm_access.roles: support, verified: 'true'", "org"),
        subject("scope: 'db:read'", "https://example.com/app.tenants"),
    ];
    let server = Server::start(&shop_manifests(&db, &subjects.join(", "))).await;
    let roles = json!({"roles": ["user", "support"]});
    for (changes, tenants) in [
        (json!({"realm_access": roles, "verified": true}), Some("42")),
        (json!({"realm_access": roles, "verified": true, "org": ["7", 42]}), Some("7, 42")),
        (json!({"realm_access": roles, "verified": true, "org": null}), Some("0")),
        (json!({"realm_access": roles, "verified": true, "org": "7) OR (1=1"}), Some("0")),
        (json!({"scope": "openid db:read", "https://example.com/app": {"tenants": [7]}}), Some("7")),
        (json!({"realm_access": roles, "verified": false}), None),
        (json!({"realm_access": {"roles": ["supporter"]}, "verified": true}), None),
        (json!({"scope": "db:read-write"}), None),
    ] {
        let reply = server.client(&key.sign(&issuer.claims(changes.clone()))).query(COUNT).await;
        match tenants {
            Some(tenants) => {
                assert_eq!(
                    reply.rows(),
                    db.rows(&format!("{COUNT} WHERE tenant_id IN ({tenants})")).await,
                    "{changes}"
                );
            }
            None => assert_eq!(reply.status, 403, "{changes}"),
        }
    }
}

#[tokio::test]
async fn a_new_key_works_at_once_and_the_withdrawn_one_takes_its_tokens_along() {
    let (old, new) = (Key::ec("old"), Key::ec("new"));
    let issuer = Issuer::start(vec![old.jwk()]).await;
    let (_db, server) = serve(&issuer).await;
    let token = old.sign(&issuer.claims(json!({})));
    for user in 0..10 {
        assert_eq!(status(&server, &token).await, 200);
        assert_eq!(status(&server, &old.sign(&issuer.claims(json!({"sub": user.to_string()})))).await, 200);
    }
    assert_eq!(issuer.state.lock().unwrap().fetches, 1);

    issuer.state.lock().unwrap().keys = vec![new.jwk()];
    assert_eq!(status(&server, &new.sign(&issuer.claims(json!({})))).await, 200);
    assert_eq!(status(&server, &token).await, 401);
}

#[tokio::test]
async fn a_cached_token_ends_with_its_expiry_or_its_audience() {
    let key = Key::ec("ec");
    let issuer = Issuer::start(vec![key.jwk()]).await;
    let (db, server) = serve(&issuer).await;
    let lasting = key.sign(&issuer.claims(json!({})));
    assert_eq!(status(&server, &lasting).await, 200);

    let mut brief = String::new();
    eventually("a brief token is accepted", async || {
        brief = key.sign(&issuer.claims(json!({"exp": now() + 2})));
        status(&server, &brief).await == 200
    })
    .await;
    eventually("it expires", async || status(&server, &brief).await == 401).await;

    server.apply(&manifests(&db, &issuer, "another")).await;
    assert_eq!(status(&server, &lasting).await, 401);
}

#[tokio::test]
async fn an_outage_of_the_issuer_stops_only_tokens_of_unknown_keys() {
    let key = Key::ec("ec");
    let issuer = Issuer::start(vec![key.jwk()]).await;
    let (_db, server) = serve(&issuer).await;
    let token = |user: &str| key.sign(&issuer.claims(json!({"sub": user})));
    issuer.state.lock().unwrap().down = true;
    assert_eq!(status(&server, &token("ada")).await, 503);
    issuer.state.lock().unwrap().down = false;
    assert_eq!(status(&server, &token("ada")).await, 200);

    issuer.state.lock().unwrap().down = true;
    assert_eq!(status(&server, &Key::ec("unknown").sign(&issuer.claims(json!({})))).await, 503);
    assert_eq!(status(&server, &token("bruno")).await, 200);
}
