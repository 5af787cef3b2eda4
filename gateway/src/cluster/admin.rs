//! The admin port: probes, metrics and the operator's report. Without a credential it shows no SQL, rule or data.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router, extract};
use rowveil_crds::status::{Problem, Report};

use super::contract::Delivery;
use super::mounts::Mounts;
use crate::call::{Gateway, Reason, ToolHealth};
use crate::telemetry::metrics;

const KEYS_CHANGED: &str = "a key in the Secret was replaced; the gateway's pods restart to load it";
const WITHHELD: &str = "the details are only for the DatabaseTool's status";

pub(super) struct State {
    mounts: Mounts,
    gateway: OnceLock<Arc<Gateway>>,
    listening: AtomicBool,
    delivery: ArcSwap<Delivery>,
}

impl State {
    pub fn new(mounts: Mounts) -> Self {
        Self { mounts, gateway: OnceLock::new(), listening: false.into(), delivery: ArcSwap::default() }
    }

    pub fn set_gateway(&self, gateway: Arc<Gateway>) {
        let _ = self.gateway.set(gateway);
    }

    pub fn set_listening(&self) {
        self.listening.store(true, Ordering::Relaxed);
    }

    pub fn set_delivery(&self, delivery: Delivery) {
        self.delivery.store(Arc::new(delivery));
    }

    fn keys_changed(&self) -> bool {
        self.gateway.get().is_some_and(|gateway| self.mounts.replaced(&gateway.keys))
    }
}

pub(super) async fn serve(address: SocketAddr, state: Arc<State>) -> std::io::Result<()> {
    let router = Router::new()
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness))
        .route("/report", get(report))
        .route("/metrics", get(scrape))
        .with_state(state);
    tokio::spawn(axum::serve(tokio::net::TcpListener::bind(address).await?, router).into_future());
    Ok(())
}

/// Keys are loaded once, so a pod whose keys were replaced asks the kubelet for a restart.
async fn liveness(state: extract::State<Arc<State>>) -> (StatusCode, &'static str) {
    match state.keys_changed() {
        true => (StatusCode::SERVICE_UNAVAILABLE, KEYS_CHANGED),
        false => (StatusCode::OK, "ok"),
    }
}

/// Ignores the databases: one that is down must not take the namespace's other tools out of the Service.
async fn readiness(state: extract::State<Arc<State>>) -> StatusCode {
    match state.listening.load(Ordering::Relaxed) && state.delivery.load().problem.is_none() && !state.keys_changed() {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    }
}

async fn report(state: extract::State<Arc<State>>, headers: HeaderMap) -> Json<Report> {
    let health = state.gateway.get().map(|gateway| gateway.health().borrow().clone()).unwrap_or_default();
    let delivery = state.delivery.load();
    // A tool's message names roles, rules and hidden columns, so it is for those who can read the Contract.
    let offered = headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    let trusted = offered
        .zip(delivery.uid.as_ref())
        .is_some_and(|(offered, uid)| verify_slices_are_equal(offered, uid.as_bytes()).is_ok());
    let shown = |message: String| if trusted { message } else { WITHHELD.to_owned() };
    let checked = |ToolHealth { name, problem }| match problem {
        _ if delivery.held_back.contains(&name) || health.contract != delivery.loaded => None,
        Some(problem) if problem.reason == Reason::Connecting => None,
        problem => {
            Some((name, problem.map(|problem| Problem::new(format!("{:?}", problem.reason), shown(problem.message)))))
        }
    };
    let unrecorded = state.gateway.get().is_some_and(|gateway| gateway.audit.failing());
    let unrecorded = unrecorded.then(|| Problem::new("AuditFailed", "audit records cannot be written, so calls fail"));
    let replaced = state.keys_changed().then(|| Problem::new("KeysChanged", KEYS_CHANGED));
    Json(Report {
        contract: delivery.written.clone(),
        // Read again, so that lost keys show while the pods still run.
        problem: state.mounts.read().err().or(replaced).or_else(|| delivery.problem.clone()).or(unrecorded),
        tools: health.tools.into_iter().filter_map(checked).collect(),
    })
}

async fn scrape(state: extract::State<Arc<State>>) -> Result<impl IntoResponse, StatusCode> {
    let gateway = state.gateway.get().ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
    let health = gateway.health().borrow().clone();
    let healthy = |name: &str| health.tools.iter().any(|tool| tool.name == name && tool.problem.is_none());
    let text = metrics::render(&gateway.contract(), healthy).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
