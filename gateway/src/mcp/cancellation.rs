//! Before protocol 2026-07-28 a client cancels with a notice in a request of its own, which stateless rmcp drops.
//! This delivers the notice when it reaches the replica that runs the call.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use http::{HeaderMap, HeaderName, HeaderValue};
use rmcp::model::{ProtocolVersion, RequestId};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::identity::Identity;

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

/// The caller, which of its clients it is, and the client's id for the request.
type Key = (String, Option<HeaderValue>, RequestId);

#[derive(Default)]
pub(super) struct Cancellations(Mutex<HashMap<Key, Vec<CancellationToken>>>);

/// A client of an older protocol.
pub(super) struct Client {
    running: Arc<Cancellations>,
    identity: Arc<Identity>,
    session: Option<HeaderValue>,
}

/// A call that a notice can reach until this is dropped.
pub(super) struct Registration<'a> {
    running: &'a Cancellations,
    key: Key,
    token: CancellationToken,
}

#[derive(Deserialize)]
struct Message<'a> {
    method: &'a str,
    #[serde(default)]
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    request_id: Option<RequestId>,
}

impl Cancellations {
    /// The sender, if its protocol is an older one.
    pub(super) fn client(self: &Arc<Self>, identity: &Arc<Identity>, headers: &HeaderMap) -> Option<Client> {
        let version = headers.get("mcp-protocol-version");
        version.is_none_or(|version| version < ProtocolVersion::V_2026_07_28.as_str()).then(|| Client {
            running: self.clone(),
            identity: identity.clone(),
            session: headers.get(SESSION).cloned(),
        })
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Key, Vec<CancellationToken>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Client {
    /// Acts on a notice, or gives a header for the reply to `initialize`.
    ///
    /// That header is a random label which the client repeats. No replica stores or checks it. It only keeps apart
    /// the request ids of clients that share a credential.
    pub(super) fn observe(&self, body: &[u8]) -> Option<(HeaderName, HeaderValue)> {
        match serde_json::from_slice(body).ok()? {
            Message { method: "initialize", .. } => {
                return Some((SESSION, format!("{:032x}", rand::random::<u128>()).try_into().ok()?));
            }
            Message { method: "notifications/cancelled", params: Params { request_id: Some(id) } } => {
                // Of two calls with one key, nothing tells which was meant.
                if let Some([only]) = self.running.lock().get(&self.key(id)).map(Vec::as_slice) {
                    only.cancel();
                }
            }
            _ => {}
        }
        None
    }

    pub(super) fn register(&self, id: RequestId, token: CancellationToken) -> Registration<'_> {
        let key = self.key(id);
        self.running.lock().entry(key.clone()).or_default().push(token.clone());
        Registration { running: &self.running, key, token }
    }

    fn key(&self, id: RequestId) -> Key {
        (self.identity.subject().to_owned(), self.session.clone(), id)
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut running = self.running.lock();
        if let Some(tokens) = running.get_mut(&self.key) {
            tokens.retain(|token| *token != self.token);
            if tokens.is_empty() {
                running.remove(&self.key);
            }
        }
    }
}
