//! Writes a verdict as kstatus conditions, with an event at each transition.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::{Patch, PatchParams};
use kube::runtime::events::{Event, EventType};
use rowveil_crds::status::Status;
use serde_json::json;

use crate::MANAGER;
use crate::cache::{Kind, Resource};
use crate::plan::Plan;
use crate::reconcile::Operator;
use crate::verdict::{PROGRESSING, SCALED_TO_ZERO, Verdict};

/// Only an edit of a resource cures these, so a deployment tool need not wait.
const STALLED: [&str; 4] = ["InvalidSpec", "PolicyInvalid", "NameConflict", "ContractTooLarge"];
/// The most that an event's note holds.
const MAX_MESSAGE_BYTES: usize = 1024;

pub fn build(resource: &Resource, verdict: &Verdict, plan: &Plan) -> Status {
    let (reason, message) = match verdict {
        Ok(ready) => *ready,
        Err(problem) => (&*problem.reason, &*problem.message),
    };
    let condition = |name: &str, holds: bool| {
        let status = if holds { "True" } else { "False" };
        let unchanged = resource.status.conditions.iter().find(|old| old.type_ == name && old.status == status);
        Condition {
            type_: name.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message.get(..message.floor_char_boundary(MAX_MESSAGE_BYTES)).unwrap_or_default().to_owned(),
            observed_generation: resource.metadata.generation,
            last_transition_time: unchanged
                .map_or_else(|| Time(jiff::Timestamp::now()), |old| old.last_transition_time.clone()),
        }
    };
    let mut conditions = vec![condition("Ready", verdict.is_ok())];
    if verdict.is_err() && reason != SCALED_TO_ZERO {
        conditions.push(condition(if STALLED.contains(&reason) { "Stalled" } else { "Reconciling" }, true));
    }
    let served = plan.contract.tools.get(resource.name());
    let (has_endpoint, policy_version) = match resource.kind {
        Kind::DatabaseTool => (served.is_some(), served.and_then(|tool| Some(&plan.contract.policy_of(tool)?.version))),
        Kind::DisclosurePolicy => (false, plan.policy_versions.get(resource.name())),
        _ => (!plan.policy_refs.is_empty(), None),
    };
    Status {
        observed_generation: resource.metadata.generation,
        conditions,
        endpoint: has_endpoint.then(|| plan.endpoint()),
        policy_version: policy_version.cloned(),
    }
}

pub async fn write(operator: &Operator, resource: &Resource, status: &Status) -> kube::Result<()> {
    let (kind, name, metadata) = (resource.kind, resource.name(), &resource.metadata);
    // With the version as a precondition, a stale cache repeats no write and no event.
    let patch = json!({
        "apiVersion": kind.api_version(),
        "kind": kind.name(),
        "metadata": {"name": name, "resourceVersion": metadata.resource_version},
        "status": status,
    });
    operator.metrics.count_write(kind.name());
    let api = kind.api(&operator.client, metadata.namespace.as_deref());
    match api.patch_status(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(patch)).await {
        Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => return Ok(()),
        outcome => outcome?,
    };

    let Some(ready) = status.conditions.first() else { return Ok(()) };
    let new_version =
        status.policy_version.as_ref().filter(|_| status.policy_version != resource.status.policy_version);
    if resource.ready().is_some_and(|old| old.reason == ready.reason) && new_version.is_none() {
        return Ok(());
    }
    tracing::info!(
        namespace = metadata.namespace,
        kind = kind.name(),
        name,
        ready = ready.status,
        reason = ready.reason,
        "transition"
    );
    let normal = ready.status == "True" || [PROGRESSING, SCALED_TO_ZERO].contains(&&*ready.reason);
    let event = Event {
        type_: if normal { EventType::Normal } else { EventType::Warning },
        reason: ready.reason.clone(),
        note: Some(match &status.policy_version {
            Some(version) if ready.status == "True" => format!("{} (policy version {version})", ready.message),
            _ => ready.message.clone(),
        }),
        action: "Reconcile".to_owned(),
        secondary: None,
    };
    let reference = ObjectReference {
        api_version: Some(kind.api_version()),
        kind: Some(kind.name().to_owned()),
        name: metadata.name.clone(),
        namespace: metadata.namespace.clone(),
        uid: metadata.uid.clone(),
        ..Default::default()
    };
    operator.metrics.count_write("Event");
    if let Err(error) = operator.recorder().publish(&event, &reference).await {
        tracing::debug!(%error, "an event was not recorded");
    }
    Ok(())
}
