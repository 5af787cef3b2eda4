//! The gateway's Deployment: what the operator writes, and what it reads back.

use kube::ResourceExt;
use kube::api::DynamicObject;
use rowveil_crds::settings::{Mount, SECRETS_FOLDER};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::MANAGER;
use crate::objects::{ADMIN_PORT, MCP_PORT, NAME, labels, merge};
use crate::plan::{Defaults, Plan};

/// The settings' count when it was last applied. A different count there is a change that the user means.
const CONFIGURED_REPLICAS: &str = "rowveil.dev/configured-replicas";
const KEYS_ANNOTATION: &str = "rowveil.dev/keys-secret";
pub const ENDPOINT_ANNOTATION: &str = "rowveil.dev/endpoint";
const DEFAULT_REPLICAS: i64 = 2;

/// What a live Deployment says.
#[derive(Clone, Debug, Default)]
pub struct Rollout {
    pub replicas: i64,
    /// Every pod is of the current template.
    pub complete: bool,
    /// Why pods cannot be created.
    pub failure: Option<String>,
    pub keys_secret: Option<String>,
    configured_replicas: Option<i64>,
    scaled_by_another: bool,
}

impl Rollout {
    pub fn of(deployment: &DynamicObject) -> Self {
        let number = |path| deployment.data.pointer(path).and_then(Value::as_i64).unwrap_or_default();
        let replicas = number("/spec/replicas");
        let conditions = deployment.data.pointer("/status/conditions").and_then(Value::as_array);
        let failure = conditions
            .into_iter()
            .flatten()
            .find(|condition| condition.get("type").is_some_and(|name| name == "ReplicaFailure"));
        let mut others = deployment.managed_fields().iter().filter(|entry| entry.manager.as_deref() != Some(MANAGER));
        Self {
            replicas,
            complete: Some(number("/status/observedGeneration")) >= deployment.metadata.generation
                && ["/status/replicas", "/status/updatedReplicas", "/status/availableReplicas"].map(number)
                    == [replicas; 3],
            // The message names a different pod at each attempt; its end holds the cause.
            failure: failure
                .and_then(|condition| condition.get("message")?.as_str())
                .map(|message| message.split_once(" is forbidden: ").map_or(message, |(_, cause)| cause).to_owned()),
            keys_secret: deployment.annotations().get(KEYS_ANNOTATION).cloned(),
            configured_replicas: deployment.annotations().get(CONFIGURED_REPLICAS).and_then(|count| count.parse().ok()),
            scaled_by_another: others.any(|entry| {
                entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:replicas").is_some())
            }),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Replicas {
    configured: i64,
    /// `None` leaves the count to whoever scaled the Deployment.
    applied: Option<i64>,
    pub running: i64,
}

impl Replicas {
    pub fn new(plan: &Plan, live: Option<&Rollout>) -> Self {
        let configured = plan.settings.replicas.map_or(DEFAULT_REPLICAS, i64::from);
        match live.filter(|live| live.scaled_by_another && live.configured_replicas == Some(configured)) {
            Some(live) => Self { configured, applied: None, running: live.replicas },
            None => Self { configured, applied: Some(configured), running: configured },
        }
    }
}

pub fn deployment(plan: &Plan, defaults: &Defaults, replicas: Replicas) -> Value {
    let settings = &plan.settings;
    let (volumes, mounts) = volumes(plan);
    let mut pod_labels = json!(defaults.pod_labels);
    merge(&mut pod_labels, labels());
    let mut pod_annotations = defaults.pod_annotations.clone();
    pod_annotations.insert(ENDPOINT_ANNOTATION.to_owned(), plan.endpoint());
    let spread = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(|key| {
        json!({
            "maxSkew": 1,
            "topologyKey": key,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": labels()},
            "matchLabelKeys": ["pod-template-hash"],
        })
    });
    let probe = |path: &str, period: u32, failures: u32| {
        json!({
            "httpGet": {"path": path, "port": "admin"},
            "periodSeconds": period,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        })
    };
    let container = json!({
        "name": "gateway",
        "image": defaults.image,
        "imagePullPolicy": defaults.image_pull_policy,
        "command": ["rowveil"],
        "args": arguments(plan),
        "env": environment(plan),
        "ports": [
            {"name": "mcp", "containerPort": MCP_PORT, "protocol": "TCP"},
            {"name": "admin", "containerPort": ADMIN_PORT, "protocol": "TCP"},
        ],
        "readinessProbe": probe("/readyz", 1, 3),
        "livenessProbe": probe("/healthz", 3, 6),
        "resources": settings.resources,
        "volumeMounts": mounts,
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    json!({
        "metadata": {"annotations": {
            CONFIGURED_REPLICAS: replicas.configured.to_string(),
            KEYS_ANNOTATION: plan.keys_secret(),
        }},
        "spec": {
            "replicas": replicas.applied,
            "revisionHistoryLimit": 2,
            "selector": {"matchLabels": labels()},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}},
            "template": {
                "metadata": {"labels": pod_labels, "annotations": pod_annotations},
                "spec": {
                    "serviceAccountName": NAME,
                    "enableServiceLinks": false,
                    "terminationGracePeriodSeconds": grace_seconds(plan),
                    "imagePullSecrets": defaults.image_pull_secrets,
                    "priorityClassName": defaults.priority_class_name,
                    "nodeSelector": settings.node_selector,
                    "tolerations": settings.tolerations,
                    "affinity": settings.affinity,
                    "topologySpreadConstraints":
                        settings.topology_spread_constraints.as_ref().map_or_else(|| json!(spread), |own| json!(own)),
                    "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                    "containers": [container],
                    "volumes": volumes,
                },
            },
        },
    })
}

/// Time for the drain delay and the longest call. In whole minutes, so that most changes of a timeout roll no pod.
fn grace_seconds(plan: &Plan) -> u64 {
    // The longest that two valid timeouts can take. A tool with more is withdrawn.
    (plan.longest_call.as_secs().min(2 * 86_400) + 20).next_multiple_of(60)
}

fn arguments(plan: &Plan) -> Vec<String> {
    let settings = &plan.settings;
    let mut arguments = vec![
        "serve".to_owned(),
        "--cluster".to_owned(),
        format!("--listen=0.0.0.0:{MCP_PORT}"),
        format!("--admin=0.0.0.0:{ADMIN_PORT}"),
        // Long enough for every node to stop routing to a pod that is going.
        "--drain-delay=5s".to_owned(),
        format!("--keys-secret={}", plan.keys_secret()),
    ];
    arguments.extend(settings.public_url.iter().map(|url| format!("--public-url={}", url.0)));
    if let Some(tls) = &settings.tls {
        arguments.push(format!("--tls-secret={}", tls.secret_name));
        arguments.push(format!("--tls-cert={SECRETS_FOLDER}/{}/tls.crt", tls.secret_name));
        arguments.push(format!("--tls-key={SECRETS_FOLDER}/{}/tls.key", tls.secret_name));
    }
    if let Some(audit) = &settings.audit {
        let entry = &audit.url_secret_key_ref;
        arguments.push(format!("--audit-secret={}/{}", entry.name, entry.key));
        arguments
            .extend(audit.retention.map(|retention| format!("--audit-secret-retention={}", String::from(retention))));
    }
    arguments
}

fn environment(plan: &Plan) -> Vec<Value> {
    let telemetry = plan.settings.telemetry.clone().unwrap_or_default();
    let mut variables = Vec::new();
    variables.extend(telemetry.log_level.map(|level| json!({"name": "ROWVEIL_LOG", "value": level})));
    if let Some(endpoint) = telemetry.otlp_endpoint {
        let resource = format!("k8s.namespace.name={}", plan.contract.namespace);
        variables.push(json!({"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": endpoint}));
        variables.push(json!({"name": "OTEL_RESOURCE_ATTRIBUTES", "value": resource}));
    }
    variables
}

/// Every mount is optional, so that one tool's missing Secret blocks no pod.
fn volumes(plan: &Plan) -> (Vec<Value>, Vec<Value>) {
    let volume = |mount: &Mount| {
        let (kind, source) = match mount {
            Mount::Secret(name) => ("secret", json!({"secretName": name, "optional": true})),
            Mount::ConfigMap(name) => ("configMap", json!({"name": name, "optional": true})),
        };
        // An object's name may be too long for a volume's, or hold a dot.
        let name = format!("{}-{:.12}", kind.to_lowercase(), hex::encode(Sha256::digest(mount.folder())));
        (json!({"name": name, kind: source}), json!({"name": name, "mountPath": mount.folder(), "readOnly": true}))
    };
    plan.mounts.iter().map(volume).unzip()
}
