//! Leader election, on a Lease in the operator's own namespace.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::MANAGER;

const LEASE_SECONDS: u64 = 15;
const RENEW_BEFORE_SECONDS: u64 = 10;
/// How long a renewal lets the leader act. It ends before another replica may take the lease.
const TERM: Duration = Duration::from_secs(LEASE_SECONDS - 2);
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

    /// Renews the lease until another replica holds it, or may be about to.
    pub async fn lost(&self) {
        tokio::select! {
            () = self.deposed() => {}
            () = self.lapsed() => {}
        }
    }

    /// The manager does not say when it renews, and its requests can hang, so this reads the lease itself.
    async fn lapsed(&self) {
        let mut deadline = Instant::now() + TERM;
        while Instant::now() < deadline {
            if let Ok(Some(age)) = timeout_at(deadline, self.since_renewal()).await {
                deadline = Instant::now() + TERM.saturating_sub(age);
            }
            sleep(LOOK_AGAIN.min(deadline.saturating_duration_since(Instant::now()))).await;
        }
    }

    async fn since_renewal(&self) -> Option<Duration> {
        let lease = Api::<Lease>::default_namespaced(self.client.clone()).get(MANAGER).await.ok()?;
        let own = lease.spec.filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))?;
        Some(Duration::try_from(Timestamp::now().duration_since(own.renew_time?.0)).unwrap_or_default())
    }

    async fn deposed(&self) {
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
