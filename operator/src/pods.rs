//! Asks a gateway's pods what they serve.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use rowveil_crds::status::Report;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::cache::{Kind, Snapshot};
use crate::objects::ADMIN_PORT;
use crate::verdict::SERVING;
use crate::workload::ENDPOINT_ANNOTATION;

const REPORT_TIMEOUT: Duration = Duration::from_secs(3);
const DRAINING_TIMEOUT: Duration = Duration::from_secs(1);
const ROUTE_TIMEOUT: Duration = Duration::from_millis(250);
/// The operator's own way to a Service may be barred while agents' is open.
const ROUTE_PATIENCE: Duration = Duration::from_secs(5);
/// Anyone who can run a pod can give it the gateway's labels.
const MAX_REPORT_BYTES: u64 = 4 << 20;

pub struct GatewayPod {
    address: Option<IpAddr>,
    /// In the Service.
    pub serving: bool,
    /// Set once it has been told to stop: the end of its grace period.
    pub deleted_by: Option<Timestamp>,
    /// Equal for the pods of one revision of the Deployment.
    pub revision: Option<String>,
    /// The URL that its arguments make it answer.
    pub endpoint: Option<String>,
    /// What Kubernetes says keeps it from running, such as `ImagePullBackOff`.
    pub obstacle: Option<String>,
}

impl GatewayPod {
    pub fn of(pod: &DynamicObject) -> Self {
        fn text<'a>(value: &'a Value, path: &str) -> Option<&'a str> {
            value.pointer(path)?.as_str()
        }
        let list = |path| pod.data.pointer(path).and_then(Value::as_array).into_iter().flatten();
        let condition = |name| list("/status/conditions").find(|condition| text(condition, "/type") == Some(name));
        let running = text(&pod.data, "/status/phase") == Some("Running");
        let waiting = list("/status/containerStatuses")
            .filter_map(|container| text(container, "/state/waiting/reason"))
            .find(|reason| !["ContainerCreating", "PodInitializing"].contains(reason));
        let deleted_by = pod.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        let obstacle = waiting.or_else(|| text(condition("PodScheduled")?, "/reason"));
        Self {
            address: text(&pod.data, "/status/podIP").and_then(|address| address.parse().ok()).filter(|_| running),
            serving: deleted_by.is_none()
                && condition("Ready").is_some_and(|ready| text(ready, "/status") == Some("True")),
            deleted_by,
            revision: pod.labels().get("pod-template-hash").cloned(),
            endpoint: pod.annotations().get(ENDPOINT_ANNOTATION).cloned(),
            obstacle: obstacle.filter(|_| deleted_by.is_none()).map(str::to_owned),
        }
    }

    /// Open connections, and nodes that have not caught up, still bring such a pod calls. One whose node has died
    /// stays in the API for ever.
    pub fn is_draining(&self) -> bool {
        self.address.is_some() && self.deleted_by.is_some_and(|end| Timestamp::now() < end)
    }
}

pub struct Answer {
    pub pod: Arc<GatewayPod>,
    pub report: Option<Report>,
}

pub struct Inquirer(reqwest::Client);

impl Inquirer {
    pub fn new() -> reqwest::Result<Self> {
        let client =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([]);
        // An idle connection to each of thousands of pods would cost more memory than all else.
        client.pool_max_idle_per_host(0).build().map(Self)
    }

    pub async fn ask(&self, snapshot: &Snapshot) -> Vec<Answer> {
        // A pod gives its tools' messages, which quote the policy, only to a caller that has read the Contract.
        let uid = snapshot.owned.get(&Kind::ConfigMap).and_then(|contract| contract.uid.as_deref()).unwrap_or("none");
        let answers =
            snapshot.pods.iter().map(async |pod| Answer { report: self.report(pod, uid).await, pod: pod.clone() });
        futures::future::join_all(answers).await
    }

    async fn report(&self, pod: &GatewayPod, uid: &str) -> Option<Report> {
        let url = format!("http://{}/report", SocketAddr::new(pod.address?, ADMIN_PORT));
        // The address of a pod that has just exited leads nowhere.
        let patience = if pod.deleted_by.is_some() { DRAINING_TIMEOUT } else { REPORT_TIMEOUT };
        let response = self.0.get(url).bearer_auth(uid).timeout(patience).send().await.ok()?;
        response.content_length().filter(|length| *length <= MAX_REPORT_BYTES)?;
        response.json().await.ok()
    }
}

/// A Service refuses connections for a moment after its first pod is ready, and `Ready` must not come before.
#[derive(Default)]
pub enum Route {
    #[default]
    Closed,
    Opening(Instant),
    Open,
}

impl Route {
    pub async fn check(&mut self, snapshot: &Snapshot) {
        let service = snapshot.owned.get(&Kind::Service).and_then(|service| service.address);
        let Some(service) = service.filter(|_| snapshot.pods.iter().any(|pod| pod.serving)) else {
            return *self = Self::Closed;
        };
        let since = match *self {
            Self::Open => return,
            Self::Opening(since) => since,
            // An earlier leader has seen it open.
            Self::Closed
                if snapshot.resources.iter().any(|it| it.ready().is_some_and(|ready| ready.reason == SERVING)) =>
            {
                return *self = Self::Open;
            }
            Self::Closed => Instant::now(),
        };
        *self = Self::Opening(since);
        let connect = tokio::time::timeout(ROUTE_TIMEOUT, TcpStream::connect((service, ADMIN_PORT)));
        if since.elapsed() > ROUTE_PATIENCE || matches!(connect.await, Ok(Ok(_))) {
            *self = Self::Open;
        }
    }
}
