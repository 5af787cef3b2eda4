//! What the watches have seen, by namespace. It keeps only what a reconcile reads, so that thousands of namespaces fit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use rowveil_crds::settings::GatewaySettings;
use rowveil_crds::status::Status;
use rowveil_crds::{DatabaseTool, DisclosurePolicy};
use serde::Deserialize;
use tokio::sync::mpsc::UnboundedSender;

use crate::MANAGER;
use crate::apply::Owned;
use crate::metrics::Metrics;
use crate::objects::{MANAGED_BY, name_of};
use crate::pods::GatewayPod;

/// A list's page is held whole, so its size sets the operator's peak memory.
const PAGE_SIZE: u32 = 50;
const WATCH_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    DatabaseTool,
    DisclosurePolicy,
    GatewaySettings,
    ConfigMap,
    ServiceAccount,
    Role,
    RoleBinding,
    NetworkPolicy,
    Service,
    PodDisruptionBudget,
    Deployment,
    Pod,
}

impl Kind {
    const RESOURCES: [Self; 3] = [Self::DatabaseTool, Self::DisclosurePolicy, Self::GatewaySettings];
    const OWNED: [Self; 8] = [
        Self::ConfigMap,
        Self::ServiceAccount,
        Self::Role,
        Self::RoleBinding,
        Self::NetworkPolicy,
        Self::Service,
        Self::PodDisruptionBudget,
        Self::Deployment,
    ];

    pub fn watched() -> impl Iterator<Item = Self> {
        Self::RESOURCES.into_iter().chain(Self::OWNED).chain([Self::Pod])
    }

    fn describe(self) -> (&'static str, fn(&()) -> ApiResource) {
        match self {
            Self::DatabaseTool => ("DatabaseTool", ApiResource::erase::<DatabaseTool>),
            Self::DisclosurePolicy => ("DisclosurePolicy", ApiResource::erase::<DisclosurePolicy>),
            Self::GatewaySettings => ("GatewaySettings", ApiResource::erase::<GatewaySettings>),
            Self::ConfigMap => ("ConfigMap", ApiResource::erase::<ConfigMap>),
            Self::ServiceAccount => ("ServiceAccount", ApiResource::erase::<ServiceAccount>),
            Self::Role => ("Role", ApiResource::erase::<Role>),
            Self::RoleBinding => ("RoleBinding", ApiResource::erase::<RoleBinding>),
            Self::NetworkPolicy => ("NetworkPolicy", ApiResource::erase::<NetworkPolicy>),
            Self::Service => ("Service", ApiResource::erase::<Service>),
            Self::PodDisruptionBudget => ("PodDisruptionBudget", ApiResource::erase::<PodDisruptionBudget>),
            Self::Deployment => ("Deployment", ApiResource::erase::<Deployment>),
            Self::Pod => ("Pod", ApiResource::erase::<Pod>),
        }
    }

    pub fn name(self) -> &'static str {
        self.describe().0
    }

    pub fn api_version(self) -> String {
        self.describe().1(&()).api_version
    }

    /// The API of one namespace, or of all.
    pub fn api(self, client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
        let resource = self.describe().1(&());
        match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        }
    }
}

/// A resource that a user wrote.
pub struct Resource {
    pub kind: Kind,
    pub metadata: ObjectMeta,
    pub status: Status,
    /// JSON text: a tenth of the parsed form's size, and one that does not parse fails alone.
    pub spec: Box<str>,
}

impl Resource {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn ready(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.type_ == "Ready")
    }
}

#[derive(Clone)]
enum Entry {
    Resource(Arc<Resource>),
    Owned(Arc<Owned>),
    Pod(Arc<GatewayPod>),
}

impl Entry {
    /// `None` for an object that is on its way out, unless it is a pod, which serves while it drains.
    fn of(kind: Kind, object: DynamicObject) -> Option<Self> {
        if kind == Kind::Pod {
            return Some(Self::Pod(Arc::new(GatewayPod::of(&object))));
        }
        if object.metadata.deletion_timestamp.is_some() {
            return None;
        }
        if !Kind::RESOURCES.contains(&kind) {
            return Some(Self::Owned(Arc::new(Owned::of(kind, object))));
        }
        let status = object.data.get("status").and_then(|status| Status::deserialize(status).ok()).unwrap_or_default();
        let spec = object.data.get("spec").map_or_else(|| "{}".to_owned(), ToString::to_string).into();
        let metadata = ObjectMeta { managed_fields: None, annotations: None, labels: None, ..object.metadata };
        Some(Self::Resource(Arc::new(Resource { kind, metadata, status, spec })))
    }
}

