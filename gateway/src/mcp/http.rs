//! The HTTP endpoint: checks `Host` and `Origin`, authenticates, and passes the request on.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{self, HeaderName},
    request::Parts,
    uri::Authority,
};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use serde_json::json;

use super::{
    Admitted, Handler,
    cancellation::Cancellations,
    direct::ToolCall,
    mending,
    site::{Route, Site},
};
use crate::{
    call::Gateway,
    identity::{Authenticator, Rejection},
    telemetry::metrics,
};

const MAX_BODY_BYTES: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Endpoint {
    pub(super) gateway: Arc<Gateway>,
    authenticator: Authenticator,
    site: Site,
    cancellations: Arc<Cancellations>,
    protocol: StreamableHttpService<Handler, NeverSessionManager>,
}

impl Endpoint {
    pub fn new(gateway: Arc<Gateway>, authenticator: Authenticator, site: Site) -> Self {
        // rmcp's own check of `Host` would come after authentication, and cannot admit every address.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_BODY_BYTES)
            .disable_allowed_hosts();
        let protocol = StreamableHttpService::new(|| Ok(Handler::Http), Arc::default(), config);
        Self { gateway, authenticator, site, cancellations: Arc::default(), protocol }
    }

    pub(super) async fn respond(&self, request: Request) -> Response {
        let Some(host) = host(&request).filter(|host| self.site.accepts_host(host)) else {
            let message = "This Host is not accepted. Set the gateway's public URL, or start it with --allow-host.";
            return refusal(StatusCode::FORBIDDEN, "forbidden", message);
        };
        let Some(origin) = request.headers().get(header::ORIGIN).cloned() else {
            return self.route(request, &host).await;
        };
        if !origin.to_str().is_ok_and(|origin| self.site.accepts_origin(origin, &host)) {
            let message = "This Origin is not accepted. Start the gateway with --allow-origin.";
            return refusal(StatusCode::FORBIDDEN, "forbidden", message);
        }
        let mut response = match *request.method() {
            Method::OPTIONS => preflight(request.headers()),
            _ => self.route(request, &host).await,
        };
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("www-authenticate, mcp-session-id")),
            (header::VARY, HeaderValue::from_static("origin")),
        ]);
        response
    }

    async fn route(&self, request: Request, host: &Authority) -> Response {
        let uri = request.uri().clone();
        match self.site.route(uri.path()) {
            Some(Route::Endpoint { role }) => self.call(request, host, role).await.unwrap_or_else(|refusal| *refusal),
            Some(Route::Metadata { role }) if request.method() == Method::GET => self.metadata(host, role),
            _ => refusal(StatusCode::NOT_FOUND, "not_found", "The MCP endpoint is /mcp, or /mcp/<role>."),
        }
    }

    async fn call(&self, request: Request, host: &Authority, role: Option<&str>) -> Result<Response, Box<Response>> {
        let (mut parts, body) = request.into_parts();
        // Taken out, so that no log line of a library can hold it.
        let authorization = parts.headers.remove(header::AUTHORIZATION);
        let bearer = authorization.as_ref().and_then(bearer).ok_or_else(|| self.challenge(host, role, None))?;
        let identity = self.authenticator.authenticate(bearer, &self.gateway.contract()).await.map_err(
            |rejection| match rejection {
                Rejection::Invalid(reason) => self.challenge(host, role, Some(reason)),
                Rejection::IssuerUnreachable => {
                    let status = StatusCode::SERVICE_UNAVAILABLE;
                    let refusal = refusal(status, "temporarily_unavailable", &rejection.to_string());
                    ([(header::RETRY_AFTER, "1")], refusal).into_response()
                }
            },
        )?;
        // The body comes before the role, or a slow sender could hold on to a Contract that has been replaced.
        let body = read(body).await?;
        let caller = self
            .gateway
            .caller(&identity, role)
            .map_err(|failure| refusal(StatusCode::FORBIDDEN, "forbidden", &failure.message))?;
        let admitted = Arc::new(Admitted { caller, client: self.cancellations.client(&identity, &parts.headers) });
        let Some(call) = ToolCall::read(&parts, &body) else {
            return Ok(Box::pin(self.hand_to_rmcp(admitted, parts, mending::body(body))).await);
        };
        let reply = call.answer(admitted, parts.headers).await.ok_or(StatusCode::INTERNAL_SERVER_ERROR);
        Ok(reply
            .map(|reply| ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], Body::from(reply)))
            .into_response())
    }

    async fn hand_to_rmcp(&self, admitted: Arc<Admitted>, mut parts: Parts, body: Bytes) -> Response {
        let session = admitted.client.as_ref().and_then(|client| client.observe(&body));
        parts.extensions.insert(admitted);
        // Every reply is JSON, so a client need not promise to read event streams.
        parts.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let mut response = self.protocol.handle(http::Request::from_parts(parts, Full::new(body))).await;
        response.headers_mut().extend(session);
        response.into_response()
    }

    /// RFC 6750, with the pointer to the metadata that RFC 9728 adds.
    fn challenge(&self, host: &Authority, role: Option<&str>, reason: Option<&str>) -> Response {
        metrics::refusal("unauthenticated");
        let mut challenge = format!("Bearer resource_metadata=\"{}\"", self.site.metadata_url(host, role));
        let refusal = match reason {
            Some(reason) => {
                challenge += &format!(", error=\"invalid_token\", error_description=\"{reason}\"");
                refusal(StatusCode::UNAUTHORIZED, "invalid_token", reason)
            }
            None => refusal(StatusCode::UNAUTHORIZED, "unauthorized", "Send Authorization: Bearer <API key or token>."),
        };
        ([(header::WWW_AUTHENTICATE, challenge)], refusal).into_response()
    }

    fn metadata(&self, host: &Authority, role: Option<&str>) -> Response {
        let issuers = self.authenticator.issuers(&self.gateway.contract());
        let mut metadata = serde_json::Map::from_iter([
            ("resource".to_owned(), json!(self.site.resource_url(host, role))),
            ("resource_name".to_owned(), json!("Rowveil")),
            ("bearer_methods_supported".to_owned(), json!(["header"])),
        ]);
        metadata.extend((!issuers.is_empty()).then(|| ("authorization_servers".to_owned(), json!(issuers))));
        Json(metadata).into_response()
    }
}

