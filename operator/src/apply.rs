//! Makes a namespace's objects match the plan. It writes only what changed, and only to objects of its own.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use rowveil_crds::status::Problem;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::MANAGER;
use crate::cache::{Kind, Snapshot};
use crate::objects::{self, KEYS_SECRET, MANAGED_BY, name_of};
use crate::plan::Plan;
use crate::reconcile::Operator;
use crate::verdict::PROGRESSING;
use crate::workload::{Replicas, Rollout};

type Fingerprint = [u8; 32];

fn fingerprint(value: &impl serde::Serialize) -> Fingerprint {
    Sha256::digest(serde_json::to_vec(value).unwrap_or_default()).into()
}

/// A live object that the operator made.
pub struct Owned {
    pub uid: Option<String>,
    version: Option<String>,
    /// Of everything that someone could edit, so a change of status alone is not drift.
    content: Fingerprint,
    rollout: Option<Rollout>,
    /// A Service's address.
    pub address: Option<IpAddr>,
}

impl Owned {
    pub fn of(kind: Kind, mut object: DynamicObject) -> Self {
        let rollout = (kind == Kind::Deployment).then(|| Rollout::of(&object));
        if let Some(fields) = object.data.as_object_mut() {
            fields.remove("status");
        }
        object.data.sort_all_objects();
        // The Deployment's controller counts revisions in an annotation.
        object.annotations_mut().retain(|key, _| key.starts_with("rowveil.dev/"));
        let content = fingerprint(&(
            object.uid(),
            object.labels(),
            object.annotations(),
            object.owner_references(),
            &object.data,
        ));
        let address = object.data.pointer("/spec/clusterIP").and_then(|address| address.as_str()?.parse().ok());
        Self { uid: object.metadata.uid, version: object.metadata.resource_version, content, rollout, address }
    }
}

/// For each kind, what was last sent and what the API server made of it.
#[derive(Default)]
pub struct Applied(BTreeMap<Kind, (Fingerprint, Fingerprint)>);

pub struct Applier<'a> {
    pub operator: &'a Operator,
    pub namespace: &'a str,
    pub snapshot: &'a Snapshot,
    pub applied: &'a mut Applied,
}