/// One namespace at one moment.
#[derive(Default)]
pub struct Snapshot {
    pub resources: Vec<Arc<Resource>>,
    pub owned: BTreeMap<Kind, Arc<Owned>>,
    pub pods: Vec<Arc<GatewayPod>>,
}

type Namespaces = HashMap<String, BTreeMap<(Kind, String), Entry>>;

pub enum Change {
    /// One watch has finished its first list.
    Listed,
    In(String),
}

#[derive(Default)]
pub struct Cache(Mutex<Namespaces>);

impl Cache {
    fn lock(&self) -> MutexGuard<'_, Namespaces> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn holds(&self, namespace: &str) -> bool {
        self.lock().contains_key(namespace)
    }

    pub fn snapshot(&self, namespace: &str) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for ((kind, _), entry) in self.lock().get(namespace).into_iter().flatten() {
            match entry.clone() {
                Entry::Resource(resource) => snapshot.resources.push(resource),
                Entry::Owned(owned) => drop(snapshot.owned.insert(*kind, owned)),
                Entry::Pod(pod) => snapshot.pods.push(pod),
            }
        }
        snapshot
    }

    pub fn resources(&self) -> Vec<Arc<Resource>> {
        let namespaces = self.lock();
        let entries = namespaces.values().flat_map(BTreeMap::values);
        entries
            .filter_map(|entry| if let Entry::Resource(resource) = entry { Some(resource.clone()) } else { None })
            .collect()
    }

    fn set(&self, namespace: &str, key: (Kind, String), entry: Option<Entry>) {
        let mut namespaces = self.lock();
        let entries = namespaces.entry(namespace.to_owned()).or_default();
        match entry {
            Some(entry) => entries.insert(key, entry),
            None => entries.remove(&key),
        };
        if entries.is_empty() {
            namespaces.remove(namespace);
        }
    }

    /// Swaps in a whole list, and returns the namespaces that it touched.
    fn replace(&self, kind: Kind, scope: Option<&str>, listed: Vec<(String, String, Entry)>) -> BTreeSet<String> {
        let mut namespaces = self.lock();
        let mut touched = BTreeSet::new();
        for (namespace, entries) in namespaces.iter_mut().filter(|(name, _)| scope.is_none_or(|scope| scope == *name)) {
            entries.retain(|(held, _), _| *held != kind);
            touched.insert(namespace.clone());
        }
        for (namespace, name, entry) in listed {
            namespaces.entry(namespace.clone()).or_default().insert((kind, name), entry);
            touched.insert(namespace);
        }
        namespaces.retain(|_, entries| !entries.is_empty());
        touched
    }

    /// Keeps the objects of `kind` current, in one namespace or in all.
    pub async fn follow(
        &self,
        client: &Client,
        kind: Kind,
        scope: Option<&str>,
        metrics: &Metrics,
        changes: UnboundedSender<Change>,
    ) {
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        if !Kind::RESOURCES.contains(&kind) {
            config = config.labels(&format!("{MANAGED_BY}={MANAGER}"));
        }
        if Kind::OWNED.contains(&kind) {
            // The operator's role covers objects of this name only.
            config = config.fields(&format!("metadata.name={}", name_of(kind)));
        }
        let mut events = watcher(kind.api(client, scope), config).boxed();
        let mut listed = Vec::new();
        let mut first_list = Some(Change::Listed);
        while let Some(event) = events.next().await {
            let touched = match event {
                Ok(Event::Init) => {
                    listed.clear();
                    continue;
                }
                Ok(Event::InitApply(object)) => {
                    let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
                    listed.extend(Entry::of(kind, object).map(|entry| (namespace, name, entry)));
                    continue;
                }
                Ok(Event::InitDone) => self.replace(kind, scope, std::mem::take(&mut listed)),
                Ok(Event::Apply(object)) => {
                    let namespace = object.namespace().unwrap_or_default();
                    self.set(&namespace, (kind, object.name_any()), Entry::of(kind, object));
                    [namespace].into()
                }
                Ok(Event::Delete(object)) => {
                    let namespace = object.namespace().unwrap_or_default();
                    self.set(&namespace, (kind, object.name_any()), None);
                    [namespace].into()
                }
                Err(error) => {
                    metrics.watch_errors.get_or_create(&[("kind", kind.name())]).inc();
                    tracing::warn!(kind = kind.name(), %error, "a watch failed");
                    // No longer, since a tighter policy waits on this.
                    tokio::time::sleep(WATCH_RETRY).await;
                    continue;
                }
            };
            for change in touched.into_iter().map(Change::In).chain(first_list.take()) {
                let _ = changes.send(change);
            }
        }
    }
}
