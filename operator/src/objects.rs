//! The objects that make up a namespace's gateway. Nothing here does I/O.

use rowveil_crds::settings::{CONTRACT_CONFIG_MAP, CONTRACT_KEY, REPLICAS_KEY};
use serde_json::{Value, json};

use crate::MANAGER;
use crate::cache::{Kind, Resource};
use crate::plan::{Defaults, Plan};
use crate::workload::{self, Replicas};

pub const NAME: &str = "rowveil";
pub const KEYS_SECRET: &str = "rowveil-keys";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const MCP_PORT: u16 = 8080;
pub const ADMIN_PORT: u16 = 9090;

pub fn name_of(kind: Kind) -> &'static str {
    if kind == Kind::ConfigMap { CONTRACT_CONFIG_MAP } else { NAME }
}

pub fn labels() -> Value {
    json!({"app.kubernetes.io/name": NAME, "app.kubernetes.io/component": "gateway", MANAGED_BY: MANAGER})
}

/// In the order to apply them: the Contract first, since a tighter policy must wait for nothing, and the pods last.
pub fn build(plan: &Plan, defaults: &Defaults, tools: &[&Resource], replicas: Replicas) -> Vec<(Kind, Value)> {
    let ports = |port: u16| json!([{"protocol": "TCP", "port": port}]);
    let admin_peers = Some(&defaults.admin_peers).filter(|peers| !peers.is_empty());
    let network_policy = json!({"spec": {
        "podSelector": {"matchLabels": labels()},
        "policyTypes": ["Ingress"],
        "ingress": [
            {"ports": ports(MCP_PORT), "from": plan.settings.allow_from},
            {"ports": ports(ADMIN_PORT), "from": admin_peers},
        ],
    }});
    let bodies = [
        (
            Kind::ConfigMap,
            json!({"data": {CONTRACT_KEY: plan.contract.to_json(), REPLICAS_KEY: replicas.running.to_string()}}),
        ),
        (Kind::ServiceAccount, json!({})),
        (
            Kind::Role,
            json!({"rules": [{
                "apiGroups": [""],
                "resources": ["configmaps"],
                "resourceNames": [CONTRACT_CONFIG_MAP],
                "verbs": ["get", "list", "watch"],
            }]}),
        ),
        (
            Kind::RoleBinding,
            json!({
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": NAME},
                "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": plan.contract.namespace}],
            }),
        ),
        (Kind::NetworkPolicy, network_policy),
        (
            Kind::Service,
            json!({"spec": {"selector": labels(), "ports": [
                {
                    "name": "mcp",
                    "protocol": "TCP",
                    "port": MCP_PORT,
                    "targetPort": "mcp",
                    "appProtocol": if plan.settings.tls.is_some() { "https" } else { "http" },
                },
                {"name": "admin", "protocol": "TCP", "port": ADMIN_PORT, "targetPort": "admin"},
            ]}}),
        ),
        (
            Kind::PodDisruptionBudget,
            json!({"spec": {
                "selector": {"matchLabels": labels()},
                "maxUnavailable": 1,
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
            }}),
        ),
        (Kind::Deployment, workload::deployment(plan, defaults, replicas)),
    ];

    // With every tool as an owner, the gateway goes with the last of them even when no operator runs, and no
    // finalizer is needed.
    let api_version = Kind::DatabaseTool.api_version();
    let owner = |tool: &&Resource| json!({"apiVersion": api_version, "kind": tool.kind.name(), "name": tool.name(), "uid": tool.metadata.uid});
    let owners: Value = tools.iter().map(owner).collect();
    let restricted = admin_peers.is_some() || plan.settings.allow_from.is_some();
    let wanted = |(kind, _): &(Kind, Value)| *kind != Kind::NetworkPolicy || restricted;
    let complete = |(kind, body): (Kind, Value)| {
        let mut object = json!({
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "metadata": {"name": name_of(kind), "labels": labels(), "ownerReferences": owners},
        });
        merge(&mut object, body);
        drop_nulls(&mut object);
        (kind, object)
    };
    bodies.into_iter().filter(wanted).map(complete).collect()
}

pub fn merge(target: &mut Value, addition: Value) {
    match (target, addition) {
        (Value::Object(target), Value::Object(addition)) => {
            addition.into_iter().for_each(|(key, value)| merge(target.entry(key).or_insert(Value::Null), value));
        }
        (target, addition) => *target = addition,
    }
}

/// Applying a null would claim its field.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
