//! Whether each resource is in force, and if not, why. Nothing here does I/O.

use rowveil_crds::status::{Problem, Report};

use crate::cache::{Kind, Resource};
use crate::objects::ADMIN_PORT;
use crate::plan::Plan;
use crate::pods::{Answer, GatewayPod};
use crate::workload::Rollout;

/// On its way, with nothing wrong.
pub const PROGRESSING: &str = "Progressing";
pub const SCALED_TO_ZERO: &str = "ScaledToZero";
pub const SERVING: &str = "Serving";
pub const UNUSED: &str = "Unused";
pub const UNREACHABLE: &str = "GatewayUnreachable";

/// `Ok` holds the reason and message of a `Ready` that is true.
pub type Verdict = Result<(&'static str, &'static str), Problem>;

pub struct Findings<'a> {
    pub plan: &'a Plan,
    pub digest: &'a str,
    pub applied: &'a Result<Option<Rollout>, Problem>,
    pub answers: &'a [Answer],
    /// Whether the Service leads to the pods yet.
    pub routed: bool,
}

impl Findings<'_> {
    pub fn verdict(&self, resource: &Resource) -> Verdict {
        self.fault(resource.kind, resource.name())?;
        match resource.kind {
            Kind::DatabaseTool => self.tool(resource.name()),
            Kind::DisclosurePolicy => self.policy(resource.name()),
            _ => self.settings(),
        }
    }

    fn fault(&self, kind: Kind, name: &str) -> Result<(), Problem> {
        self.plan.faults.get(&(kind, name.to_owned())).cloned().map_or(Ok(()), Err)
    }

    fn tool(&self, name: &str) -> Verdict {
        self.fault(Kind::DatabaseTool, name)?;
        let reports = self.serving_reports()?;
        let states: Vec<_> =
            reports.iter().map(|report| report.tools.get(name).filter(|_| report.contract == self.digest)).collect();
        if let Some(problem) = states.iter().find_map(|state| (*state)?.as_ref()) {
            // A pod from before the tool was added has no mount for its Secret.
            if problem.reason == "SecretMissing" {
                self.rolled_out()?;
            }
            return Err(problem.clone());
        }
        if states.contains(&None) {
            self.rolled_out()?;
            return Err(Problem::new(PROGRESSING, "the gateway is loading this generation and checking the database"));
        }
        // Pods from before a change of `tls` or `publicUrl` do not answer at the endpoint that status shows.
        let endpoint = Some(self.plan.endpoint());
        let is_elsewhere = |pod: &GatewayPod| pod.endpoint != endpoint;
        let serves = |report: &Report| report.contract == self.digest && report.tools.get(name) == Some(&None);
        let fails_calls = |Answer { pod, report }: &Answer| {
            let lacks_tool = report.as_ref().map_or_else(|| self.is_outdated(pod), |report| !serves(report));
            pod.serving && is_elsewhere(pod) || pod.is_draining() && (is_elsewhere(pod) || lacks_tool)
        };
        if self.answers.iter().any(fails_calls) {
            return Err(self.replacing());
        }
        Ok((
            SERVING,
            "every serving pod has this generation, reaches the database and finds the policy true to its schema",
        ))
    }

    fn policy(&self, name: &str) -> Verdict {
        let users = self.plan.policy_refs.iter().filter(|(_, policy)| *policy == name).map(|(tool, _)| tool);
        let mut verdict = Ok((UNUSED, "the policy is valid, and no DatabaseTool names it"));
        for tool in users {
            verdict = match self.tool(tool) {
                Ok(_) if verdict.is_err() => verdict,
                Ok(_) => Ok(("Enforced", "every serving pod enforces this generation")),
                Err(Problem { reason, message }) => {
                    let problem = Problem::new(reason, format!("DatabaseTool {tool:?}: {message}"));
                    if problem.reason != PROGRESSING {
                        return Err(problem);
                    }
                    Err(problem)
                }
            };
        }
        verdict
    }

    fn settings(&self) -> Verdict {
        match self.applied.as_ref().map_err(Clone::clone)? {
            None => return Ok((UNUSED, "the settings are valid, and the namespace has no DatabaseTool")),
            Some(rollout) if rollout.replicas == 0 => {}
            Some(_) => drop(self.serving_reports()?),
        }
        self.rolled_out()?;
        if self.answers.iter().any(|Answer { pod, .. }| (pod.serving || pod.is_draining()) && self.is_outdated(pod)) {
            return Err(self.replacing());
        }
        Ok(("Applied", "every pod runs with this generation"))
    }

    /// Whether the Service has a pod of another revision.
    fn is_outdated(&self, pod: &GatewayPod) -> bool {
        self.answers.iter().any(|other| other.pod.serving && other.pod.revision != pod.revision)
    }

    fn rollout(&self) -> Option<&Rollout> {
        self.applied.as_ref().ok()?.as_ref()
    }

    fn rolled_out(&self) -> Result<(), Problem> {
        match self.rollout().is_none_or(|rollout| rollout.complete) {
            true => Ok(()),
            false => Err(self.replacing()),
        }
    }

    fn replacing(&self) -> Problem {
        self.obstacle().unwrap_or_else(|| Problem::new(PROGRESSING, "the gateway's pods are being replaced"))
    }

    /// One report from each pod in the Service, of which there is at least one.
    fn serving_reports(&self) -> Result<Vec<&Report>, Problem> {
        self.applied.as_ref().map_err(Clone::clone)?;
        if self.rollout().is_some_and(|rollout| rollout.replicas == 0) {
            return Err(Problem::new(SCALED_TO_ZERO, "the gateway has no replicas"));
        }
        let serving = self.answers.iter().filter(|answer| answer.pod.serving);
        let reports: Vec<_> = serving.map(|answer| answer.report.as_ref()).collect::<Option<_>>().ok_or_else(|| {
            Problem::new(UNREACHABLE, format!("a gateway pod does not answer the operator on port {ADMIN_PORT}"))
        })?;
        if reports.is_empty() || !self.routed {
            return Err(self
                .obstacle()
                .unwrap_or_else(|| Problem::new(PROGRESSING, "the gateway's pods are starting")));
        }
        reports.iter().find_map(|report| report.problem.clone()).map_or(Ok(reports), Err)
    }

    /// Why a pod that should serve does not.
    fn obstacle(&self) -> Option<Problem> {
        let unavailable = |cause| Problem::new("GatewayUnavailable", format!("a gateway pod cannot run: {cause}"));
        let mut staying = self.answers.iter().filter(|answer| answer.pod.deleted_by.is_none());
        let reported = staying.find_map(|answer| answer.report.as_ref()?.problem.clone());
        reported
            .or_else(|| self.rollout()?.failure.as_ref().map(unavailable))
            .or_else(|| self.answers.iter().find_map(|answer| answer.pod.obstacle.as_ref()).map(unavailable))
    }
}
