//! From a call's reply to an MCP tool result.

use rmcp::model::{
    CallToolResult, ContentBlock, JsonRpcResponse, JsonRpcVersion2_0, MetaObject, RequestId, ResultType,
};
use serde_json::{Map, Value};

use crate::{call::Reply, envelope::META_KEY};

pub(super) fn tree(Reply { text, structured, is_error, envelope }: Reply) -> CallToolResult {
    let structured = structured.then(|| serde_json::from_str(&text).ok()).flatten();
    assemble(text, is_error, structured, serde_json::from_str(&envelope).unwrap_or_default())
}

/// The whole JSON-RPC response.
///
/// The envelope and the structured content are JSON text already, and rmcp takes only trees. Building those just to
/// print them again is slow, so an empty object is printed in the place of each, and the text is put in afterwards.
pub(super) fn message(
    id: RequestId,
    Reply { text, structured, is_error, envelope }: Reply,
    is_modern: bool,
) -> Vec<u8> {
    let structured = structured.then(|| text.clone());
    let mut message =
        Vec::with_capacity(text.len() * (5 + 5 * usize::from(structured.is_some())) / 4 + envelope.len() + 256);
    let mut result = assemble(text, is_error, structured.as_ref().map(|_| Map::new().into()), Map::new().into());
    result.result_type = is_modern.then_some(ResultType::COMPLETE);
    // Neither these types nor a vector can fail.
    _ = serde_json::to_writer(&mut message, &JsonRpcResponse { jsonrpc: JsonRpcVersion2_0, id, result });
    // From the end, so that no search passes over the text that was put in.
    let mut end = message.len();
    for (key, json) in [(META_KEY, Some(&envelope)), ("structuredContent", structured.as_ref())] {
        let Some(json) = json else { continue };
        // Within a string the quotes would be escaped, so no text of a caller or a row can pass for the place.
        let place = ["\"", key, "\":{}"].concat();
        let Some(start) = memchr::memmem::rfind(message.split_at(end).0, place.as_bytes()) else { continue };
        let rest = message.split_off(start + place.len());
        message.truncate(message.len() - "{}".len());
        message.extend_from_slice(json.as_bytes());
        message.extend_from_slice(&rest);
        end = start;
    }
    message
}

fn assemble(text: String, is_error: bool, structured: Option<Value>, envelope: Value) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.is_error = Some(is_error);
    result.structured_content = structured;
    result.meta = Some(MetaObject(Map::from_iter([(META_KEY.to_owned(), envelope)])));
    result
}
