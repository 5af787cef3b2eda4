//! A plain `tools/call`, answered with rmcp's types but without its service, which costs more than a lookup does.
//! Every other message, and any call that is at all unusual, is rmcp's to answer or refuse.

use std::sync::Arc;

use http::{HeaderMap, Method, header::CONTENT_TYPE, request::Parts};
use rmcp::model::{CallToolRequestMethod, CallToolRequestParams, JsonRpcVersion2_0, ProtocolVersion, RequestId};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{Admitted, Wire, result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolCall {
    #[serde(rename = "jsonrpc")]
    _jsonrpc: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    params: CallToolRequestParams,
    /// Of protocol 2026-07-28, whose results name their type.
    #[serde(skip)]
    is_modern: bool,
}

impl ToolCall {
    pub(super) fn read(Parts { method, headers, .. }: &Parts, body: &[u8]) -> Option<Self> {
        let media_type = only(headers, CONTENT_TYPE.as_str())?.split(';').next()?;
        let version = only(headers, "mcp-protocol-version")?;
        let version = ProtocolVersion::KNOWN_VERSIONS.iter().find(|known| known.as_str() == version)?;
        // serde would also take a list for a struct.
        let call: Self = serde_json::from_slice(body).ok().filter(|_| body.starts_with(b"{"))?;
        let (meta, is_modern) = (call.params.meta.as_ref(), version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let stated = meta.and_then(|meta| meta.protocol_version());
        let agrees = match is_modern {
            true => {
                stated.as_ref() == Some(version)
                    && meta?.missing_required_keys(version).is_empty()
                    && only(headers, "mcp-method")? == "tools/call"
                    && only(headers, "mcp-name")? == call.params.name
            }
            false => stated.is_none(),
        };
        (agrees && method == Method::POST && media_type == "application/json").then_some(Self { is_modern, ..call })
    }

    /// The reply's JSON. If this is dropped, as when the client leaves, the call is cancelled and still recorded.
    pub(super) async fn answer(self, admitted: Arc<Admitted>, headers: HeaderMap) -> Option<Vec<u8>> {
        let Self { id, mut params, is_modern, .. } = self;
        let cancel = CancellationToken::new();
        let _guard = cancel.clone().drop_guard();
        let call = tokio::spawn(async move {
            let meta = params.meta.take().unwrap_or_default();
            let reply = admitted.call(params, Wire { id: &id, meta: &meta, headers: Some(&headers), cancel }).await;
            result::message(id, reply, is_modern)
        });
        call.await.ok()
    }
}

fn only<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}
