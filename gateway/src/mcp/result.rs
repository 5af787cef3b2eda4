//! From a call's reply to an MCP tool result.
//!
//! The envelope and the structured content are JSON text already, and rmcp takes only trees. Building those trees
//! just to print them again is slow, so over HTTP rmcp prints an empty object in the place of each,
//! and the text is put in afterwards.

use std::sync::OnceLock;

use bytes::Bytes;
use rmcp::model::{CallToolResult, ContentBlock, MetaObject};
use serde_json::{Map, Value, value::RawValue};

use crate::{call::Reply, envelope::META_KEY};

/// The parts of one request's result that rmcp has not seen.
#[derive(Default)]
pub(super) struct Deferred(OnceLock<(Option<String>, Box<RawValue>)>);

/// The whole result.
pub(super) fn complete(Reply { text, structured, is_error, envelope }: Reply) -> CallToolResult {
    let structured = structured.then(|| serde_json::from_str(&text).ok()).flatten();
    assemble(text, is_error, structured, serde_json::from_str(envelope.get()).unwrap_or_default())
}

impl Deferred {
    /// The result with its places left empty.
    pub(super) fn outline(&self, Reply { text, structured, is_error, envelope }: Reply) -> CallToolResult {
        self.0.get_or_init(|| (structured.then(|| text.clone()), envelope));
        assemble(text, is_error, structured.then(|| Map::new().into()), Map::new().into())
    }

    /// Fills the places in the message that rmcp has printed. Any other message stays as it is.
    pub(super) fn fill(&self, message: Bytes) -> Bytes {
        let Some((structured, envelope)) = self.0.get() else { return message };
        let mut filled =
            Vec::with_capacity(message.len() + structured.as_ref().map_or(0, String::len) + envelope.get().len());
        let mut rest = &*message;
        // In the order in which rmcp prints them.
        for (key, json) in [("structuredContent", structured.as_deref()), (META_KEY, Some(envelope.get()))] {
            let Some(json) = json else { continue };
            // Within a string the quotes would be escaped, so no text of a caller or a row can pass for the place.
            let place = ["\"", key, "\":{}"].concat();
            let Some(start) = memchr::memmem::rfind(rest, place.as_bytes()) else { continue };
            let (before, after) = rest.split_at(start + place.len());
            filled.extend_from_slice(before.strip_suffix(b"{}").unwrap_or(before));
            filled.extend_from_slice(json.as_bytes());
            rest = after;
        }
        filled.extend_from_slice(rest);
        filled.into()
    }
}

fn assemble(text: String, is_error: bool, structured: Option<Value>, envelope: Value) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.is_error = Some(is_error);
    result.structured_content = structured;
    result.meta = Some(MetaObject(Map::from_iter([(META_KEY.to_owned(), envelope)])));
    result
}
