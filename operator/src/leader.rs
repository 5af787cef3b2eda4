//! Leader election, on a Lease in the operator's own namespace.

use std::time::Duration;

use kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use tokio::time::{sleep, timeout};

use crate::MANAGER;

const LEASE_SECONDS: u64 = 15;
const RENEW_BEFORE_SECONDS: u64 = 8;
const LOOK_AGAIN: Duration = Duration::from_secs(2);

pub struct Election {
    client: Client,
    identity: String,
    lease: Option<LeaseManager>,
}

impl Election {
    pub fn new(client: Client, identity: String) -> Self {
        Self { client, identity, lease: None }
    }

    pub async fn win(&mut self) {
        loop {
            // A waiting manager sleeps until the lease would expire. A new one sees at once that the leader resigned.
            match timeout(LOOK_AGAIN, self.stand()).await {
                Ok(Ok(true)) => return,
                Ok(Ok(false)) | Err(_) => {}
                Ok(Err(error)) => {
                    tracing::warn!(%error, "cannot take part in the leader election");
                    sleep(LOOK_AGAIN).await;
                }
            }
        }
    }

    async fn stand(&mut self) -> Result<bool, LeaseManagerError> {
        let lease = LeaseManagerBuilder::new(self.client.clone(), MANAGER)
            .with_namespace(self.client.default_namespace())
            .with_identity(&self.identity)
            .with_duration(LEASE_SECONDS)
            .with_grace(RENEW_BEFORE_SECONDS)
            .build()
            .await?;
        self.lease.insert(lease).changed().await
    }

    /// Renews the lease until another replica holds it.
    pub async fn lost(&self) {
        let Some(lease) = &self.lease else { return };
        loop {
            match lease.changed().await {
                Ok(false) => return,
                Ok(true) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot renew the lease");
                    sleep(LOOK_AGAIN).await;
                }
            }
        }
    }

    /// Lets another replica take over without waiting for the lease to expire.
    pub async fn resign(&self) {
        if let Some(lease) = &self.lease
            && !matches!(timeout(LOOK_AGAIN, lease.release()).await, Ok(Ok(())))
        {
            tracing::warn!("the lease was not released, and will expire");
        }
    }
}
