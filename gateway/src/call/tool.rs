//! One `DatabaseTool` under one policy: its source, and each role's view of the live schema.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rowveil_crds::contract::{self, Policy};
use rowveil_crds::tool::DatabaseToolSpec;
use rowveil_sql::Catalog;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::Gateway;
use crate::engine::Cause;
use crate::operation::{Operation, Resolved};
use crate::receipt::Failure;
use crate::source::{Live, Problem, Reason, Source, State};

/// How long a call waits for one more try at a database that has never answered.
const SECOND_LOOK: Duration = Duration::from_secs(1);

pub(super) struct Tool {
    pub name: String,
    pub terms: Arc<Terms>,
    pub source: Arc<Source>,
    status: watch::Receiver<Status>,
    /// Fits the policy to each new schema, and stops when dropped.
    _follower: JoinSet<()>,
}

/// What the Contract says of a tool.
pub(super) struct Terms {
    pub declared: contract::Tool,
    pub policy: Policy,
    pub operations: Vec<Operation>,
}

struct Status {
    fitted: Option<Arc<Fitted>>,
    problem: Option<Problem>,
}

/// The policy laid over one version of the schema.
pub(crate) struct Fitted {
    pub live: Arc<Live>,
    /// In the order of the policy's roles.
    roles: Vec<RoleView>,
    problem: Option<Problem>,
}

pub(crate) struct RoleView {
    pub catalog: Arc<Catalog>,
    /// The role's operations that resolve, by name.
    pub operations: HashMap<String, Resolved>,
}

impl Tool {
    pub async fn load(
        name: &str,
        declared: &contract::Tool,
        policy: &Policy,
        earlier: Option<&Arc<Self>>,
        gateway: &Arc<Gateway>,
    ) -> Arc<Self> {
        if let Some(same) = earlier.filter(|tool| tool.terms.declared == *declared && tool.terms.policy == *policy) {
            return same.clone();
        }
        let (connection, spec) = (&declared.connection, &declared.spec);
        let source = match earlier.filter(|tool| tool.source.suits(connection, spec, policy)) {
            Some(tool) => tool.source.clone(),
            None => Arc::new(Source::start(connection, spec, policy, &gateway.secrets)),
        };
        let operations = spec.operations.iter().map(|operation| Operation::new(operation, spec)).collect();
        let terms = Arc::new(Terms { declared: declared.clone(), policy: policy.clone(), operations });

        let mut states = source.watch();
        let (publish, status) = watch::channel(Status::next(&terms, &mut states, None).await);
        let (followed, gateway) = (terms.clone(), Arc::downgrade(gateway));
        let mut follower = JoinSet::new();
        follower.spawn(async move {
            while states.changed().await.is_ok() {
                let fitted = publish.borrow().fitted.clone();
                publish.send_replace(Status::next(&followed, &mut states, fitted).await);
                Gateway::publish_health(&gateway);
            }
        });
        Arc::new(Self { name: name.to_owned(), terms, source, status, _follower: follower })
    }

    pub fn spec(&self) -> &DatabaseToolSpec {
        &self.terms.declared.spec
    }

    pub fn problem(&self) -> Option<Problem> {
        self.status.borrow().problem.clone()
    }

    pub fn fitted_now(&self) -> Option<Arc<Fitted>> {
        self.status.borrow().fitted.clone()
    }

    /// Waits only if the schema has never been read.
    pub async fn fitted(&self, deadline: Instant) -> Result<Arc<Fitted>, Failure> {
        if let Some(fitted) = self.fitted_now() {
            return Ok(fitted);
        }
        let mut status = self.status.clone();
        let connecting = status.borrow_and_update().problem.as_ref().is_none_or(|it| it.reason == Reason::Connecting);
        if !connecting {
            self.source.nudge();
        }
        if self.fitted_now().is_none() {
            let patience = if connecting { deadline } else { deadline.min(Instant::now() + SECOND_LOOK) };
            timeout_at(patience, status.changed()).await.ok();
        }
        self.fitted_now().ok_or_else(|| Cause::Unreachable.failure())
    }
}

impl Status {
    async fn next(terms: &Arc<Terms>, states: &mut watch::Receiver<State>, last: Option<Arc<Fitted>>) -> Self {
        let State { live, problem } = states.borrow_and_update().clone();
        let fitted = match (live, last) {
            (None, _) => None,
            (Some(live), Some(last)) if Arc::ptr_eq(&live, &last.live) => Some(last),
            (Some(live), _) => {
                let terms = terms.clone();
                tokio::task::spawn_blocking(move || Arc::new(Fitted::new(&terms, live))).await.ok()
            }
        };
        let problem = problem.or_else(|| match &fitted {
            Some(fitted) => fitted.problem.clone(),
            None => Some(Problem::new(Reason::PolicyMismatch, "the policy could not be applied to the schema")),
        });
        Self { fitted, problem }
    }
}

impl Fitted {
    fn new(terms: &Terms, live: Arc<Live>) -> Self {
        let (mut mismatches, mut unresolved) = (Vec::new(), Vec::new());
        let mut roles = Vec::new();
        for role in &terms.policy.spec.roles {
            let catalog = Catalog::new(live.schema.clone(), &terms.policy, role);
            let found = catalog.problems().iter();
            mismatches.extend(found.map(|it| format!("role {}, rule {}: {}", role.name, it.rule, it.message)));
            let mut operations = HashMap::new();
            for operation in terms.operations.iter().filter(|it| role.operations.contains(&it.declared.name)) {
                let name = &operation.declared.name;
                match operation.resolve(&catalog, &live.schema) {
                    Ok(resolved) => drop(operations.insert(name.clone(), resolved)),
                    Err(message) => unresolved.push(format!("role {}, operation {name}: {message}", role.name)),
                }
            }
            roles.push(RoleView { catalog: Arc::new(catalog), operations });
        }
        let problem = summary(Reason::PolicyMismatch, &mismatches).or(summary(Reason::OperationInvalid, &unresolved));
        Self { live, roles, problem }
    }

    pub(super) fn role(&self, index: usize) -> Result<&RoleView, Failure> {
        self.roles.get(index).ok_or_else(|| Cause::Unknown.failure())
    }
}

fn summary(reason: Reason, faults: &[String]) -> Option<Problem> {
    const SHOWN: usize = 5;
    let mut message = faults.iter().take(SHOWN).map(String::as_str).collect::<Vec<_>>().join("; ");
    if faults.len() > SHOWN {
        message.push_str(&format!("; and {} more", faults.len() - SHOWN));
    }
    (!faults.is_empty()).then(|| Problem::new(reason, message))
}
