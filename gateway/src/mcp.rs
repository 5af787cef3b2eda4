//! The MCP server, over HTTP and stdio. It turns messages into calls, and decides nothing about access.

mod arguments;
mod cancellation;
mod direct;
mod http;
mod listener;
mod mending;
mod result;
mod site;
mod stdio;
mod tools;

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, DiscoverResult, Implementation, InitializeRequestParams,
        InitializeResult, ListToolsResult, PaginatedRequestParams, RequestId, RequestMetaObject, ServerCapabilities,
        ServerConfig, SubscriptionFilter,
    },
    service::{NotificationContext, RequestContext, SubscriptionContext},
};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

pub use self::{
    http::Endpoint,
    listener::Listener,
    site::{Site, SiteArgs},
    stdio::Desktop,
    tools::schema_version,
};
use crate::{
    call::{Caller, Context, Reply},
    discovery,
    receipt::Failure,
};

enum Handler {
    /// Each request carries its own [`Admitted`].
    Http,
    Stdio(Arc<Desktop>),
}

/// The sender of one request, under the Contract that was in force when it arrived.
struct Admitted {
    caller: Caller,
    client: Option<cancellation::Client>,
}

/// What a tool call's transport knows of it.
struct Wire<'a> {
    id: &'a RequestId,
    meta: &'a RequestMetaObject,
    headers: Option<&'a ::http::HeaderMap>,
    cancel: CancellationToken,
}

impl Admitted {
    async fn call(&self, params: CallToolRequestParams, Wire { id, meta, headers, cancel }: Wire<'_>) -> Reply {
        let header = || headers?.get("traceparent")?.to_str().ok();
        let _registration = self.client.as_ref().map(|client| client.register(id.clone(), cancel.clone()));
        let context = Context {
            traceparent: meta.get_traceparent().or_else(header).map(str::to_owned),
            cancel,
            input_schema_version: schema_version(&params.name),
        };
        Box::pin(dispatch(&self.caller, &params.name, params.arguments.unwrap_or_default(), context)).await
    }
}

impl Handler {
    fn admitted(&self, request: &RequestContext<RoleServer>) -> Result<Arc<Admitted>, ErrorData> {
        match self {
            Self::Http => {
                let admitted = http_parts(request).and_then(|parts| parts.extensions.get().cloned());
                admitted.ok_or_else(|| ErrorData::internal_error("The request has no caller.", None))
            }
            Self::Stdio(desktop) => match desktop.caller() {
                Ok(caller) => Ok(Arc::new(Admitted { caller, client: None })),
                Err(failure) => Err(ErrorData::invalid_request(format!("{failure} The server's log says why."), None)),
            },
        }
    }

    async fn instructions(&self, request: &RequestContext<RoleServer>) -> Option<String> {
        Some(tools::instructions(&self.admitted(request).ok()?.caller).await)
    }
}

async fn dispatch(caller: &Caller, tool: &str, given: Map<String, Value>, context: Context) -> Reply {
    let answer = match tool {
        tools::EXECUTE => match arguments::execute(&given) {
            Ok(batch) => return caller.execute(batch, context).await,
            Err(problem) => Err(Failure::invalid(problem)),
        },
        tools::SEARCH_OBJECTS => match arguments::search(&given) {
            Ok(search) => discovery::search(caller, &search).await,
            Err(problem) => Err(Failure::invalid(problem)),
        },
        tools::LIST_CONNECTIONS => Ok(discovery::connections(caller).await),
        operation => return Box::pin(caller.operate(operation, given, context)).await,
    };
    caller.answer(tool, &given, answer, context).await
}

fn http_parts(request: &RequestContext<RoleServer>) -> Option<&::http::request::Parts> {
    request.extensions.get()
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = match self {
            Self::Http => ServerCapabilities::builder().enable_tools().build(),
            Self::Stdio(_) => ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build(),
        };
        ServerConfig::new(capabilities).with_server_info(Implementation::new("rowveil", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(
        &self,
        params: InitializeRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        let mut greeting = self.negotiate_initialize(&params)?;
        request.peer.set_peer_info(params);
        greeting.instructions = self.instructions(&request).await;
        Ok(greeting)
    }

    async fn discover(&self, request: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        let mut greeting = DiscoverResult::from_server_info(self.supported_protocol_versions().into(), self.get_info());
        greeting.instructions = self.instructions(&request).await;
        Ok(greeting)
    }

    /// rmcp marks the list as private and not to be cached, which suits one that follows the policy.
    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        request: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.is_some_and(|page| page.cursor.is_some()) {
            return Err(ErrorData::invalid_params("The list has one page; send no cursor.", None));
        }
        let tools = self.admitted(&request).map(|admitted| tools::list(&admitted.caller));
        Ok(ListToolsResult::with_all_items(tools.unwrap_or_default()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let admitted = self.admitted(&request)?;
        // rmcp sends nothing once its own token is cancelled, but the sender of a notice is still listening.
        let cancel = if admitted.client.is_some() { request.ct.child_token() } else { request.ct.clone() };
        let headers = http_parts(&request).map(|parts| &parts.headers);
        let reply = admitted.call(params, Wire { id: &request.id, meta: &request.meta, headers, cancel }).await;
        Ok(result::tree(reply).into())
    }

    async fn on_initialized(&self, notice: NotificationContext<RoleServer>) {
        if let Self::Stdio(desktop) = self {
            let mut changes = desktop.tool_changes();
            tokio::spawn(async move {
                while changes.next().await && notice.peer.notify_tool_list_changed().await.is_ok() {}
            });
        }
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        matches!(self, Self::Stdio(_)).then(|| SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let Self::Stdio(desktop) = self else { return Ok(()) };
        let mut changes = desktop.tool_changes();
        let forward = async {
            while changes.next().await {
                // It fails if the client did not ask for this kind.
                _ = subscription.sink().notify_tool_list_changed().await;
            }
        };
        subscription.request_context().ct.run_until_cancelled(forward).await;
        Ok(())
    }
}