fn host(request: &Request) -> Option<Authority> {
    let stated = match request.headers().get(header::HOST) {
        Some(host) => Authority::try_from(host.as_bytes()).ok(),
        None => request.uri().authority().cloned(),
    };
    stated.filter(|host| !host.as_str().contains('@'))
}

fn bearer(authorization: &HeaderValue) -> Option<&str> {
    let (scheme, credential) = authorization.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(credential.trim()).filter(|credential| !credential.is_empty())
}

async fn read(body: Body) -> Result<Bytes, Box<Response>> {
    let (status, message) = match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await
    {
        Ok(Ok(body)) => return Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            (StatusCode::PAYLOAD_TOO_LARGE, "A request may hold at most 4 MiB.")
        }
        Ok(Err(_)) => (StatusCode::BAD_REQUEST, "The request's body broke off."),
        Err(_) => (StatusCode::REQUEST_TIMEOUT, "The request's body took more than 30 s."),
    };
    Err(refusal(status, "invalid_request", message).into())
}

fn preflight(request: &HeaderMap) -> Response {
    let wanted = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let methods: (HeaderName, _) =
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
    let mut headers = HeaderMap::from_iter([methods]);
    headers.extend(wanted.map(|wanted| (header::ACCESS_CONTROL_ALLOW_HEADERS, wanted)));
    (StatusCode::NO_CONTENT, headers).into_response()
}

/// In OAuth's form, which MCP clients know how to show.
fn refusal(status: StatusCode, error: &str, description: &str) -> Response {
    (status, Json(json!({"error": error, "error_description": description}))).into_response()
}