impl Applier<'_> {
    /// Returns the Deployment's state, or `None` in a namespace with no tool. It stops at the first failure, so no
    /// pod runs under an account or a role that someone else made.
    pub async fn converge(mut self, plan: &Plan) -> Result<Option<Rollout>, Problem> {
        let tools: Vec<_> = self
            .snapshot
            .resources
            .iter()
            .map(Arc::as_ref)
            .filter(|resource| resource.kind == Kind::DatabaseTool)
            .collect();
        let mut rollout = self.cached(Kind::Deployment).and_then(|deployment| deployment.rollout.clone());
        let mut kinds = Vec::new();
        if !tools.is_empty() {
            let replicas = Replicas::new(plan, rollout.as_ref());
            for (kind, object) in objects::build(plan, &self.operator.defaults, &tools, replicas) {
                if kind != Kind::ConfigMap && plan.settings_unreadable {
                    return Err(Problem::new("ApplyFailed", "the namespace's GatewaySettings cannot be read"));
                }
                // Keys that vanish under a running gateway are reported, not replaced: new ones would void every
                // token and audit record.
                let mounted = rollout.as_ref().and_then(|rollout| rollout.keys_secret.as_deref());
                if kind == Kind::Deployment && plan.keys_secret() == KEYS_SECRET && mounted != Some(KEYS_SECRET) {
                    self.create_keys(plan).await?;
                }
                rollout = self.ensure(kind, object).await?.rollout.clone().or(rollout);
                kinds.push(kind);
            }
        }
        for (kind, owned) in &self.snapshot.owned {
            if !kinds.contains(kind) {
                self.delete(*kind, owned).await?;
            }
        }
        Ok(rollout.filter(|_| !tools.is_empty()))
    }

    fn cached(&self, kind: Kind) -> Option<Arc<Owned>> {
        self.snapshot.owned.get(&kind).cloned()
    }

    async fn ensure(&mut self, kind: Kind, mut object: Value) -> Result<Arc<Owned>, Problem> {
        let (api, name) = (kind.api(&self.operator.client, Some(self.namespace)), name_of(kind));
        let failed = |error| api_problem(kind.name(), name, error);
        let sent = fingerprint(&object);
        let expected = self.applied.0.get(&kind).filter(|(last, _)| *last == sent).map(|(_, content)| *content);
        let mut live = self.cached(kind);
        // The cache may be behind our own write, and it never holds a stranger's object.
        if live.as_ref().is_none_or(|live| expected.is_some_and(|content| content != live.content)) {
            let found = api.get_opt(name).await.map_err(failed)?;
            if found.as_ref().is_some_and(|found| !is_ours(found)) {
                let message =
                    format!("the {} {name:?} exists and is not the operator's; rename or delete it", kind.name());
                return Err(Problem::new("ObjectConflict", message));
            }
            live = found.map(|found| Arc::new(Owned::of(kind, found)));
        }
        if let Some(live) = &live {
            if expected == Some(live.content) {
                return Ok(live.clone());
            }
            objects::merge(&mut object, json!({"metadata": {"uid": live.uid}}));
        }

        // The count was decided from the cached Deployment, and an autoscaler may have written since.
        let sets_count = object.pointer("/spec/replicas").is_some() && live.is_some();
        if let Some(cached) = self.cached(kind).filter(|_| sets_count) {
            objects::merge(&mut object, json!({"metadata": {"resourceVersion": cached.version}}));
        }

        self.operator.metrics.count_write(kind.name());
        let parameters = PatchParams::apply(MANAGER).force();
        let mut outcome = api.patch(name, &parameters, &Patch::Apply(&object)).await;
        if live.is_some() && matches!(&outcome, Err(kube::Error::Api(status)) if status.is_invalid()) {
            // An entry that someone else put in a list can clash with ours, as a renumbered port does. A merge
            // patch replaces lists whole.
            let repair = PatchParams { field_manager: Some(format!("{MANAGER}-repair")), ..Default::default() };
            if let Ok(repaired) = api.patch(name, &repair, &Patch::Merge(without_replicas(&object))).await {
                objects::merge(&mut object, json!({"metadata": {"resourceVersion": repaired.resource_version()}}));
                outcome = api.patch(name, &parameters, &Patch::Apply(&object)).await;
            }
        }
        if matches!(&outcome, Err(kube::Error::Api(status)) if status.is_conflict()) {
            return Err(Problem::new(PROGRESSING, format!("the {} changed while it was being applied", kind.name())));
        }
        let result = Owned::of(kind, outcome.map_err(failed)?);
        if live.is_none_or(|live| live.content != result.content) {
            tracing::info!(namespace = self.namespace, kind = kind.name(), "applied");
        }
        self.applied.0.insert(kind, (sent, result.content));
        Ok(Arc::new(result))
    }

    async fn delete(&mut self, kind: Kind, owned: &Owned) -> Result<(), Problem> {
        let preconditions = Preconditions { uid: owned.uid.clone(), resource_version: None };
        let parameters = DeleteParams::background().preconditions(preconditions);
        self.applied.0.remove(&kind);
        self.operator.metrics.count_write(kind.name());
        match kind.api(&self.operator.client, Some(self.namespace)).delete(name_of(kind), &parameters).await {
            Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => {}
            Err(error) => return Err(api_problem(kind.name(), name_of(kind), error)),
            Ok(_) => tracing::info!(namespace = self.namespace, kind = kind.name(), "deleted"),
        }
        Ok(())
    }

    /// The Secret has no owner and no label that a pruner would follow, so it outlives the tools.
    async fn create_keys(&self, plan: &Plan) -> Result<(), Problem> {
        if plan.settings.keys_secret_ref.is_some() {
            return Ok(());
        }
        let mut key = [0; 32];
        aws_lc_rs::rand::fill(&mut key).map_err(|_| Problem::new("ApplyFailed", "the system gave no random bytes"))?;
        let mut secret = Secret::default();
        secret.metadata.name = Some(KEYS_SECRET.to_owned());
        secret.string_data = Some([("key-1".to_owned(), base64::engine::general_purpose::STANDARD.encode(key))].into());
        let parameters = PostParams { field_manager: Some(MANAGER.to_owned()), ..Default::default() };
        self.operator.metrics.count_write("Secret");
        match Api::<Secret>::namespaced(self.operator.client.clone(), self.namespace).create(&parameters, &secret).await
        {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            Err(error) => return Err(api_problem("Secret", KEYS_SECRET, error)),
            Ok(_) => tracing::info!(namespace = self.namespace, "created the keys; back them up"),
        }
        Ok(())
    }
}

/// An edit may remove the label, and a restore from backup the field managers.
fn is_ours(object: &DynamicObject) -> bool {
    object.labels().get(MANAGED_BY).is_some_and(|manager| manager == MANAGER)
        || object.managed_fields().iter().any(|entry| entry.manager.as_deref() == Some(MANAGER))
}

fn without_replicas(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
        spec.remove("replicas");
    }
    object
}

fn api_problem(kind: &str, name: &str, error: kube::Error) -> Problem {
    let cause = match error {
        kube::Error::Api(status) => status.message,
        _ => "the API server did not answer".to_owned(),
    };
    Problem::new("ApplyFailed", format!("the {kind} {name:?} could not be written: {cause}"))
}
