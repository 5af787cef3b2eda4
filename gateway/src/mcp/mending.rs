//! Some clients send a call's `arguments` as null, or as a string of JSON. rmcp refuses all but an object before a
//! handler sees it, so such a message is mended on its way in.

use std::sync::LazyLock;

use bytes::Bytes;
use regex::bytes::Regex;
use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ClientRequest, ServerJsonRpcMessage},
    transport::Transport,
};
use serde_json::{Map, Value};

/// The key under which `arguments` of any other kind reach the tool, which refuses them with a receipt.
pub(super) const NOT_AN_OBJECT: &str = "<not an object>";

/// An HTTP request's body. One that needs nothing is not parsed.
pub(super) fn body(body: Bytes) -> Bytes {
    static SUSPECT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"(?-u)"arguments"\s*:\s*[^{\s]"#).ok());
    if !SUSPECT.as_ref().is_some_and(|suspect| suspect.is_match(&body)) {
        return body;
    }
    serde_json::from_slice(&body).ok().and_then(mended).map_or(body, |message| message.to_string().into())
}

pub(super) struct Mending<T>(pub(super) T);

impl<T: Transport<RoleServer>> Transport<RoleServer> for Mending<T> {
    type Error = T::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.0.receive().await?;
        let ClientJsonRpcMessage::Request(request) = &message else { return Some(message) };
        let ClientRequest::CustomRequest(_) = request.request else { return Some(message) };
        let mended = serde_json::to_value(&message).ok().and_then(mended);
        Some(mended.and_then(|mended| serde_json::from_value(mended).ok()).unwrap_or(message))
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.0.close()
    }
}

fn mended(mut message: Value) -> Option<Value> {
    let arguments = message.pointer_mut("/params/arguments")?;
    let wrapped = |value| Map::from_iter([(NOT_AN_OBJECT.to_owned(), value)]);
    *arguments = Value::Object(match arguments.take() {
        Value::Object(_) => return None,
        Value::String(json) if !json.trim().is_empty() => {
            serde_json::from_str(&json).unwrap_or_else(|_| wrapped(json.into()))
        }
        Value::Null | Value::String(_) => Map::new(),
        other => wrapped(other),
    });
    Some(message)
}
