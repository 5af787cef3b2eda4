//! Serves the desktop client that started this process.

use std::sync::Arc;

use rmcp::{model::Tool, service::ServerInitializeError, transport::async_rw::AsyncRwTransport};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Handler, mending::Mending, tools};
use crate::{
    call::{Caller, Gateway, Health},
    identity::Identity,
    receipt::Failure,
};

pub struct Desktop {
    pub gateway: Arc<Gateway>,
    pub identity: Identity,
    pub role: Option<String>,
}

pub(super) struct ToolChanges {
    desktop: Arc<Desktop>,
    health: watch::Receiver<Health>,
    tools: Vec<Tool>,
}

impl Desktop {
    /// Returns when the client closes its end, or on `stop`.
    pub async fn serve(self, stop: CancellationToken) -> anyhow::Result<()> {
        let handler = Handler::Stdio(Arc::new(self));
        let transport = Mending(AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout()));
        match rmcp::service::serve_server_with_ct(handler, transport, stop).await {
            Ok(running) => running.waiting().await.map(drop).map_err(Into::into),
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
            // The error would repeat the client's message, which may hold SQL.
            Err(_) => anyhow::bail!("the client began with neither initialize nor a request of protocol 2026-07-28"),
        }
    }

    pub(super) fn caller(&self) -> Result<Caller, Failure> {
        self.gateway.caller(&self.identity, self.role.as_deref())
    }

    pub(super) fn tool_changes(self: &Arc<Self>) -> ToolChanges {
        ToolChanges { desktop: self.clone(), health: self.gateway.health(), tools: self.tools() }
    }

    fn tools(&self) -> Vec<Tool> {
        self.caller().map(|caller| tools::list(&caller)).unwrap_or_default()
    }
}

impl ToolChanges {
    /// Waits until the caller's tools differ. False when they never will.
    pub(super) async fn next(&mut self) -> bool {
        // Health changes with the Contract, and when a schema withdraws or restores an operation.
        while self.health.changed().await.is_ok() {
            let earlier = std::mem::replace(&mut self.tools, self.desktop.tools());
            if earlier != self.tools {
                return true;
            }
        }
        false
    }
}
