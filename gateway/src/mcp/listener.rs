//! The socket: optional TLS, and a shutdown that fails no call.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use axum::{extract::Request, handler::HandlerWithoutStateExt};
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use http::{HeaderValue, header::CONNECTION};
use tokio_util::sync::CancellationToken;

use super::Endpoint;

/// How long a stopping server gives its last replies, beyond the time that their calls may take.
const GRACE: Duration = Duration::from_secs(10);

const FIRST_REQUEST: Duration = Duration::from_secs(30);
/// Longer than proxies and clients keep an idle connection, so that they close it first and no request meets a close.
const IDLE: Duration = Duration::from_secs(11 * 60);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<RustlsConfig>,
}

impl Listener {
    pub fn bind(address: &str, tls: Option<RustlsConfig>) -> anyhow::Result<Self> {
        let socket = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    pub fn url(&self) -> String {
        format!("{}://{}/mcp", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves until `stop`, and for `drain_delay` more: a Service sends new connections for a moment after a pod is
    /// told to stop. Meanwhile each reply closes its connection, which moves the client to another replica.
    pub async fn serve(self, endpoint: Endpoint, stop: CancellationToken, drain_delay: Duration) -> io::Result<()> {
        let handle = Handle::new();
        let mut server =
            axum_server::from_tcp(self.socket)?.handle(handle.clone()).first_request_timeout(FIRST_REQUEST);
        server.http_builder().http1().header_read_timeout(IDLE);
        let gateway = endpoint.gateway.clone();
        let shared = Arc::new((endpoint, stop.clone()));
        let respond = move |request: Request| async move {
            let (endpoint, stop) = &*shared;
            let mut response = endpoint.respond(request).await;
            if stop.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        };
        let drain = tokio::spawn(async move {
            stop.cancelled().await;
            tokio::time::sleep(drain_delay).await;
            let longest_call = gateway.contract().tools.values().map(|tool| tool.spec.longest_call()).max();
            handle.graceful_shutdown(Some(longest_call.unwrap_or_default() + GRACE));
        });
        let outcome = match self.tls {
            Some(tls) => {
                let acceptor = RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor);
                server.acceptor(acceptor).serve(respond.into_make_service()).await
            }
            None => server.acceptor(NoDelayAcceptor).serve(respond.into_make_service()).await,
        };
        drain.abort();
        outcome
    }
}
